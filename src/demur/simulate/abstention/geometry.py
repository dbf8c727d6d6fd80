"""Rows labelled by a hidden box or halfspace, with injections near its boundary."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from demur.abstention.classes import Boxes, Halfspaces, VersionSpace
from demur.core.contract import Floats
from demur.simulate.abstention.adversary import Fixed, Rounds
from demur.simulate.drift.geometry import on_sphere

BOX_DIMENSION, SPHERE_DIMENSION = 3, 5  # By default: few enough for the pool to play.


def near_boundary(
    space: VersionSpace, clean: Floats, depth: Callable[[Floats], Floats], random: Generator
) -> Fixed:
    """Keep half the rows, and replace the rest with points ever closer to a rule's boundary.

    The rule is 1[depth ≥ 0]. Injections are moved off the boundary, to either side, along the line
    between a positive row and a negative one. They end a millionth of that line away.
    """
    positive = depth(clean) >= 0
    injected = (random.random(len(clean)) < 0.5) & (positive.any() and not positive.all())
    points = clean.copy()
    if count := injected.sum():
        inside = random.choice(clean[positive], count)
        outside = random.choice(clean[~positive], count)
        length = outside - inside
        for _ in range(40):  # To 1e-12 of the line, far within the least offset.
            middle = (inside + outside) / 2
            is_inside = (depth(middle) >= 0)[:, None]
            inside = np.where(is_inside, middle, inside)
            outside = np.where(is_inside, outside, middle)
        offsets = np.geomspace(1e-1, 1e-6, count) * random.choice([-1, 1], count)
        points[injected] = inside + offsets[:, None] * length
    return Fixed(space, Rounds(points, depth(points) >= 0, injected))


def hidden_box(clean: Floats, random: Generator, share: float = 0.3) -> Fixed:
    """A game on these rows, labelled by a random box that holds a `share` of them."""
    centre = random.choice(clean)
    scale = clean.std(0) * random.uniform(1, 2, clean.shape[1]) + 1e-12

    def distance(points: Floats) -> Floats:
        return np.abs((points - centre) / scale).max(1)

    radius = np.quantile(distance(clean), share) * (1 + 1e-9) if share else -1.0
    return near_boundary(Boxes(clean.shape[1]), clean, lambda x: radius - distance(x), random)


def hidden_halfspace(clean: Floats, random: Generator, share: float = 0.3) -> Fixed:
    """A game on these rows, labelled by a random halfspace that holds a `share` of them."""
    normal = random.normal(size=clean.shape[1]) / (clean.std(0) + 1e-12)
    heights = clean @ normal
    offset = np.quantile(heights, 1 - share) if share else np.inf
    return near_boundary(Halfspaces(clean.shape[1]), clean, lambda x: x @ normal - offset, random)


def box(share: float, rounds: int, random: Generator, dimension: int = BOX_DIMENSION) -> Fixed:
    """`hidden_box` on rows that are uniform in the unit cube."""
    return hidden_box(random.random((rounds, dimension)), random, share)


def sphere(
    share: float, rounds: int, random: Generator, dimension: int = SPHERE_DIMENSION
) -> Fixed:
    """`hidden_halfspace` on rows that are uniform on the unit sphere."""
    return hidden_halfspace(on_sphere(rounds, dimension, random), random, share)
