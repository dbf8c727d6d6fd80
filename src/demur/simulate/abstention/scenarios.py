"""Named adversaries. Each takes the number of rounds and a source of randomness.

Some also take settings, which are named as the fields of `sweep.Trial`.

Several aim at the default window, the square root of the rounds, whatever window the learner has.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from demur.abstention import ABSTAIN
from demur.abstention.classes import (
    Intervals,
    Product,
    Singletons,
    Thresholds,
    Tree,
    VersionSpace,
)
from demur.abstention.pool import default_window
from demur.abstention.shattering import Shattering
from demur.core.contract import Floats, numeric_rows
from demur.simulate.abstention.adaptive import replay_samples, white_box
from demur.simulate.abstention.adversary import (
    Adversary,
    Fixed,
    Moves,
    Rounds,
    engine_for,
    outputs_of,
)
from demur.simulate.abstention.geometry import box, sphere

Flags = NDArray[np.bool_]
Scenario = Callable[..., Adversary]

_LINE, _SINGLETON = 0, 1
_STEP = 2.0**-52  # At least the gap between neighbouring floats up to 1.


def bisection(count: int, low: float, high: float, random: Generator) -> tuple[Floats, float]:
    """Points that close in on a threshold, each on the side a fair coin says; and the threshold.

    Floats cannot be halved for long. Once they run short, each point is one step inside an end,
    which gives the same order, and order is all that these classes see.
    """
    below = random.random(count) < 0.5
    points = np.empty(count)
    halvings = int(math.log2((high - low) / (4 * _STEP * (count + 1))))
    for index, is_below in enumerate(below[:halvings]):
        points[index] = middle = (low + high) / 2
        low, high = (middle, high) if is_below else (low, middle)
    rest = below[halvings:]
    points[halvings:] = np.where(rest, low + _STEP * rest.cumsum(), high - _STEP * (~rest).cumsum())
    return points, (low + high) / 2


@dataclass(frozen=True)
class _Mixture(Shattering):
    """The true ρ_k when a point is a new singleton with probability `fresh`, or else uniform."""

    fresh: Fraction

    def rho(self, space: Any, k: int) -> Fraction:
        """ρ_k in closed form, for thresholds × singletons."""
        if space.is_empty() or k > 2:
            return Fraction(0)
        thresholds, singletons = space.factors
        low, high = (Fraction(min(max(end, 0), 1)) for end in thresholds.undecided)
        line, singleton = (1 - self.fresh) * (high - low), self.fresh * singletons.allows((-1,), 1)
        return (Fraction(1), line + singleton, 2 * line * singleton)[k]


def _on_product(injected: Flags, fresh_share: float, random: Generator) -> Fixed:
    """Thresholds × singletons. Injections bisect; a clean point is a new singleton or uniform."""
    rounds = len(injected)
    fresh = ~injected & (random.random(rounds) < fresh_share)
    values = np.where(fresh, np.arange(rounds), random.random(rounds))
    values[injected], threshold = bisection(injected.sum(), 0.0, 1.0, random)
    points = np.column_stack([np.where(fresh, _SINGLETON, _LINE), values])
    labels = ~fresh & (values <= threshold)
    space = Product(Thresholds(), Singletons())
    return Fixed(space, Rounds(points, labels, injected), _Mixture(Fraction(fresh_share)))


def needle(rounds: int, random: Generator) -> Fixed:
    """A game with no injections, in which every point is a new negative singleton."""
    return _on_product(np.zeros(rounds, bool), 1.0, random)


def bisect(rounds: int, random: Generator) -> Fixed:
    """A game in which half the rounds bisect a threshold, and clean points are uniform."""
    return _on_product(random.random(rounds) < 0.5, 0.0, random)


def mixed(rounds: int, random: Generator) -> Fixed:
    """As `bisect`, with half the clean points new singletons."""
    return _on_product(random.random(rounds) < 0.5, 0.5, random)


def flood(rate: float, rounds: int, random: Generator) -> Fixed:
    """As `mixed`, with a share `rate` of the first half injected and none of the second."""
    first_half = np.arange(rounds) < rounds // 2
    return _on_product(first_half & (random.random(rounds) < rate), 0.5, random)


def blink(rounds: int, random: Generator) -> Fixed:
    """As `mixed`, with every other window injected."""
    return _on_product(np.arange(rounds) // default_window(rounds) % 2 == 0, 0.5, random)


def replay(rounds: int, random: Generator) -> Fixed:
    """As `mixed`, with each window opening on the last one's singletons.

    It is adaptive in that it reads the clean points. It ignores the learner's outputs.
    """
    window = default_window(rounds)
    injected = np.arange(rounds) % window < (window + 1) // 2
    game = _on_product(injected, 0.5, random)
    points, labels = np.asarray(game.rounds.points), np.asarray(game.rounds.labels)
    fresh = points[:, 0] == _SINGLETON
    for start in range(window, rounds, window):
        seen = points[start - window : start][fresh[start - window : start]][: rounds - start]
        points[start : start + len(seen)], labels[start : start + len(seen)] = seen, False
    return game


def tree(rounds: int, random: Generator) -> Fixed:
    """Theorem 3's adversary, with the time spent under each node drawn at random."""
    half = rounds // 2
    ends = random.integers(1, 2 * default_window(rounds), half).cumsum() - 1
    positive = np.zeros(rounds, bool)
    positive[ends[ends < half]] = True
    return _descent(positive)


def trap(rounds: int, twin: Any, censored: bool) -> Fixed:
    """Theorem 3's adversary as the proof builds it, from a twin of a deterministic learner.

    In the first half it injects new children of a node until the twin would answer 0. That child is
    positive, and it goes down to it. The second half is clean children. All is fixed before play.
    """
    engine, positive = engine_for(twin, Tree(), censored), np.zeros(rounds, np.int16)
    for node in range(rounds // 2):
        positive[node] = outputs_of(engine.preview(numeric_rows(np.array([[node, node]]))))[0] == 0
        point = np.array([[node, rounds if positive[node] else node]])
        engine.replay(numeric_rows(point), positive[node : node + 1], 0)
    return _descent(positive > 0)


def _descent(positive: Flags) -> Fixed:
    """Each round shows a new child of the last positive node. The first half is injected."""
    first, rounds = np.arange(len(positive)), len(positive)
    points = np.column_stack([first, np.where(positive, rounds, first)])
    return Fixed(Tree(), Rounds(points, positive, first < rounds // 2))


@dataclass(frozen=True)
class Ambush:
    """Theorem 3's descent, played adaptively: the child after each answered one is positive."""

    rounds: int
    space: VersionSpace = field(default_factory=Tree)

    def moves(self) -> Moves:
        """Yield the injected half a round at a time, and then the clean half."""
        half, strike = self.rounds // 2, False
        for node in range(half):
            outputs = yield Rounds([(node, self.rounds if strike else node)], [strike], [True])
            strike = not strike and outputs[0] != ABSTAIN
        clean, no = np.arange(half, self.rounds), np.zeros(self.rounds - half, bool)
        yield Rounds(np.column_stack([clean, clean]), no, no)


def interval(rounds: int, random: Generator) -> Fixed:
    """A game whose clean points are all negative. From halfway, injections bisect an interval."""
    values, later = random.random(rounds), np.arange(rounds) > rounds // 2
    injected = later & (random.random(rounds) < 0.5)
    # The interval is narrower than the gap around it, so every clean point is negative.
    edges = np.sort(np.concatenate([values, [0.0, 1.0]]))
    widest = np.diff(edges).argmax()
    low, high = edges[widest : widest + 2]
    centre, on_left = (low + high) / 2, random.random(rounds) < 0.5
    left, right = injected & on_left, injected & ~on_left
    values[left], start = bisection(left.sum(), low, centre, random)
    values[right], end = bisection(right.sum(), centre, high, random)
    values[rounds // 2], injected[rounds // 2] = centre, True
    return Fixed(Intervals(), Rounds(values[:, None], (start < values) & (values <= end), injected))


SCENARIOS: dict[str, Scenario] = {
    "needle": needle,
    "bisect": bisect,
    "mixed": mixed,
    "flood90": partial(flood, 0.9),
    "flood100": partial(flood, 1.0),
    "blink": blink,
    "replay": replay,
    "tree": tree,
    "ambush": lambda rounds, random: Ambush(rounds),
    "interval": interval,
    "box": partial(box, 0.3),
    "box-empty": partial(box, 0.0),
    "halfspace": partial(sphere, 0.3),
    "halfspace-empty": partial(sphere, 0.0),
    "halfspace-replay": replay_samples,
    "halfspace-white-box": white_box,
}
