"""Fits trees with LightGBM (Ke and others, 2017), and exports them as arrays."""

import math
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats, Floats32, Integers
from demur.ensemble.trees import forest
from demur.errors import InputError

MOST_BINS = 127
_LEAST_ROUNDS, _MOST_ROUNDS = 24, 128  # Between these, the root of the rows.
_MOST_TREES = 256  # With a tree a class in each round, fewer rounds take longer steps.
_LEAST_COLUMNS = 6  # Each tree sees so many,
_COLUMN_SHARE = 0.4  # or this share if that is more.
_SHRINKAGE = 30.0  # L2 for each unit of hardness: noisy labels need much, and clean ones little.
# Entities' histories are many and redundant, and their rows come in bursts that share a label. Both
# raise the variance of a fit, so with histories each tree sees fewer columns and is shrunk more.
_ENTITY_COLUMN_SHARE, _ENTITY_SHRINKAGE = 0.2, 90.0
_ENTITY_SMOOTHING = 10.0  # A leaf of so many rows is pulled halfway to its parent's value.
_PARAMETERS = {
    "max_depth": forest.MOST_DEPTH,
    "min_data_in_leaf": 10,
    "max_delta_step": 2.0,  # Newton steps overshoot in the leaves of a rare label.
    "max_bin": MOST_BINS,
    "use_missing": False,  # A missing cell is given as the lowest of all.
    "bin_construct_sample_cnt": 8000,
    "enable_bundle": False,
    "force_col_wise": True,
    "deterministic": True,
    "num_threads": 1,
    "metric": "none",
    "verbosity": -1,
}


class Problem(NamedTuple):
    """The training data and settings of one fit."""

    values: Floats32  # Row × column.
    cells: Integers  # Where `forest.predict` finds each column.
    truths: Integers
    weights: Floats
    rows: int  # How many the weighted ones stand for.
    hardness: float  # The mean chance that earlier trees gave to the wrong classes.
    is_brief: bool
    classes: int
    seed: int
    has_entities: bool = False


def fit(problem: Problem) -> forest.Forest:
    """Return trees fitted to a problem. The result is deterministic."""
    if not len(problem.cells) or len(np.unique(problem.truths)) < 2:
        return forest.init()
    lightgbm, classes = _library(), problem.classes
    root = math.sqrt(problem.rows)
    rounds = int(min(max(root, _LEAST_ROUNDS), _LEAST_ROUNDS if problem.is_brief else _MOST_ROUNDS))
    total_step = 4 + rounds / 16  # More rows support a closer fit.
    rounds = rounds if classes == 2 else min(rounds, _MOST_TREES // classes)
    share = _ENTITY_COLUMN_SHARE if problem.has_entities else _COLUMN_SHARE
    shrinkage = _ENTITY_SHRINKAGE if problem.has_entities else _SHRINKAGE
    parameters = _PARAMETERS | {
        "objective": "binary" if classes == 2 else "multiclass",
        "num_class": 1 if classes == 2 else classes,
        "num_leaves": min(max(int(root / 6), 6), 31),
        "feature_fraction": min(max(_LEAST_COLUMNS / len(problem.cells), share), 1.0),
        "lambda_l2": shrinkage * problem.hardness,
        "path_smooth": _ENTITY_SMOOTHING if problem.has_entities else 0.0,
        "learning_rate": total_step / rounds,
        "seed": problem.seed % 2**31,
    }
    data = lightgbm.Dataset(
        problem.values, problem.truths, weight=problem.weights, params=parameters
    )
    booster = lightgbm.Booster(parameters, data.construct())
    for _ in range(rounds):
        booster.update()
    return _exported(booster.model_to_string(), problem)


def _library() -> Any:
    try:
        import lightgbm  # It takes a second, which a run without a fit should not pay.
    except OSError as error:
        raise InputError(
            f"LightGBM, which fits the trees, cannot be loaded ({error}): install OpenMP, which is "
            "libgomp1 on Debian and Ubuntu, libgomp on Fedora and Alpine, and libomp in Homebrew; "
            "or leave the trees out with --no-trees (trees=False)"
        ) from None
    return lightgbm


def _exported(text: str, problem: Problem) -> forest.Forest:
    """Parse LightGBM's text format, which is several times quicker to get than its JSON.

    Each tree counts its splits from 0 and its leaves from -1. Here the children of its split i go
    to its places 2i + 1 and 2i + 2.
    """
    leaves = _field(text, "num_leaves", int)
    splits, sizes = leaves - 1, 2 * leaves - 1
    roots, tree = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
    children = [_field(text, side, int) for side in ("left_child", "right_child")]
    numbers = np.insert(np.column_stack(children).ravel(), roots - np.arange(len(roots)), 0)
    numbers[roots[splits == 0]] = -1
    is_split = numbers >= 0
    split = ((np.cumsum(splits) - splits)[tree] + numbers)[is_split]
    leaf = ((np.cumsum(leaves) - leaves)[tree] - 1 - numbers)[~is_split]

    nodes = np.zeros(len(tree), forest.NODE)
    nodes["left"] = np.where(is_split, roots[tree] + 2 * numbers + 1, np.arange(len(nodes)))
    nodes["value"][is_split] = _field(text, "internal_value", float)[split]
    nodes["value"][~is_split] = _field(text, "leaf_value", float)[leaf]
    nodes["threshold"] = np.inf
    nodes["threshold"][is_split] = _field(text, "threshold", float)[split]
    nodes["cell"][is_split] = problem.cells[_field(text, "split_feature", int)[split]]
    return forest.of(nodes, roots.astype(np.uint16), problem.classes)


def _field(text: str, name: str, kind: type) -> NDArray[Any]:
    """Return one field's numbers, for all the trees end to end."""
    return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), kind)
