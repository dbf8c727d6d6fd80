"""The window pool: AbstainBoost with one weak learner for each window of time.

Our own algorithm, not the paper's. docs/abstention-guarantees.md proves what it promises.
"""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from demur.abstention import rounds, votes
from demur.abstention.classes import VersionSpace
from demur.abstention.compiled import panel as closed
from demur.abstention.compiled.shape import kinds_of
from demur.abstention.learner import contradiction
from demur.abstention.panel import Panel
from demur.abstention.rounds import GROWING, NO_WINDOWS, Pool
from demur.core.contract import Row, Singles, Ticket, Verdict, carry_over
from demur.core.jit import kernel
from demur.errors import InputError, whole_number

MAX_ROUNDS = 10**9
_MAX_DELETIONS = 10**6
_GROWING_DELETIONS = 8  # As for a window of 256, which growing windows reach at round 33,000.


class WindowPool:
    """Answers what the labels so far force, and asks Boosting about the rest.

    Each finished window becomes a weak learner, with the window's points as its sample.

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
    """

    def __init__(
        self,
        space: VersionSpace,
        window: int | None = None,
        horizon: int | None = None,
        censored: bool = False,
        deletions: int | None = None,
        seed: int = 0,
    ) -> None:
        check_options(window, horizon, seed)
        if space.is_empty():
            raise InputError("the class has no hypothesis")
        window = window or (default_window(horizon) if horizon else GROWING)
        if deletions is None:
            usual = (int(window) - 1).bit_length() if window else _GROWING_DELETIONS
            deletions = 0 if censored else usual
        whole_number("deletions", deletions, 0, _MAX_DELETIONS)
        self.space, self.window, self.deletions, self.seed = space, int(window), deletions, seed
        # Boosting's layers depend on L only up to a power of two, so a larger one leaves room.
        self._size = (max(1, -(-horizon // window) - 1) if horizon else 1) << 30
        self._kinds = kinds_of(space) if self._counts_fit() else None
        self.state, self._loaded_at = self._blank(0), 0

    @classmethod
    def baseline(cls, space: VersionSpace, always_predict: bool) -> Self:
        """A pool with no experts. Where no label is forced, it says 0 or else abstains."""
        pool = cls(space)
        pool.state.clock[["window", "insists"]] = (NO_WINDOWS, always_predict)
        return pool

    def name_labels(self, positive: int, negative_named: bool) -> None:
        """Set the code of label 1. Unless label 0 has a name, it goes unsaid until it is seen."""
        self.state.clock[["positive", "negative_named"]] = (positive, negative_named)

    @property
    def played(self) -> int:
        """Rounds so far."""
        return int(self.state.clock[0]["rounds"])

    @property
    def experts(self) -> int:
        return int(self.state.clock[0]["experts"])

    @property
    def compiled(self) -> bool:
        return self._kinds is not None

    def predict(self, row: Row, memo: Singles) -> Verdict:
        self.check(row.numbers[None])
        return (_predict if self.compiled else rounds.predict)(self.state, row, memo)

    def record(self, row: Row, ticket: Ticket) -> None:
        (_record if self.compiled else rounds.record)(self.state, row, ticket)
        self.reserve(0)

    def update(self, row: Row, ticket: Ticket, label: int) -> None:
        if ticket.age:
            raise InputError("the window pool needs each label before the next row")
        (_update if self.compiled else rounds.update)(self.state, row, ticket, int(label))
        self.raise_contradiction()

    def forget(self, ticket: Ticket) -> None:
        pass

    def check(self, points: NDArray[np.float64]) -> None:
        """Refuse points that the kernels, which check nothing, could not take."""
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
        if self.state.clock[0]["contradicted"]:
            self.state.clock["contradicted"] = False
            raise contradiction(self.played, self._loaded_at)

    def snapshot(self) -> dict[str, NDArray[Any]]:
        arrays = dict(_learned(self.state), room=np.array(self._room))
        return arrays if self.compiled else arrays | self.state.panel.snapshot()

    def restore(self, snapshot: dict[str, NDArray[Any]]) -> None:
        self.state = self._blank(int(snapshot["room"]) - 1)
        for name, blank in _learned(self.state):
            if (snapshot[name].shape, snapshot[name].dtype) != (blank.shape, blank.dtype):
                raise ValueError(f"a mismatch in {name}")
            blank[...] = snapshot[name]
        if not self.compiled:
            self.state.panel.restore(snapshot)
        self._loaded_at = self.played

    def _counts_fit(self) -> bool:
        """Whether ten times any count fits in 64 bits."""
        longest = self.window or math.isqrt(2 * MAX_ROUNDS) + 1
        return 10 * math.comb(longest, min(self.space.vc_dimension, longest // 2)) < 2**63

    def _blank(self, played: int) -> Pool:
        self._room = room = _room(played)
        if self.window:
            starts = np.arange(0, room, self.window)
        else:
            starts = np.arange(math.isqrt(2 * room) + 1).cumsum()
        panel: Any = Panel(self.space, self.seed)
        if self._kinds is not None:
            panel = closed.init(self._kinds, self.space.vc_dimension, starts, room)
        ballots = votes.init(self._size, self.deletions, len(starts))
        return rounds.init(self.window, ballots, panel, self.space.width)


def default_window(horizon: int) -> int:
    return math.isqrt(horizon - 1) + 1


def check_options(window: int | None, horizon: int | None, seed: int) -> None:
    for name, value in ("window", window), ("horizon", horizon):
        if value is not None:
            whole_number(name, value, 1, MAX_ROUNDS)
    whole_number("seed", seed, 0)


def _room(played: int) -> int:
    return max(256, 1 << played.bit_length())


def _learned(state: Any, prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    """The arrays of a nested state, scratch space apart."""
    for name, part in zip(state._fields, state, strict=True):
        if isinstance(part, np.ndarray):
            yield prefix + name, part
        elif isinstance(part, tuple) and name != "scratch":
            yield from _learned(part, f"{prefix}{name}.")


@kernel
def _predict(pool: Pool, row: Row, memo: Singles) -> Verdict:
    return rounds.predict(pool, row, memo)


@kernel
def _record(pool: Pool, row: Row, ticket: Ticket) -> None:
    rounds.record(pool, row, ticket)


@kernel
def _update(pool: Pool, row: Row, ticket: Ticket, label: int) -> None:
    rounds.update(pool, row, ticket, label)
