"""River and Vowpal Wabbit, predicting each row and then learning its label."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import vowpalwabbit
from numpy.typing import NDArray
from river import forest, linear_model, preprocessing

from benchmarks.data import Stream

_MOST_CATEGORIES = 100  # A column with more distinct strings is text.


class Examples(NamedTuple):
    """A stream as a peer's user would prepare it. Preparing it is never timed."""

    rows: list[dict[str, float]]
    labels: list[Any]  # Booleans, if there are two.
    has_text: bool


class Result(NamedTuple):
    wrong: NDArray[np.bool_]
    confidence: NDArray[np.float64]
    seconds: float

    def coverage(self, max_error: float) -> float:
        """The largest share answered within the target, by one threshold chosen in hindsight."""
        order = np.argsort(-self.confidence, kind="stable")
        answers = np.arange(1, len(order) + 1)
        within = np.cumsum(self.wrong[order]) <= max_error * answers
        # A threshold cannot split rows of equal confidence.
        within[:-1] &= np.diff(self.confidence[order]) != 0
        return answers[within].max(initial=0) / len(order)


def prepare(stream: Stream) -> Examples:
    """Numbers as they are, categories one-hot, texts as sets of words, and no times."""
    rows: list[dict[str, float]] = [{} for _ in range(len(stream.rows))]
    has_text = False
    for name, column in zip(stream.rows.column_names, stream.rows.columns, strict=True):
        if pa.types.is_temporal(column.type):
            continue
        is_string = pa.types.is_string(column.type)
        is_text = is_string and pc.count_distinct(column).as_py() > _MOST_CATEGORIES
        has_text |= is_text
        for row, cell in zip(rows, column.to_pylist(), strict=True):
            if is_string:
                values = re.findall(r"\w+", cell.lower()) if is_text else [cell]
                row.update((f"{name}={value}", 1.0) for value in values)
            elif cell is not None:
                row[name] = float(cell)
    labels = stream.labels.to_pylist()
    if len(names := sorted(set(labels))) == 2:
        labels = [label == names[1] for label in labels]
    return Examples(rows, labels, has_text)


def run_river(model: Any, examples: Examples) -> Result:
    predictions, start = [], time.perf_counter()
    for row, label in zip(examples.rows, examples.labels, strict=True):
        predictions.append(model.predict_proba_one(row))
        model.learn_one(row, label)
    seconds = time.perf_counter() - start
    guesses = [max(chances, key=chances.get, default=None) for chances in predictions]
    confidence = [max(chances.values(), default=0.0) for chances in predictions]
    return Result(np.array(guesses, object) != examples.labels, np.array(confidence), seconds)


def _river_linear(build: Callable[[], Any], examples: Examples) -> Result:
    # Standardising word counts would cost River up to 19 points of accuracy.
    model = build() if examples.has_text else preprocessing.StandardScaler() | build()
    return run_river(model, examples)


def river_forest(examples: Examples) -> Result:
    return run_river(forest.ARFClassifier(n_models=10, seed=0), examples)


def _vw_lines(examples: Examples) -> list[str]:
    numbers: dict[str, int] = {}  # In place of names, which may hold the format's separators.
    return [
        f"{1 if label else -1} |f "
        + " ".join(f"x{numbers.setdefault(name, len(numbers))}:{row[name]}" for name in row)
        for row, label in zip(examples.rows, examples.labels, strict=True)
    ]


def vw(examples: Examples, *options: str) -> Result:
    """Vowpal Wabbit's own driver, timed on its binary cache of the stream: its fastest path."""
    [result] = vw_each(examples, [options])
    return result


def vw_each(examples: Examples, settings: Iterable[Sequence[str]]) -> Iterator[Result]:
    """The same under each list of options, all from one cache."""
    with TemporaryDirectory() as folder:
        text, cache, scores = (Path(folder, name) for name in ("text", "cache", "scores"))
        text.write_text("\n".join(_vw_lines(examples)))

        def drive(options: Sequence[str], *files: Any) -> float:
            arguments = ["--quiet", *options, *map(str, files)]
            start = time.perf_counter()
            vowpalwabbit.Workspace(arg_list=[*arguments, "--cache_file", str(cache)]).finish()
            return time.perf_counter() - start

        for options in settings:
            drive(options, "--data", text, "--predictions", scores)
            margins, seconds = np.loadtxt(scores), drive(options, "--data", text)
            yield Result((margins > 0) != examples.labels, np.abs(margins), seconds)


river_logistic = partial(_river_linear, linear_model.LogisticRegression)

PEERS: dict[str, Callable[[Examples], Result]] = {
    "River logistic": river_logistic,
    "River PA": partial(_river_linear, linear_model.PAClassifier),
    "River forest": river_forest,
    "VW": vw,
    "VW coin": lambda examples: vw(examples, "--coin", "--loss_function", "logistic"),
}


def run_all(stream: Stream) -> dict[str, Result]:
    examples = prepare(stream)
    if not isinstance(examples.labels[0], bool):
        sys.exit(f"the peers need exactly two labels, which {stream.name} lacks: try --skip-peers")
    # River's forest fails on bags of words, whose rows have different numbers of features.
    left_out = river_forest if examples.has_text else None
    return {name: run(examples) for name, run in PEERS.items() if run is not left_out}
