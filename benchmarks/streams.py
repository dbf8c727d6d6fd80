"""Quality and speed on every stream in a folder, beside River and Vowpal Wabbit."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import cyclopts

from benchmarks import data, peers
from benchmarks.measure import (
    DELAY,
    MAX_ERROR,
    best_seconds,
    figures,
    percent,
    print_table,
    replay,
)


def main(folder: Path, *names: str, skip_peers: bool = False) -> None:
    """Run demur and its peers on CSV files whose column `label` has two values.

    Parameters
    ----------
    folder
        Holds the streams, as NAME.csv or NAME.csv.gz.
    names
        The streams to run. By default, all.
    skip_peers
        Measure demur alone, which takes seconds.
    """
    streams = {stream.name: stream for stream in data.read_folder(folder, names)}
    ours = {name: figures(replay(stream)) for name, stream in streams.items()}
    late = {name: figures(replay(stream, DELAY)) for name, stream in streams.items()}
    columns = ["Answered", "Error", "Worst 1,000"]
    print_table(
        f"demur at a {MAX_ERROR:.0%} target, with labels at once and {DELAY} rows late",
        ["Stream", *columns, *(f"{column}, late" for column in columns)],
        ([name, *_answers(ours[name]), *_answers(late[name])] for name in streams),
    )

    errors, shares, speeds = {}, {}, {}
    for name, stream in streams.items():
        theirs = {} if skip_peers else peers.run_all(stream)
        thousands = len(stream.rows) / 1000
        errors[name] = {"demur": ours[name]["guess_error"]["rate"]}
        shares[name] = {"demur": ours[name]["answered_share"]}
        speeds[name] = {"demur": thousands / best_seconds(partial(replay, stream))}
        for peer, result in theirs.items():
            errors[name][peer] = result.wrong.mean()
            shares[name][peer] = result.coverage(MAX_ERROR)
            speeds[name][peer] = thousands / result.seconds

    learners = ["demur", *(() if skip_peers else peers.PEERS)]
    everywhere = [each for each in learners if all(each in row for row in shares.values())]
    shares["Mean"] = {each: mean(row[each] for row in shares.values()) for each in everywhere}
    for title, table, form, best in [
        ("Error of the guess, on every row", errors, ".2%", min),
        ("Share answered: demur online, the peers in hindsight", shares, ".1%", max),
        ("Thousands of rows a second", speeds, ",.1f", max),
    ]:
        rows = (
            [name, *(_cell(row, each, form, best) for each in learners)]
            for name, row in table.items()
        )
        print_table(title, ["Stream", *learners], rows)


def _answers(summary: dict[str, Any]) -> list[str]:
    return [percent(summary[key]) for key in ("answered_share", "error", "worst_window")]


def _cell(row: dict[str, float], learner: str, form: str, best: Callable[..., float]) -> str:
    if learner not in row:
        return "–"
    text = f"{row[learner]:{form}}"
    return f"**{text}**" if len(row) > 1 and row[learner] == best(row.values()) else text


if __name__ == "__main__":
    cyclopts.run(main)
