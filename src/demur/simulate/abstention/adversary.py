"""The game of section 2: an adversary shows points, and a learner answers or abstains."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from demur.abstention import ABSTAIN
from demur.abstention.classes import VersionSpace
from demur.abstention.engine import PoolEngine
from demur.abstention.shattering import Shattering
from demur.core import pending
from demur.core.contract import Feedback, Reason, Records, numeric_rows
from demur.errors import InputError

Outputs = NDArray[np.int16]


class Rounds(NamedTuple):
    """Consecutive rounds: a row of `points`, a label and a flag for each."""

    points: ArrayLike
    labels: ArrayLike
    injected: ArrayLike


Moves = Generator[Rounds, Outputs, None]


class Adversary(Protocol):
    """What chooses the rounds of a game, and may adapt them to the learner's outputs."""

    @property
    def space(self) -> VersionSpace:
        """A class that fits every label."""

    def moves(self) -> Moves:
        """Yield some rounds, be sent the learner's outputs on them (0, 1 or ABSTAIN), and so on."""


@dataclass(frozen=True)
class Fixed:
    """An adversary who does not watch the learner, and so shows all its rounds at once."""

    space: VersionSpace
    rounds: Rounds
    distribution: Shattering | None = None
    """That of the clean points, for the learner who is told it."""

    def moves(self) -> Moves:
        """Yield all the rounds."""
        yield self.rounds


class Errors(NamedTuple):
    """A learner's two errors in a game."""

    mistakes: int
    """MisErr: wrong answers, on any round."""
    abstentions: int
    """AbsErr: abstentions on clean rounds."""


def play(learner: Any, adversary: Adversary, censored: bool = False) -> Errors:
    """Run a new `WindowPool` or `Learner` against an adversary, and count its errors."""
    return Errors(*errors_by_round(learner, adversary, censored).sum(0).tolist())


def errors_by_round(learner: Any, adversary: Adversary, censored: bool) -> NDArray[np.bool_]:
    """For each round, whether it was a mistake, and whether an abstention on a clean point."""
    engine, moves = engine_for(learner, adversary.space, censored), adversary.moves()
    errors, rounds = [np.empty((0, 2), bool)], next(moves, None)
    with suppress(StopIteration):
        while rounds is not None:
            points = np.asarray(rounds.points, float)
            labels, injected = np.asarray(rounds.labels), np.asarray(rounds.injected, bool)
            fits = (points.shape, injected.shape) == ((labels.size, engine.width), labels.shape)
            if not fits or not ((labels == 0) | (labels == 1)).all():
                raise InputError(f"each round needs {engine.width} number(s), a 0 or 1, and a flag")
            outputs = outputs_of(engine.replay(numeric_rows(points), labels.astype(np.int16), 0))
            errors.append(
                np.column_stack([outputs == 1 - labels, (outputs == ABSTAIN) & ~injected])
            )
            rounds = moves.send(outputs)
    return np.concatenate(errors)


def engine_for(learner: Any, space: VersionSpace, censored: bool) -> PoolEngine:
    """An engine that gives a learner each label at once, or if `censored` only after an answer."""
    feedback = Feedback.ANSWERED if censored else Feedback.ALL
    return PoolEngine(learner, pending.init(1, feedback.value), space.width, 0)


def outputs_of(predictions: Records) -> Outputs:
    """Each prediction as 0, 1 or ABSTAIN."""
    return np.where(predictions["reason"] == Reason.ANSWERED, predictions["guess"], ABSTAIN)
