"""demur's speed as ratios to River and Vowpal Wabbit, all measured in one run."""

from functools import partial
from pathlib import Path
from typing import Any

import cyclopts

import demur
from benchmarks import data, peers
from benchmarks.measure import best_in_turns, best_seconds, print_table, replay


def main(file: Path, *, repeats: int = 5) -> None:
    """Time predicting each row and then learning its label.

    Parameters
    ----------
    file
        A CSV file whose column `label` has two values.
    repeats
        Runs of each, of which the fastest counts. The forest runs once.
    """
    stream = data.read(file)
    examples = peers.prepare(stream)
    pairs = list(zip(stream.rows.to_pylist(), stream.labels.to_pylist(), strict=True))
    contenders = {
        "demur `replay`": partial(best_seconds, partial(replay, stream)),
        "demur `decide` + `label`": partial(best_seconds, partial(_row_by_row, pairs), 2),
        "River logistic": lambda: peers.river_logistic(examples).seconds,
        "VW's driver on a cache file": lambda: peers.vw(examples).seconds,
    }
    seconds = best_in_turns(contenders, repeats)
    seconds["River forest"] = peers.river_forest(examples).seconds

    ours = [time for name, time in seconds.items() if name.startswith("demur")]
    print_table(
        f"Speed on {stream.name} ({len(pairs):,} rows). A ratio above 1 means that demur is faster",
        ["Learner", "Rows a second", "`replay`'s ratio", "`decide` + `label`'s ratio"],
        (
            [name, f"{len(pairs) / time:,.0f}", *(f"{time / own:.2f}" for own in ours)]
            for name, time in seconds.items()
        ),
    )


def _row_by_row(pairs: list[tuple[dict[str, Any], Any]]) -> None:
    model = demur.Classifier()
    for row, label in pairs:
        model.label(model.decide(row).id, label)


if __name__ == "__main__":
    cyclopts.run(main)
