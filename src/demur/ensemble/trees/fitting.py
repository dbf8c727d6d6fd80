"""Fits trees with LightGBM (Ke and others, 2017), and exports them as arrays."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from demur.core.contract import Floats, Floats32, Integers, Records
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
_FIELDS = re.compile(
    r"^(split_feature|threshold|left_child|right_child|leaf_value|internal_value)=(.*)", re.M
)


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
    """Parse LightGBM's text format, which is several times quicker to get than its JSON."""
    trees: list[Records] = []
    roots = [0]
    for block in text.split("\nTree=")[1:]:
        fields = {name: np.array(line.split(), float) for name, line in _FIELDS.findall(block)}
        trees.append(_nodes(fields, roots[-1], problem.cells))
        roots.append(roots[-1] + len(trees[-1]))
    return forest.of(np.concatenate(trees), np.array(roots[:-1], np.uint16), problem.classes)


def _nodes(tree: dict[str, Floats], first: int, cells: Integers) -> Records:
    """LightGBM counts splits from 0 and leaves from -1. Split i's children go to 2i + 1 and on."""
    splits = len(tree["threshold"])
    order = np.full(2 * splits + 1, 0 if splits else -1)
    order[1::2], order[2::2] = tree["left_child"], tree["right_child"]
    nodes, is_split = np.zeros(len(order), forest.NODE), order >= 0
    split = order[is_split]
    nodes["left"] = first + np.where(is_split, 2 * order + 1, np.arange(len(order)))
    nodes["value"] = np.concatenate([tree["internal_value"], tree["leaf_value"][::-1]])[order]
    nodes["threshold"] = np.inf
    nodes["threshold"][is_split] = tree["threshold"][split]
    nodes["cell"][is_split] = cells[tree["split_feature"][split].astype(int)]
    return nodes
