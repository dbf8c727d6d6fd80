"""Fitted trees as plain arrays, with compiled prediction and attribution."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats, Floats32, Records, scalars
from demur.core.parts import require, within
from demur.core.steps import step
from demur.ensemble.arrays import fields

MOST_DEPTH = 8
_EARLY_SHARE = 0.25  # Of the rounds. They do most of the fitting, and the rest any overfitting.
_EXPLAINED_ROUNDS = 40  # The first. Later ones change little, and explaining must be cheap.

NODE = np.dtype([("threshold", "f8"), ("left", "u2"), ("cell", "u2"), ("value", "f4")])
"""The right child follows the left. A leaf is its own left child, under an infinite threshold."""


@fields(growing=("nodes", "roots", "reached"))
class Forest(NamedTuple):
    """The nodes of all trees.

    Tree t adds to the log-odds of class t modulo `classes`. With two classes, all add to the
    second.
    """

    counts: Records
    nodes: Records
    roots: NDArray[np.uint16]
    reached: NDArray[np.uint16]  # Each tree's node for the current row.


def of(nodes: Records, roots: NDArray[np.uint16], classes: int) -> Forest:
    """Return the forest of these nodes."""
    return Forest(scalars(classes=classes), nodes, roots, roots.copy())


def init() -> Forest:
    """Return a forest with no trees."""
    return of(np.zeros(0, NODE), np.zeros(0, np.uint16), 0)


def check(forest: Forest, cells: int, known: int) -> None:
    """Refuse restored trees whose indices do not fit their arrays."""
    nodes, classes = forest.nodes, forest.counts[0]["classes"]
    last = nodes["left"].astype(int) + (nodes["threshold"] != np.inf)
    require(
        len(forest.roots) == len(forest.reached)
        and (2 <= classes <= known if len(forest.roots) else classes == 0)
        and within(forest.roots, 0, len(nodes))
        and within(last, 0, len(nodes))
        and within(nodes["cell"], 0, cells),
        "the trees",
    )


@step
def predict(forest: Forest, cells: Floats32, logs: Floats, later: Floats) -> None:
    """Write the log-odds of each class fitted, and the part of them that the `later` rounds add.

    All trees descend one level at a time, without a branch, so that the processor overlaps them.
    """
    nodes, reached, classes = forest.nodes, forest.reached, forest.counts[0]["classes"]
    for tree in range(len(reached)):
        reached[tree] = forest.roots[tree]
    for _ in range(MOST_DEPTH):
        for tree in range(len(reached)):
            node = nodes[reached[tree]]
            reached[tree] = node["left"] + (cells[node["cell"]] > node["threshold"])
    logs[0] = later[0] = 0.0
    first = 1 if classes == 2 else 0
    stride = classes - first
    early = int(_EARLY_SHARE * len(reached) / stride) * stride
    for index in range(first, classes):
        later[index] = _total(forest, early + index - first, len(reached), stride)
        logs[index] = _total(forest, index - first, early, stride) + later[index]


@step
def _total(forest: Forest, start: int, stop: int, stride: int) -> float:
    total = 0.0
    for tree in range(start, stop, stride):
        total += forest.nodes[forest.reached[tree]]["value"]
    return total


def probabilities(forest: Forest, cells: Floats32, classes: int) -> Floats:
    """Return row × class probabilities for a matrix of cells. This is `predict` in NumPy.

    A class that was not fitted gets the mean log-odds of the others.
    """
    fitted, logs = forest.counts[0]["classes"], np.zeros((len(cells), classes))
    if fitted:
        reached = np.tile(forest.roots, (len(cells), 1))
        for _ in range(MOST_DEPTH):
            nodes = forest.nodes.take(reached)
            goes_right = np.take_along_axis(cells, nodes["cell"], axis=1) > nodes["threshold"]
            reached = nodes["left"] + goes_right
        first = 1 if fitted == 2 else 0
        values = forest.nodes["value"].take(reached)
        for index in range(first, fitted):
            logs[:, index] = values[:, index - first :: fitted - first].sum(axis=1)
        logs[:, fitted:] = logs[:, :fitted].mean(axis=1, keepdims=True)
    odds = np.exp(logs - logs.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


@step
def attribute(forest: Forest, cells: Floats32, index: int, factor: float, out: Floats) -> None:
    """Credit each cell with the steps in value at its splits, in the trees of one class.

    This is Saabas's method: much cheaper than Shapley values, and partial to the deeper splits.
    """
    nodes, reached, classes = forest.nodes, forest.reached, forest.counts[0]["classes"]
    stride = 1 if classes == 2 else classes
    count = min(len(reached) // stride, _EXPLAINED_ROUNDS) * (index < stride)
    for tree in range(count):
        reached[tree] = forest.roots[index + tree * stride]
    for _ in range(MOST_DEPTH):
        for tree in range(count):
            node = nodes[reached[tree]]
            reached[tree] = node["left"] + (cells[node["cell"]] > node["threshold"])
            # A leaf adds 0. A branch on that would often be mispredicted.
            out[node["cell"]] += factor * (nodes[reached[tree]]["value"] - node["value"])
