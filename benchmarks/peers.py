"""The peers, predicting each row and learning its label at once or late."""

import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import vowpalwabbit
from numpy.typing import NDArray
from river import feature_extraction, forest, linear_model, preprocessing

from benchmarks import refitting
from benchmarks.data import Stream

_MOST_CATEGORIES = 100  # A column with more distinct strings is text.
# What a user would tell a refitted peer about our streams. demur is told nothing.
_IDS = ("ID", "PolicyNumber")
_CODES = {
    "amazon_access": (
        *("RESOURCE", "MGR_ID", "ROLE_ROLLUP_1", "ROLE_ROLLUP_2", "ROLE_DEPTNAME", "ROLE_TITLE"),
        *("ROLE_FAMILY_DESC", "ROLE_FAMILY", "ROLE_CODE"),
    ),
    "credit_default": ("SEX", "EDUCATION", "MARRIAGE"),
    "flights": ("flight",),
    "online_shoppers": ("OperatingSystems", "Browser", "Region", "TrafficType"),
}


class Examples(NamedTuple):
    """A stream as a peer's user would prepare it. Preparing it is never timed."""

    rows: list[dict[str, float]]
    labels: list[Any]  # Booleans, if there are two.
    has_text: bool
    delay: int = 0


class Result(NamedTuple):
    """Which rows a peer guessed wrong, and its processor time."""

    wrong: NDArray[np.bool_]
    seconds: float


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
    guesses, start = [], time.process_time()
    for index, row in enumerate(examples.rows):
        guesses.append(model.predict_one(row))
        if (due := index - examples.delay) >= 0:
            model.learn_one(examples.rows[due], examples.labels[due])
    return Result(np.array(guesses, object) != examples.labels, time.process_time() - start)


def _river_linear(build: Callable[[], Any], examples: Examples) -> Result:
    # Standardising word counts would cost River up to 19 points of accuracy.
    model = build() if examples.has_text else preprocessing.StandardScaler() | build()
    return run_river(model, examples)


def river_words(examples: Examples) -> Result:
    """A bag of words and logistic regression on rows of raw text, which River must split."""
    model = feature_extraction.BagOfWords() | linear_model.LogisticRegression()
    return run_river(model, examples)


def river_forest(examples: Examples) -> Result:
    return run_river(forest.ARFClassifier(n_models=10, seed=0), examples)


def _vw_lines(examples: Examples) -> tuple[list[str], list[int]]:
    """Also gives the lines that predict. A late row has two: without its label, and with."""
    numbers: dict[str, int] = {}  # In place of names, which may hold the format's separators.
    features = [
        " |f " + " ".join(f"x{numbers.setdefault(name, len(numbers))}:{row[name]}" for name in row)
        for row in examples.rows
    ]
    lines: list[str] = []
    predicting = []
    for index, unlabelled in enumerate(features):
        predicting.append(len(lines))
        if examples.delay:
            lines.append(unlabelled)
        if (due := index - examples.delay) >= 0:
            lines.append(f"{1 if examples.labels[due] else -1}{features[due]}")
    return lines, predicting


def vw(examples: Examples, *options: str, cached: bool = True) -> Result:
    """Vowpal Wabbit's own driver, timed on its binary cache of the stream or on the text."""
    [result] = vw_each(examples, [options], cached)
    return result


def vw_each(
    examples: Examples, settings: Iterable[Sequence[str]], cached: bool = True
) -> Iterator[Result]:
    """The same under each list of options, all from one file."""
    with TemporaryDirectory() as folder:
        text, cache, scores = (Path(folder, name) for name in ("text", "cache", "scores"))
        lines, predicting = _vw_lines(examples)
        text.write_text("\n".join(lines))

        def drive(options: Sequence[str], *more: Any) -> float:
            files = ["--data", text, *(["--cache_file", cache] if cached else []), *more]
            start = time.process_time()
            vowpalwabbit.Workspace(arg_list=["--quiet", *options, *map(str, files)]).finish()
            return time.process_time() - start

        for options in settings:
            drive(options, "--predictions", scores)
            yield Result((np.loadtxt(scores)[predicting] > 0) != examples.labels, drive(options))


def refit(stream: Stream, delay: int, window_share: float | None = None) -> Result:
    """LightGBM, or on text a linear model. It is told which integers are codes and ids."""
    table = refitting.table_of(stream.rows, _CODES.get(stream.name, ()), _IDS)
    names, codes = np.unique(stream.labels.to_pylist(), return_inverse=True)
    is_text = table.shape[1] == 1 and table.iloc[:, 0].dtype == "category"
    fit = refitting.fit_text if is_text else refitting.fit_trees
    share = 0.1 if is_text and len(names) > 10 else 0.02  # Each fit then takes seconds.
    window = int(window_share * len(codes)) if window_share else None
    start = time.process_time()
    probabilities = refitting.probabilities(fit, table, codes, delay, share, window)
    return Result(probabilities.argmax(axis=1) != codes, time.process_time() - start)


river_logistic = partial(_river_linear, linear_model.LogisticRegression)
river_pa = partial(_river_linear, linear_model.PAClassifier)

_REFITTED = {"Refit": refit, "Refit on a window": partial(refit, window_share=0.1)}
_ONLINE: dict[str, Callable[[Examples], Result]] = {
    "River forest": river_forest,
    "River logistic": river_logistic,
    "River PA": river_pa,
    "VW": vw,
    "VW coin": lambda examples: vw(examples, "--coin", "--loss_function", "logistic"),
}
PEERS = [*_REFITTED, *_ONLINE]


def run(stream: Stream, delay: int, names: Collection[str]) -> dict[str, Result]:
    """Those of the peers that can take the stream."""
    results = {name: peer(stream, delay) for name, peer in _REFITTED.items() if name in names}
    if online := {name: peer for name, peer in _ONLINE.items() if name in names}:
        examples = prepare(stream)._replace(delay=delay)
        for name, peer in online.items():
            # Only the forest takes more than two labels, and it fails on bags of words.
            if not examples.has_text if peer is river_forest else len(set(examples.labels)) == 2:
                results[name] = peer(examples)
    return results
