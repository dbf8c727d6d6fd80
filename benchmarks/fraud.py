"""Card fraud with late labels, on the Fraud Detection Handbook's simulated payments."""

import resource
import sys
import time
from pathlib import Path
from typing import Any, Literal

import cyclopts
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

import demur
from benchmarks.measure import average_precision, print_table, probability_of_one

Run = Literal["rows", "days", "reports", "cards", "refit"]

TIME, CARD, TERMINAL, PAYMENT = "TX_DATETIME", "CUSTOMER_ID", "TERMINAL_ID", "TRANSACTION_ID"
WEEK_OF_ROWS = 67_000
TEST_DAYS, FIRST_KNOWN_DAY, CARDS_A_DAY = range(129, 136), 115, 100
MATURE_DAY = 60
COPIES = 10
_CHUNK = 50_000
_DAY = np.timedelta64(1, "D")
_TITLES = {
    "rows": f"`--delay {WEEK_OF_ROWS}`",
    "days": "`--time TX_DATETIME --delay 7d`",
    "reports": "Only frauds, 3 to 21 days late, `--assume 0 --after 30d`",
    "cards": f"`--time TX_DATETIME --delay 7d`, with {COPIES} times the cards and terminals",
    "refit": f"LightGBM refitted on the same columns, {WEEK_OF_ROWS:,} rows late",
}


def main(file: Path, *runs: Run) -> None:
    """Rank payments by their probability of fraud, from the raw columns and with no roles given.

    Parameters
    ----------
    file
        A Parquet file with the handbook's columns, and its TX_FRAUD renamed to `label`.
    runs
        What to measure. By default, everything. Peak memory counts all runs so far.
    """
    table = parquet.read_table(file)
    rows, labels = table.drop_columns("label"), table["label"].to_numpy()
    times = rows[TIME].to_numpy()
    days = ((times - times[0].astype("M8[D]")) // _DAY).astype(np.int16)
    cards = rows[CARD].to_numpy()
    pa.default_memory_pool().release_unused()
    demur.Classifier().replay(rows[:100], labels[:100])  # Compiles.

    def measured(run: Run) -> list[str]:
        start = time.process_time()
        if run == "refit":
            probabilities = _refitted(rows, labels)
        elif run == "cards":
            probabilities = _replayed_among_copies(rows, labels, days)
        else:
            probabilities = _replayed(run, rows, labels)
        seconds, later = time.process_time() - start, days >= MATURE_DAY
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return [
            _TITLES[run],
            *(f"{figure:.3f}" for figure in handbook_test(probabilities, labels, days, cards)),
            f"{average_precision(probabilities[later], labels[later]):.3f}",
            f"{probabilities[later].mean() / labels[later].mean():.2f}",
            f"{seconds:.0f}",
            f"{peak / (2**20 if sys.platform == 'darwin' else 2**10):.0f}",
        ]

    columns = ["Average precision", "Card precision", f"Average precision from day {MATURE_DAY}"]
    print_table(
        "The handbook's test, then all later rows",
        ["Labels", *columns, "Stated over true rate", "Seconds", "Peak MB"],
        map(measured, runs or _TITLES),  # type: ignore[arg-type]
    )


def handbook_test(
    probabilities: NDArray[Any], labels: NDArray[Any], days: NDArray[Any], cards: NDArray[Any]
) -> tuple[float, float]:
    """Average precision and card precision, leaving out the cards already known to be stolen."""
    tested, precisions, found = np.zeros(len(days), bool), [], np.zeros(0, cards.dtype)
    for day in TEST_DAYS:
        known = cards[(labels == 1) & (days >= FIRST_KNOWN_DAY) & (days <= day - 8)]
        today = np.flatnonzero(days == day)
        tested[today := today[~np.isin(cards[today], known)]] = True
        today = today[~np.isin(cards[today], found)]
        ranked = cards[today[np.argsort(-probabilities[today], kind="stable")]]
        top = np.array(list(dict.fromkeys(ranked.tolist()))[:CARDS_A_DAY])
        caught = top[np.isin(top, cards[today[labels[today] == 1]])]
        precisions.append(len(caught) / CARDS_A_DAY)
        found = np.concatenate([found, caught])
    return average_precision(probabilities[tested], labels[tested]), float(np.mean(precisions))


def _replayed(run: Run, rows: pa.Table, labels: NDArray[Any]) -> NDArray[Any]:
    options: dict[str, Any] = {
        "rows": {},
        "days": {"time": TIME},
        "reports": {"time": TIME, "assume": 0, "after": "30d"},
    }[run]
    model, probabilities, random = demur.Classifier(**options), [], np.random.default_rng(0)
    for start in range(0, len(rows), _CHUNK):
        chunk, truth = rows[start : start + _CHUNK], labels[start : start + _CHUNK]
        if run == "reports":
            waits = random.uniform(3 * 86400, 21 * 86400, len(chunk)).astype("m8[s]")
            reported = pa.array(chunk[TIME].to_numpy() + waits, mask=truth == 0)
            decisions = model.replay(chunk, pa.array(truth, mask=truth == 0), label_time=reported)
        else:
            decisions = model.replay(chunk, truth, "7d" if run == "days" else WEEK_OF_ROWS)
        probabilities.append(probability_of_one(decisions))
    return np.concatenate(probabilities)


def _replayed_among_copies(
    rows: pa.Table, labels: NDArray[Any], days: NDArray[Any]
) -> NDArray[Any]:
    """Replay the payments among copies of them, each with its own cards and terminals.

    Copy k runs k days behind, so no copy gives a label away early. Only the originals are scored.
    """
    columns = {name: rows[name].to_numpy() for name in rows.column_names}
    strides = {name: columns[name].max() + 1 for name in (CARD, TERMINAL)}
    model, probabilities = demur.Classifier(time=TIME), []
    for day in range(days[-1] + 1):
        sources = np.arange(*np.searchsorted(days, [day - COPIES + 1, day + 1]))
        copies = day - days[sources].astype(np.int64)
        times = columns[TIME][sources] + copies * _DAY
        order = np.argsort(times, kind="stable")
        sources, copies = sources[order], copies[order]
        today = {name: column[sources] for name, column in columns.items()}
        today |= {name: today[name] + stride * copies for name, stride in strides.items()}
        today |= {TIME: times[order], PAYMENT: model.rows + np.arange(len(sources))}
        decisions = model.replay(pa.table(today), labels[sources], "7d")
        probabilities.append(probability_of_one(decisions)[copies == 0])
    return np.concatenate(probabilities)


def _refitted(rows: pa.Table, labels: NDArray[Any]) -> NDArray[Any]:
    from benchmarks import refitting  # Its libraries would count in demur's memory.

    table = refitting.table_of(rows, codes=[CARD, TERMINAL], ids=[PAYMENT])
    by_label = refitting.probabilities(refitting.fit_trees, table, labels, WEEK_OF_ROWS, share=0.1)
    return by_label[:, 1]


if __name__ == "__main__":
    cyclopts.run(main)
