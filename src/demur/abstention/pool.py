"""The window pool: AbstainBoost with one weak learner for each window of time.

Our own algorithm, not the paper's. docs/papers/abstention-proofs.md proves what it promises.
"""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from demur.abstention import aggregation, rounds
from demur.abstention.classes import VersionSpace
from demur.abstention.compiled import panel as closed
from demur.abstention.compiled.kinds import kinds_of
from demur.abstention.learner import contradiction
from demur.abstention.panel import Panel
from demur.abstention.rounds import GROWING, NO_WINDOWS, PoolState
from demur.core.contract import DecisionContext, Floats32, Integers, Prediction, Row, carry_over
from demur.core.jit import kernel
from demur.core.parts import Arrays, arrays_of, require, within
from demur.errors import InputError, whole_number

MAX_ROUNDS = 10**9  # So that 32 bits can count an expert's predictions.
_MAX_DELETIONS = 10**6  # So that Aggregate's exact sums fit 64 bits.
_MAX_RESTRICTED_TUPLE = 6  # Testing a tuple of k points costs up to 2^k linear programs.
_GROWING_DELETIONS = 8  # As for a window of 256, which growing windows reach at round 33,000.


class WindowPool:
    """Boosting over one weak learner for each finished window of rounds.

    A weak learner's sample is its window's points. Where the labels so far force a label, the pool
    gives it without asking them.

    Parameters
    ----------
    space
        A hypothesis class.
    window
        Rounds in a window. Longer ones make fewer mistakes and abstain more. By default the square
        root of `horizon`; with no horizon, window i has i rounds.
    horizon
        The rounds expected. It only sets `window`, and may be exceeded.
    censored
        Whether labels come for answered rounds only. It only sets `deletions`.
    deletions
        Boosting's s_max. By default log2 of the window, and 0 if censored.
    seed
        For random tuples.
    update
        "always", or "restricted" for experts who learn only from their own mistakes. With exact
        counts and a finite reduction dimension, that bounds the abstentions against adaptive
        adversaries and under censoring too. `Rays` has that bound under either kind of update.
    """

    def __init__(
        self,
        space: VersionSpace,
        window: int | None = None,
        horizon: int | None = None,
        censored: bool = False,
        deletions: int | None = None,
        seed: int = 0,
        update: str = "always",
    ) -> None:
        check_options(window, horizon, seed, update)
        self.restricted = update == "restricted"
        if self.restricted and space.tuples and space.vc_dimension > _MAX_RESTRICTED_TUPLE:
            raise InputError(
                "restricted updates are too slow for this class past a VC dimension of "
                f"{_MAX_RESTRICTED_TUPLE}, and it has {space.vc_dimension}. Use the vote learner"
            )
        if space.is_empty():
            raise InputError("the class has no hypothesis")
        window = window or (default_window(horizon) if horizon else GROWING)
        if deletions is None:
            usual = (int(window) - 1).bit_length() if window else _GROWING_DELETIONS
            deletions = 0 if censored else usual
        whole_number("deletions", deletions, 0, _MAX_DELETIONS)
        self.space, self.window, self.deletions, self.seed = space, int(window), deletions, seed
        # Boosting's layers depend on L only up to a power of two, so a larger one leaves room.
        experts = max(1, math.ceil(horizon / window) - 1) if horizon else 1
        self._size = experts << 30
        self._kinds = kinds_of(space) if self._counts_fit() else None
        self.state, self._loaded_at = self._blank(0), 0

    @classmethod
    def baseline(cls, space: VersionSpace, always_predict: bool) -> Self:
        """A pool with no experts. Where no label is forced, it says 0 or else abstains."""
        pool = cls(space)
        pool.state.counts[["window", "always_predict"]] = (NO_WINDOWS, always_predict)
        return pool

    def name_labels(self, positive: int, negative_named: bool) -> None:
        """Set the code of label 1. Label 0 is not guessed until it has a name."""
        self.state.counts[["positive", "negative_named"]] = (positive, negative_named)

    @property
    def played(self) -> int:
        """Rounds so far."""
        return int(self.state.counts[0]["rounds"])

    @property
    def experts(self) -> int:
        """The number of finished windows, each of which is an expert."""
        return int(self.state.counts[0]["experts"])

    @property
    def compiled(self) -> bool:
        """Whether the class has closed-form counts, so that rounds run in compiled code."""
        return self._kinds is not None

    def predict(self, row: Row, memo: Floats32) -> Prediction:
        """Answer a row or abstain."""
        self.check(row.numbers[None])
        return (_predict if self.compiled else rounds.predict)(self.state, row, memo)

    def record(self, row: Row, context: DecisionContext) -> None:
        """Count the row just decided, and add it to the current window's sample."""
        (_record if self.compiled else rounds.record)(self.state, row, context)
        self.reserve(0)

    def update(self, row: Row, context: DecisionContext, label: int) -> None:
        """Learn the latest row's label. Raises if it contradicts the class."""
        if context.age:
            raise InputError("the window pool needs each label before the next row")
        (_update if self.compiled else rounds.update)(self.state, row, context, int(label))
        self.raise_contradiction()

    def forget(self, context: DecisionContext) -> None:
        """Go on without the latest row's label."""

    def check(self, points: NDArray[np.float64]) -> None:
        """Refuse points of the wrong shape or range, since the kernels check nothing."""
        if points.shape[1] != self.space.width or not np.isfinite(points).all():
            raise InputError(f"a point of this class is {self.space.width} finite number(s)")
        parts = 1 if self._kinds is None else len(self._kinds)
        if parts > 1 and not np.isin(points[:, 0], range(parts)).all():
            raise InputError(f"a point must start with a factor's number, from 0 to {parts - 1}")

    def reserve(self, more: int) -> None:
        """Make room for this many more rounds, and one after them."""
        if self.played + more > MAX_ROUNDS:
            raise InputError(f"the window pool takes at most {MAX_ROUNDS:,} rounds")
        if _room(self.played + more) > self._room:
            old, new = self.state, self._blank(self.played + more)
            carry_over(old[:2], new[:2])
            panel = carry_over(old.panel, new.panel) if self.compiled else old.panel
            self.state = new._replace(panel=panel)

    def raise_contradiction(self) -> None:
        """Report a label that the class cannot fit. It has been left unlearned."""
        if self.state.counts[0]["contradicted"]:
            self.state.counts["contradicted"] = False
            raise contradiction(self.played, self._loaded_at)

    def snapshot(self) -> Arrays:
        """All that it has learned, as arrays."""
        arrays = self._learned() | {"room": np.array(self._room)}
        return arrays if self.compiled else arrays | self.state.panel.snapshot()

    def restore(self, snapshot: Arrays) -> None:
        """Go on from a snapshot, after checking that its arrays fit together."""
        room = int(snapshot["room"].item())
        # Checked against a saved array first, so that a wrong number cannot exhaust the memory.
        table = snapshot["panel.experts.live" if self.compiled else "votes.fed"]
        columns = room if self.compiled else self._windows(room)
        require(room == _room(room - 1) and table.shape[1:] == (columns,), "the room")
        self.state = self._blank(room - 1)
        for name, blank in self._learned().items():
            require(
                (snapshot[name].shape, snapshot[name].dtype) == (blank.shape, blank.dtype), name
            )
            blank[...] = snapshot[name]
        counts, starts = self.state.counts[0], self._starts(room)
        require(
            counts["window"] == self.window
            and 0 <= self.played < room
            and self.experts == np.searchsorted(starts, self.played, "right") - 1
            and counts["filled"] == self.played - starts[self.experts]
            and within(counts["updating"], 0, self.experts + 1)
            and within(counts["positive"], 0, 2)
            and not counts["contradicted"],
            "the counts of rounds",
        )
        aggregation.check(self.state.votes, self._size)
        sampled = np.diff(np.minimum(starts, self.played), append=self.played)
        if self._kinds is not None:
            closed.check(self.state.panel, self._kinds, starts, sampled)
        else:
            self.state.panel.restore(snapshot, sampled)
        self._loaded_at = self.played

    def _learned(self) -> Arrays:
        """The arrays of the state that are saved, by name."""
        panel: Any = self.state.panel if self.compiled else ()
        arrays = arrays_of(self.state._replace(panel=panel, restricted=()))  # type: ignore[arg-type]
        return {name: array for name, array in arrays.items() if "scratch" not in name}

    def _counts_fit(self) -> bool:
        """Whether ten times any count fits in 64 bits."""
        longest = self.window or math.isqrt(2 * MAX_ROUNDS) + 1
        return 10 * math.comb(longest, min(self.space.vc_dimension, longest // 2)) < 2**63

    def _windows(self, room: int) -> int:
        """At least as many as begin within so many rounds."""
        return -(-room // self.window) if self.window else math.isqrt(2 * max(room, 0)) + 1

    def _starts(self, room: int) -> Integers:
        numbers = np.arange(self._windows(room))
        return numbers * self.window if self.window else numbers.cumsum()

    def _blank(self, played: int) -> PoolState:
        self._room = room = _room(played)
        panel: Any = Panel(self.space, self.seed, self.restricted)
        if self._kinds is not None:
            panel = closed.init(self._kinds, self.space.vc_dimension, self._starts(room), room)
        votes = aggregation.init(self._size, self.deletions, self._windows(room))
        return rounds.init(self.window, votes, panel, self.restricted, self.space.width)


def default_window(horizon: int) -> int:
    """The window for a known horizon: its square root, rounded up."""
    return math.isqrt(horizon - 1) + 1


def check_options(window: int | None, horizon: int | None, seed: int, update: str) -> None:
    """Refuse options that `WindowPool` cannot take."""
    if update not in ("always", "restricted"):
        raise InputError(f"update must be always or restricted, not {update!r}")
    for name, value in ("window", window), ("horizon", horizon):
        if value is not None:
            whole_number(name, value, 1, MAX_ROUNDS)
    whole_number("seed", seed, 0)


def _room(played: int) -> int:
    """The capacity in rounds: a power of two above the number played."""
    return max(256, 1 << played.bit_length())


@kernel
def _predict(pool: PoolState, row: Row, memo: Floats32) -> Prediction:
    return rounds.predict(pool, row, memo)


@kernel
def _record(pool: PoolState, row: Row, context: DecisionContext) -> None:
    rounds.record(pool, row, context)


@kernel
def _update(pool: PoolState, row: Row, context: DecisionContext, label: int) -> None:
    rounds.update(pool, row, context, label)
