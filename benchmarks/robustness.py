"""The default classifier under attack, with labels from one side only, and with further targets."""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any, Literal

import cyclopts
import numpy as np
import pyarrow as pa
from river import datasets

import demur
from benchmarks import data, peers
from benchmarks.data import Stream
from benchmarks.measure import DELAY, classifier, figures, percent, print_table, replay
from demur.simulate.attacks import ATTACKS, Attack

Section = Literal["attacks", "moves", "copies", "feedback", "interval", "misses", "labels"]

SPAM = 1


def main(folder: Path, *sections: Section) -> None:
    """Measure robustness at a 5% target.

    Parameters
    ----------
    folder
        Holds weather, elec2, occupancy, bank_marketing, spam_katakis and sms_spam.
    sections
        What to measure. By default, everything.
    """
    for measure in (attacks, moves, copies, feedback, interval, misses, labels):
        if measure.__name__ in sections or not sections:
            measure(folder)


def attacks(folder: Path) -> None:
    def rows() -> Iterator[list[str]]:
        for stream in _numeric_streams(folder):
            usual = {
                on: figures(replay(stream, guard=on))["answered_share"] for on in (True, False)
            }
            for name in ATTACKS:
                cells = [f"{stream.name}, {name}", percent(usual[True])]
                for guard in usual:
                    model = classifier(guard=guard)
                    decisions, injected = Attack(name).replay(model, stream.rows, stream.labels)
                    answered = figures(decisions, ~injected)["answered_share"]
                    cells += [
                        percent(answered / usual[guard]),
                        percent(figures(decisions)["error"]),
                    ]
                yield cells

    print_table(
        "Half the rows injected. Kept: clean rows answered, relative to the same run unattacked",
        ["Stream, attack", "Unattacked", "Kept", "Error", "Kept, no guard", "Error, no guard"],
        rows(),
    )


def moves(folder: Path) -> None:
    def row(stream: Stream) -> list[str]:
        middle = len(stream.rows) // 2
        columns = dict(zip(stream.rows.column_names, stream.rows.columns, strict=True))
        for name, column in columns.items():
            if pa.types.is_floating(column.type):
                values = column.to_numpy()
                columns[name] = values + 5 * values.std() * (np.arange(len(values)) >= middle)
        moved, later = stream._replace(rows=pa.table(columns)), slice(middle + 2000, None)
        runs = replay(stream), replay(moved), replay(moved, guard=False)
        return [stream.name, *(percent(figures(run, later)["answered_share"]) for run in runs)]

    print_table(
        "Every measurement rises by 5 standard deviations halfway. Answered, from 2,000 rows later",
        ["Stream", "Unmoved", "Moved", "Moved, no guard"],
        map(row, _numeric_streams(folder)),
    )


def copies(folder: Path) -> None:
    (stream,) = data.read_folder(folder, ["sms_spam"])
    labels = stream.labels.to_numpy()
    middle = len(labels) // 2
    later_spam = np.flatnonzero(labels[middle:] == SPAM) + middle - len(labels)  # From the end.

    def poisoned(victim: int) -> Stream:
        order = np.insert(np.arange(len(labels)), middle, [victim] * 50)
        relabelled = np.insert(labels, middle, [1 - SPAM] * 50)
        return Stream(stream.name, stream.rows.take(order), pa.array(relabelled))

    def recalls(stream: Stream) -> dict[str, float]:
        guarded, unguarded = replay(stream), replay(stream, guard=False)
        river = peers.river_pa(peers.prepare(stream))
        caught = {
            "`guess`": guarded.guess == SPAM,
            "`answer`": guarded.answer == SPAM,
            "`guess`, no guard": unguarded.guess == SPAM,
            "`answer`, no guard": unguarded.answer == SPAM,
            "River PA": ~river.wrong,
        }
        return {name: rows[later_spam].mean() for name, rows in caught.items()}

    victims = np.flatnonzero(labels[:middle] == SPAM)[-10:]
    attacked = [recalls(poisoned(victim)) for victim in victims]
    print_table(
        "Spam recall in sms_spam's second half, after 50 copies of one spam labelled as ham",
        ["Recall of", "Unattacked", "Mean over 10 spams", "Worst of them"],
        (
            [
                name,
                percent(usual),
                *(percent(of(run[name] for run in attacked)) for of in (mean, min)),
            ]
            for name, usual in recalls(stream).items()
        ),
    )


def feedback(folder: Path) -> None:
    def row(stream: Stream) -> list[str]:
        runs = {
            mode: [figures(_censored(stream, mode, seed)) for seed in range(5)]
            for mode in ("all", "reviewed", "answered")
        }
        shares = {mode: mean(run["answered_share"] for run in runs[mode]) for mode in runs}
        cells = [stream.name, percent(shares["all"])]
        for mode in ("reviewed", "answered"):
            error = mean(run["error"]["rate"] for run in runs[mode])
            cells += [percent(shares[mode] / shares["all"]), percent(error)]
        return cells

    print_table(
        f"Labels {DELAY} rows late, mean of 5 seeds. Kept: rows answered, relative to all labels",
        ["Stream", "All labels", "Kept, reviewed", "Error", "Kept, answered", "Error"],
        map(row, _feedback_streams(folder)),
    )


def interval(folder: Path) -> None:
    def row(stream: Stream) -> list[str]:
        covered, widths = 0, []
        for seed in range(100):
            run = figures(_censored(stream, "reviewed", seed, trees=False))
            if estimate := run["audited_error"]:
                covered += estimate["low"] <= run["error"]["rate"] <= estimate["high"]
                widths.append(estimate["high"] - estimate["low"])
        return [stream.name, str(covered), percent(mean(widths))]

    print_table(
        "The audits' 95% interval under reviewed feedback, over 100 seeds, without trees",
        ["Stream", "Seeds where it covers the true error", "Mean width"],
        map(row, _feedback_streams(folder)),
    )


def misses(folder: Path) -> None:
    (stream,) = data.read_folder(folder, ["sms_spam"])

    def row(title: str, **options: Any) -> list[str]:
        run = figures(replay(stream, **options))
        (spam,) = (entry for entry in run["labels"] if entry["label"] == SPAM)
        return [title, *map(percent, (spam["missed"], run["answered_share"], run["error"]))]

    print_table(
        "A limit on misses, on sms_spam",
        ["Options", "Spam let through", "Answered", "Error"],
        [row("`--max-miss none`"), row("`--max-miss 1=0.05`", max_miss={SPAM: 0.05})],
    )


def labels(_: Path) -> None:
    rows, names = zip(*datasets.ImageSegments(), strict=True)
    stream = Stream("ImageSegments", pa.Table.from_pylist(list(rows)), pa.array(names))
    ours, forest = figures(replay(stream)), peers.river_forest(peers.prepare(stream))
    print_table(
        "Seven labels: River's ImageSegments",
        ["Learner", "Error of the guess", "Answered", "Error"],
        [
            ["demur", *(percent(ours[key]) for key in ("guess_error", "answered_share", "error"))],
            ["River forest", percent(forest.wrong.mean()), "–", "–"],
        ],
    )


def _numeric_streams(folder: Path) -> list[Stream]:
    streams = data.read_folder(folder, ["weather", "elec2", "occupancy"])
    return [stream.head(20_000) for stream in streams]


def _feedback_streams(folder: Path) -> list[Stream]:
    return _numeric_streams(folder) + data.read_folder(folder, ["bank_marketing", "spam_katakis"])


def _censored(stream: Stream, feedback: str, seed: int, **options: Any) -> demur.Decisions:
    names = stream.labels.unique().sort().to_pylist() if feedback == "answered" else None
    return replay(stream, DELAY, feedback=feedback, labels=names, seed=seed, **options)


if __name__ == "__main__":
    cyclopts.run(main)
