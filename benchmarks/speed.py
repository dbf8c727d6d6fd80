"""demur's speed as ratios to its peers', all in processor time and in one run."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cyclopts

import demur
from benchmarks import data, peers
from benchmarks.measure import best_in_turns, print_table, processor_seconds


def main(file: Path, *, repeats: int = 5, forest: bool = True) -> None:
    """Time predicting each row and then learning its label, with the default targets.

    `replay` gets a pandas table, and `decide` a dict.

    Parameters
    ----------
    file
        A CSV file whose column `label` has two values.
    repeats
        Runs of each, of which the fastest counts. The forest and the refit run once.
    forest
        Whether to run River's forest, which takes minutes on wide rows.
    """
    stream = data.read(file)
    examples = peers.prepare(stream)
    pairs = list(zip(stream.rows.to_pylist(), stream.labels.to_pylist(), strict=True))
    frame, labels = stream.rows.to_pandas(), stream.labels.to_pandas()
    ours: dict[str, Callable[[], object]] = {
        "`replay`": lambda: demur.Classifier().replay(frame, labels),
        "`replay`, no trees": lambda: demur.Classifier(trees=False).replay(frame, labels),
        "`decide` + `label`, no trees": partial(_row_by_row, pairs),
    }
    timers = {name: partial(processor_seconds, work) for name, work in ours.items()} | {
        "River logistic": lambda: peers.river_logistic(examples).seconds,
        "VW on a text file": lambda: peers.vw(examples, cached=False).seconds,
        "VW on its cache file": lambda: peers.vw(examples).seconds,
    }
    if examples.has_text and stream.rows.num_columns == 1:
        raw = examples._replace(rows=stream.rows[0].to_pylist())
        timers["River logistic, splitting the text"] = lambda: peers.river_words(raw).seconds
    seconds = best_in_turns(timers, repeats)
    slow = peers.run(stream, 0, ["Refit", *["River forest"] * forest])
    seconds |= {name: result.seconds for name, result in slow.items()}
    print_table(
        f"Speed on {stream.name} ({len(pairs):,} rows). A ratio above 1 means that demur is faster",
        ["Learner", "Rows a second", *ours],
        (
            [name, f"{len(pairs) / time:,.0f}", *(f"{time / seconds[own]:.2f}" for own in ours)]
            for name, time in seconds.items()
        ),
    )


def _row_by_row(pairs: list[tuple[dict[str, Any], Any]]) -> None:
    model = demur.Classifier(trees=False)
    for row, label in pairs:
        model.label(model.decide(row).id, label)


if __name__ == "__main__":
    cyclopts.run(main)
