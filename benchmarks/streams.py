"""Quality and speed on every stream in a folder, beside River and Vowpal Wabbit."""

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

    theirs = {name: {} if skip_peers else peers.run_all(stream) for name, stream in streams.items()}
    errors, shares, speeds = {}, {}, {}
    for name, stream in streams.items():
        results = theirs[name].values()
        seconds = [best_seconds(partial(replay, stream)), *(peer.seconds for peer in results)]
        errors[name] = [ours[name]["guess_error"]["rate"], *(peer.wrong.mean() for peer in results)]
        shares[name] = [
            ours[name]["answered_share"],
            *(peer.coverage(MAX_ERROR) for peer in results),
        ]
        speeds[name] = [len(stream.rows) / each / 1000 for each in seconds]
    shares["Mean"] = [mean(column) for column in zip(*shares.values(), strict=True)]

    header = ["Stream", "demur", *(() if skip_peers else peers.PEERS)]
    for title, table, form, best in [
        ("Error of the guess, on every row", errors, ".2%", min),
        ("Share answered: demur online, the peers in hindsight", shares, ".1%", max),
        ("Thousands of rows a second", speeds, ",.1f", max),
    ]:
        rows = ([name, *_marked(row, form, best(row))] for name, row in table.items())
        print_table(title, header, rows)


def _answers(summary: dict[str, Any]) -> list[str]:
    return [percent(summary[key]) for key in ("answered_share", "error", "worst_window")]


def _marked(values: list[float], form: str, best: float) -> list[str]:
    return [
        f"**{value:{form}}**" if value == best and len(values) > 1 else f"{value:{form}}"
        for value in values
    ]


if __name__ == "__main__":
    cyclopts.run(main)
