"""The window pool's version space and experts, for any class written in Python."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from demur.abstention import weak
from demur.abstention.aggregation import Advice
from demur.abstention.classes import Point, VersionSpace
from demur.abstention.learner import ABSTAIN
from demur.abstention.shattering import LARGEST_TUPLE, RandomTuples, Sample, Shattering
from demur.core.contract import Floats, Integers
from demur.core.parts import Arrays, require, within


class _Example(NamedTuple):
    """A labelled point, with what the pool knew when it came."""

    label: int
    experts: int  # How many experts existed when it came.
    unforced: bool  # Whether it could still have had either label.
    x: Point


@dataclass
class _Expert:
    """One window's weak learner, as of the last time that it was asked."""

    space: VersionSpace
    estimates: list[Shattering]  # It uses the first that gives a level above 0.
    taken: int = 0  # How many of its examples it has been restricted by.
    level: int = -1  # Until it is first asked.


class Panel:
    """The version space of all labels so far, and one weak learner for each finished window.

    Experts are updated lazily: each is a function of its sample and its examples, and takes them
    only when it is asked. Where counts come from random tuples, only the oldest expert who predicts
    has a vote.
    """

    def __init__(self, space: VersionSpace, seed: int, restricted: bool) -> None:
        self.whole = self.space = space
        self.seed, self.restricted = seed, restricted
        self.falls_back = True
        """Whether an expert with no random point left turns to all the points of its sample."""
        self._samples: list[list[Point]] = []
        self._examples: list[_Example] = []
        self._mistakes: dict[int, list[int]] = defaultdict(list)  # Each expert's, if restricted.
        self._experts: list[_Expert] = []

    def forced(self, x: Floats) -> int:
        """The label that all consistent hypotheses give `x`, or ABSTAIN if they disagree."""
        return self.space.forced(tuple(x.tolist()))

    def advise(self, count: int, x: Floats, advice: Advice) -> None:
        """The advice of the first `count` experts on a point that can take either label."""
        advice[:count], point = ABSTAIN, tuple(x.tolist())
        for index in range(count):
            expert = self._up_to_date(index)
            if expert.level:
                advice[index] = weak.advise_at(
                    expert.level, expert.space, expert.estimates[0], point, weak.THETA_TENTHS
                )
            if self.whole.tuples and advice[index] != ABSTAIN:
                return

    def sample_point(self, expert: int, x: Floats) -> None:
        """Add a point to a window's sample."""
        if expert == len(self._samples):
            self._samples.append([])
        self._samples[expert].append(tuple(x.tolist()))

    def learn(self, count: int, x: Floats, label: int, unforced: bool, advice: Advice) -> None:
        """Give a label to each of the first `count` experts whose advice is the other label."""
        if self.restricted:
            for expert in np.flatnonzero(advice[:count] == 1 - label).tolist():
                self._mistakes[expert].append(len(self._examples))
        self._add(_Example(int(label), int(count), bool(unforced), tuple(x.tolist())))

    def snapshot(self) -> Arrays:
        """The samples and examples as arrays, from which the experts can be rebuilt."""
        width = self.whole.width
        samples = [(index, *x) for index, sample in enumerate(self._samples) for x in sample]
        examples = [(*example[:3], *example.x) for example in self._examples]
        mistakes = [(expert, at) for expert, own in self._mistakes.items() for at in own]
        return {
            "samples": np.array(samples, float).reshape(-1, 1 + width),
            "examples": np.array(examples, float).reshape(-1, 3 + width),
            "mistakes": np.array(sorted(mistakes), np.int64).reshape(-1, 2),
            "falls_back": np.array([self.falls_back]),
        }

    def restore(self, snapshot: Arrays, sampled: Integers) -> None:
        """Fill a blank panel from a snapshot. `sampled` is the size that each sample must have."""
        samples, examples, mistakes = (snapshot[n] for n in ("samples", "examples", "mistakes"))
        shapes = [array.shape[1:] for array in (samples, examples, mistakes)]
        require(
            shapes == [(1 + self.whole.width,), (3 + self.whole.width,), (2,)]
            and np.array_equal(samples[:, 0], np.repeat(np.arange(len(sampled)), sampled))
            and np.isin(examples[:, 0], (0, 1)).all()
            and all(np.isfinite(array).all() for array in (samples, examples))
            and within(mistakes[:, 1], 0, len(examples)),
            "the experts' samples and examples",
        )
        for row in samples:
            self.sample_point(int(row[0]), row[1:])
        for label, count, unforced, *x in examples.tolist():
            self._add(_Example(int(label), int(count), bool(unforced), tuple(x)))
        for expert, at in mistakes.astype(int).tolist():
            self._mistakes[expert].append(at)
        self.falls_back = bool(snapshot["falls_back"].all())

    def _add(self, example: _Example) -> None:
        self._examples.append(example)
        if example.unforced:
            self.space = self.space.restrict(example.x, example.label)

    def _up_to_date(self, index: int) -> _Expert:
        if index == len(self._experts):
            self._experts.append(_Expert(self.whole, self._estimates(index)))
        expert = self._experts[index]
        if not expert.level:  # At level 0 it abstains on every point that is not forced.
            return expert
        new = [self._examples[at] for at in self._examples_of(index)[expert.taken :]]
        if new or expert.level < 0:
            expert.space = expert.space.restrict_all([(one.x, one.label) for one in new])
            expert.taken, expert.level = expert.taken + len(new), 0
        while expert.estimates and not expert.level:
            expert.level = weak.level(expert.space, expert.estimates[0], Fraction(0))
            if not expert.level:
                del expert.estimates[0]
        if not expert.level:
            expert.space = self.whole  # Frees its examples.
        return expert

    def _examples_of(self, index: int) -> Sequence[int]:
        if self.restricted:
            return self._mistakes[index]
        first = bisect_right(self._examples, index, key=attrgetter("experts"))
        return range(first, len(self._examples))

    def _estimates(self, index: int) -> list[Shattering]:
        points, tuples = self._samples[index], self.whole.tuples
        if not tuples:
            return [Sample(points)]
        # Below its true level a restricted expert would abstain on everything, and never learn.
        largest = self.whole.vc_dimension if self.restricted else LARGEST_TUPLE
        estimates: list[Shattering] = [RandomTuples(points, tuples, (self.seed, index), largest)]
        # Without a fallback, repeating just the random points would make it abstain for ever.
        if self.falls_back and len(points) > tuples:
            estimates.append(RandomTuples(points, len(points), largest=1))
        return estimates
