"""The window pool's version space and experts, for any class written in Python."""

from bisect import bisect_right
from dataclasses import dataclass
from fractions import Fraction
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from demur.abstention import weak
from demur.abstention.classes import Point, VersionSpace
from demur.abstention.learner import ABSTAIN
from demur.abstention.shattering import RandomTuples, Sample, Shattering
from demur.abstention.votes import Advice
from demur.core.contract import Floats


@dataclass
class _Expert:
    space: VersionSpace
    shattering: Shattering
    lessons_taken: int
    level: int = -1  # Until it is first asked.


class Panel:
    """An expert is a function of its sample and the labels since, so it catches up when asked.

    Where the class is too slow to count, the oldest expert who predicts speaks for all.
    """

    def __init__(self, space: VersionSpace, seed: int) -> None:
        self.whole = self.consensus = space
        self.seed = seed
        self._samples: list[list[Point]] = []
        self._lessons: list[tuple[Point, int, int, bool]] = []  # Label, experts taught, news.
        self._experts: list[_Expert] = []

    def forced(self, x: Floats) -> int:
        return self.consensus.forced(tuple(x.tolist()))

    def advise(self, experts: int, x: Floats, advice: Advice) -> None:
        """The advice of the first `experts` on a point that can take either label."""
        advice[:experts], point = ABSTAIN, tuple(x.tolist())
        for index in range(experts):
            expert = self._caught_up(index)
            if expert.level:
                args = expert.level, expert.space, expert.shattering, point, weak.THETA_TENTHS
                advice[index] = weak.advise_at(*args)
            if self.whole.tuples and advice[index] != ABSTAIN:
                return

    def enrol(self, expert: int, x: Floats) -> None:
        """Add a point to a window's sample."""
        if expert == len(self._samples):
            self._samples.append([])
        self._samples[expert].append(tuple(x.tolist()))

    def teach(self, experts: int, x: Floats, label: int, news: bool) -> None:
        """Give a label to the first `experts`. It is `news` if the consensus did not force it."""
        point = tuple(x.tolist())
        self._lessons.append((point, int(label), int(experts), bool(news)))
        if news:
            self.consensus = self.consensus.restrict(point, int(label))

    def snapshot(self) -> dict[str, NDArray[np.float64]]:
        width = self.whole.width
        samples = [(index, *x) for index, sample in enumerate(self._samples) for x in sample]
        lessons = [(*facts, *x) for x, *facts in self._lessons]
        return {
            "samples": np.array(samples, float).reshape(-1, 1 + width),
            "lessons": np.array(lessons, float).reshape(-1, 3 + width),
        }

    def restore(self, snapshot: dict[str, NDArray[np.float64]]) -> None:
        for row in snapshot["samples"]:
            self.enrol(int(row[0]), row[1:])
        for row in snapshot["lessons"]:
            self.teach(row[1], row[3:], row[0], row[2])

    def _caught_up(self, index: int) -> _Expert:
        if index == len(self._experts):
            points, tuples = self._samples[index], self.whole.tuples
            shattering = (
                RandomTuples(points, tuples, (self.seed, index)) if tuples else Sample(points)
            )
            birth = bisect_right(self._lessons, index, key=itemgetter(2))
            self._experts.append(_Expert(self.whole, shattering, birth))
        expert = self._experts[index]
        if expert.level:  # At level 0 it abstains for good on whatever the pool would ask.
            lessons = self._lessons[expert.lessons_taken :]
            expert.space = expert.space.restrict_all([lesson[:2] for lesson in lessons])
            expert.lessons_taken += len(lessons)
            expert.level = weak.level(expert.space, expert.shattering, Fraction(0))
        if not expert.level:
            expert.space = self.whole
        return expert
