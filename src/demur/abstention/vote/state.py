"""The state and steps that the votes over halfspaces and boxes share.

Compiled steps score each row and mark the hypotheses that its label refutes. Once half are refuted,
the driver pauses and Python draws new ones. Every example is kept, so a contradiction is found at
the very label that makes it.
"""

from abc import abstractmethod
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from demur.abstention.learner import contradiction
from demur.abstention.vote.sampler import TOLERANCE
from demur.core import contract
from demur.core.contract import (
    NO_LABEL,
    DecisionContext,
    Floats,
    Integers,
    Prediction,
    Reason,
    Records,
    Row,
)
from demur.core.parts import Arrays, fill, require, within
from demur.core.steps import step
from demur.errors import InputError, whole_number

EPSILON = 0.1  # By the bounds, a third of the majority's mistakes. See docs/papers/vote.md.
HYPOTHESES = 256  # At least 128 are left, so a share of 0.1 has a standard error under 0.03.
MAX_WIDTH = 100  # The sampler needs two hypotheses for each dimension.
_FIRST_ROOM = 256
_EARLY = 64  # Examples. Until then each new scale is adopted, since starting again costs little.
_RESCALE = (
    4  # A later scale must differ by this factor. That adds only ln 4 a column to the bounds.
)


class Scratch(NamedTuple):
    """Scratch space for the row last scored."""

    row: Floats
    scores: Floats  # Of the row last scored, by each hypothesis. Above TOLERANCE is positive.


class _Fields(NamedTuple):
    """The arrays of `VoteState`, which cannot itself both define fields and be subclassed."""

    counts: Records
    hypotheses: Floats  # Parameter × hypothesis.
    refuted_by: Integers  # For each hypothesis, an example's number from 1, or 0 while none has.
    scale: Floats  # Each column's centre, and its unit.
    constraints: Integers  # Halfspaces: the examples that the sampler obeys, padded with -1.
    witness: Floats  # Halfspaces: one that fits every example.
    points: Floats
    signs: Floats
    scratch: Scratch


class VoteState(_Fields):
    """A sample of the version space, with all the labelled examples.

    Maintenance replaces `points` and `signs`, and changes the other arrays in place.
    """

    UNSAVED = ("scratch",)

    @classmethod
    @abstractmethod
    def _sizes(cls, width: int) -> tuple[int, int, int]:
        """The lengths of a hypothesis, of `constraints` and of `witness`."""

    @abstractmethod
    def _fits(self) -> bool:
        """Whether some hypothesis fits every example, decided exactly."""

    @abstractmethod
    def _resample(self, scale: Floats, random: Generator) -> None:
        """Replace the hypotheses with a sample under this scale, which may be new."""

    @classmethod
    def blank(
        cls,
        width: int,
        epsilon: float = EPSILON,
        seed: int = 0,
        positive: int = 1,
        negative: int = 0,
    ) -> Self:
        """A state with no examples.

        `positive` and `negative` are label codes. NO_LABEL stands for the next new one.
        """
        check_options(epsilon, seed)
        whole_number("the number of columns", width, 0, MAX_WIDTH)
        parameters, constraints, witness = cls._sizes(width)
        counts = contract.scalars(
            epsilon=float(epsilon),
            seed=seed,
            positive=positive,
            negative=negative,
            rows=0,
            examples=0,
            newest_row=0,  # That of the newest example.
            loaded_at=0,
            unproved=False,  # Whether the newest example might be a contradiction.
            stale=False,  # Whether it is time to resample.
        )
        return cls(
            counts,
            np.zeros((parameters, HYPOTHESES)),
            np.zeros(HYPOTHESES, np.int64),
            np.array([np.zeros(width), np.ones(width)]),
            np.full(constraints, -1),
            np.zeros(witness),
            np.zeros((_FIRST_ROOM, width)),
            np.zeros(_FIRST_ROOM),
            Scratch(np.zeros(width + 1), np.zeros(HYPOTHESES)),
        )

    def examples(self) -> tuple[Floats, Floats]:
        """The labelled points, and their labels as ±1."""
        count = self.counts[0]["examples"]
        return self.points[:count], self.signs[:count]

    def in_use(self) -> Self:
        """This state without its spare room for examples, for saving."""
        points, signs = self.examples()
        return self._replace(points=points, signs=signs)

    def restored(self, arrays: Arrays) -> Self:
        """This blank state, filled with the arrays of one `in_use`."""
        count, options = len(arrays["signs"]), self.counts[["epsilon", "seed"]].copy()
        state = fill(self.with_room(max(2 * count, _FIRST_ROOM)), arrays)
        counts, labels = state.counts[0], state.counts[["positive", "negative"]].item()
        require(
            counts["examples"] == count == len(arrays["points"])
            and state.counts[["epsilon", "seed"]] == options
            and all(NO_LABEL <= code < 2 for code in labels)
            and not needs_maintenance(state)
            and within(state.refuted_by, 0, count + 1)
            and not state.refuted_by.all()
            and within(state.constraints, -1, count)
            and (np.abs(state.examples()[1]) == 1).all()
            and all(np.isfinite(part).all() for part in (state.points, state.scale))
            and (state.scale[1] > 0).all(),
            "the vote's counts",
        )
        counts["loaded_at"] = counts["rows"]
        return state

    def with_room(self, room: int) -> Self:
        """This state with room for so many examples."""
        grown = np.zeros((room, self.points.shape[1])), np.zeros(room)
        points, signs = contract.carry_over(self.examples(), grown)
        return self._replace(points=points, signs=signs)


def check_options(epsilon: Any, seed: Any) -> None:
    """Refuse options that the vote cannot take."""
    if not (isinstance(epsilon, Real) and 0 < float(epsilon) <= 0.5):
        raise InputError(f"epsilon must be above 0 and at most 0.5, not {epsilon!r}")
    whole_number("seed", seed, 0, 2**63 - 1)


@step
def prediction(state: VoteState, least_risk: float) -> Prediction:
    """The vote on the row last scored. A score within the tolerance counts for neither label."""
    counts, scores = state.counts[0], state.scratch.scores
    consistent = for_positive = for_negative = 0
    for k in range(len(scores)):
        is_consistent = state.refuted_by[k] == 0
        consistent += is_consistent
        for_positive += is_consistent & (scores[k] > TOLERANCE)
        for_negative += is_consistent & (scores[k] < -TOLERANCE)
    risk = min(max((consistent - max(for_positive, for_negative)) / consistent, least_risk), 0.5)
    guess = counts["positive"] if for_positive > for_negative else counts["negative"]
    if guess == NO_LABEL:  # The label that wins has no name yet.
        return Prediction(NO_LABEL, np.nan, Reason.WARMING_UP.value, False, np.nan, np.nan)
    reason = Reason.ANSWERED.value if risk <= counts["epsilon"] else Reason.UNCERTAIN.value
    return Prediction(guess, risk, reason, False, risk, np.nan)


def record(state: VoteState, row: Row, context: DecisionContext) -> None:
    """Count a decided row."""
    state.counts[0]["rows"] += 1


@step
def learn(state: VoteState, row: Row, context: DecisionContext, label: int) -> float:
    """Take the row last scored as an example. Gives its sign."""
    counts, scores = state.counts[0], state.scratch.scores
    if counts["positive"] == NO_LABEL:
        counts["positive"] = label
    sign = 1.0 if label == counts["positive"] else -1.0
    if sign < 0:
        counts["negative"] = label
    count = counts["examples"] + 1
    for column in range(len(row.numbers)):
        state.points[count - 1, column] = row.numbers[column]
    state.signs[count - 1] = sign
    counts["examples"], counts["newest_row"] = count, counts["rows"] - context.age
    consistent = 0
    for k in range(len(scores)):
        refuted = (state.refuted_by[k] == 0) & (sign * scores[k] < -TOLERANCE)
        state.refuted_by[k] += count * refuted
        consistent += state.refuted_by[k] == 0
    counts["unproved"] = consistent == 0
    has_doubled = count & (count - 1) == 0
    counts["stale"] = 2 * consistent < len(scores) or has_doubled
    return sign


def needs_maintenance(state: VoteState) -> bool:
    """Whether it must check for a contradiction, resample or grow before the next step."""
    counts = state.counts[0]
    return (counts["unproved"] | counts["stale"]) != 0 or counts["examples"] == len(state.signs)


def maintenance(state: VoteState, jobs: dict[str, Any]) -> VoteState:
    """Check the newest label, then resample and grow as needed.

    A label that contradicts the class is dropped, as if it had never come, and then reported.
    """
    counts = state.counts[0]
    count, resample = int(counts["examples"]), bool(counts["stale"])
    fits = not counts["unproved"] or state._fits()
    if not fits:
        state.refuted_by[state.refuted_by == count] = 0
        counts["examples"] = count - 1
    elif resample:
        scale = _rescaled(state) if count.bit_count() == 1 else state.scale
        state._resample(scale, np.random.default_rng([counts["seed"], count]))
        state.scale[:] = scale
    counts["unproved"] = counts["stale"] = False
    if not fits:
        raise contradiction(int(counts["newest_row"]), int(counts["loaded_at"]))
    return state.with_room(2 * count) if count == len(state.signs) else state


@np.errstate(over="ignore")
def _rescaled(state: VoteState) -> Floats:
    """Each column's median and its median distance from that, among the values that differ.

    Unlike a mean and a deviation, these are not moved by a few wild rows.
    """
    scale = state.scale.copy()
    for column, values in enumerate(state.examples()[0].T):
        scale[0, column] = centre = np.quantile(values, 0.5, method="lower")
        distances = np.abs(values[values != centre] - centre)
        unit = np.quantile(distances, 0.5, method="lower") if len(distances) else abs(centre)
        scale[1, column] = min(unit, np.finfo(float).max) or 1.0
    (centres, units), (old_centres, old_units) = scale, state.scale
    changes = [units / old_units, old_units / units, np.abs(centres - old_centres) / old_units]
    adopt = state.counts[0]["examples"] <= _EARLY or np.max(changes) > _RESCALE
    return scale if adopt else state.scale


def implement(kind: type[VoteState], predict: Any, update: Any) -> None:
    """Register a kind of vote as a compiled learner, with its own `predict` and `update`."""
    contract.implement(
        kind,
        predict=predict,
        record=record,
        update=update,
        needs_maintenance=needs_maintenance,
        maintenance=maintenance,
    )
