"""The vote by exact volumes. A hypothesis is a direction, and a row times its sign a constraint."""

import math
from itertools import pairwise

import numpy as np


def volume(constraints):
    """The share of the unit ball, in 2 or 3 dimensions, on the positive side of all the rows."""
    constraints = np.asarray(constraints)
    dimension = constraints.shape[1]
    total = 0.0
    for signs in np.ndindex(*[2] * dimension):  # An orthant is an arc, or a spherical triangle.
        corners = list(np.diag(1.0 - 2 * np.array(signs)))
        for normal in constraints:
            corners = _clipped(corners, normal)
        total += _angle(corners) if dimension == 2 else _area(corners)
    return total


def _clipped(corners, normal):
    kept = []
    for start, end in zip(corners, corners[1:] + corners[:1], strict=True):
        here, there = start @ normal, end @ normal
        if here >= 0:
            kept.append(start)
        if here * there < 0:
            crossing = abs(there) * start + abs(here) * end
            kept.append(crossing / np.linalg.norm(crossing))
    return kept


def _angle(ends):
    chords = [np.linalg.norm(a - b) for a in ends for b in ends]
    return math.asin(max(chords, default=0) / 2) / math.pi


def _area(corners):
    """The solid angles of a fan of triangles, by the tangent of half of each."""
    area = 0.0
    for b, c in pairwise(corners[1:]):
        a = corners[0]
        area += 2 * math.atan2(abs(np.linalg.det([a, b - a, c - a])), 1 + a @ b + b @ c + c @ a)
    return area / (4 * math.pi)


def share(constraints, row):
    """Of the version space, that calls the row positive."""
    positive, negative = volume([*constraints, row]), volume([*constraints, -row])
    return positive / (positive + negative)
