"""Hypothesis classes. An instance is a version space: the class cut down by some labels."""

from demur.abstention.classes.boxes import Boxes
from demur.abstention.classes.halfspaces import Halfspaces
from demur.abstention.classes.line import Intervals, Rays
from demur.abstention.classes.product import Product
from demur.abstention.classes.space import Point, VersionSpace
from demur.abstention.classes.subsets import Subsets
from demur.abstention.classes.table import Table
from demur.abstention.classes.trees import Singletons, Thresholds, Tree

__all__ = [
    "Boxes",
    "Halfspaces",
    "Intervals",
    "Point",
    "Product",
    "Rays",
    "Singletons",
    "Subsets",
    "Table",
    "Thresholds",
    "Tree",
    "VersionSpace",
]
