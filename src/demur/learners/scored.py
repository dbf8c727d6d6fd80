"""The targets around a model of the user's own, given as columns of its scores."""

from collections.abc import Iterable
from typing import Any

from demur.core.contract import Floats32
from demur.core.parts import Arrays, Parts, arrays_of, fill
from demur.ensemble import classes, scored, temperature_scaling
from demur.errors import InputError, first_few
from demur.features.scores import ColumnPerLabel, OneColumn, Pattern
from demur.learners.gated import GatedModel
from demur.learners.targets import Rates
from demur.policy import format1


class Scored(GatedModel):
    """Answers from your own model's scores, with the promise of `Classifier`.

    Parameters
    ----------
    score
        One column, between two labels. It may hold probabilities, margins or points: the labels
        teach where to cut it.
    scores
        In its place, a pattern such as "p_*" for one column a label. The star stands for the label.
        They may hold probabilities, votes or logits. The guess is the label of the highest.
    positive
        The label that a high `score` stands for. Without it, the labels teach that too.

    The other parameters are those of `Classifier`.
    """

    name = "score"
    max_labels = 1000

    def __init__(
        self,
        score: str | None = None,
        max_error: float | Rates | None = None,
        *,
        scores: str | None = None,
        positive: Any = None,
        **shared: Any,
    ) -> None:
        if (score is None) == (scores is None):
            raise InputError("the score learner needs --score or else --scores (score=, scores=)")
        if scores is not None and positive is not None:
            raise InputError("positive applies only to a single column of scores")
        self._pattern = None if scores is None else Pattern(scores)
        self.max_labels = 2 if scores is None else Scored.max_labels  # type: ignore[misc]
        options = {"score": score, "scores": scores, "positive": positive}
        encoder = (
            ColumnPerLabel(self._pattern, self.max_labels)
            if self._pattern
            else OneColumn(str(score))
        )
        super().__init__(options, encoder, max_error, **shared)

    def hear_of(self, columns: Iterable[str]) -> None:
        self._codes(columns)

    def make_room(self, width: int) -> None:
        if width != self.engine.width:
            self._codes(self.encoder.names[:width])
        super().make_room(width)

    def notes(self) -> list[str]:
        named = set(self._codes(self.encoder.names)) | self.labels.unseen
        lacking = [repr(name) for code, name in enumerate(self.labels.names) if code not in named]
        if not (self._pattern and lacking):
            return super().notes()
        return [*super().notes(), f"No column has scores for {first_few(lacking)}."]

    def _codes(self, columns: Iterable[str]) -> list[int]:
        """Of the labels that these columns are named after."""
        labels = map(self._pattern.label, columns) if self._pattern else ()
        return [self.labels.reserve(label) for label in labels if label]

    def resolve_labels(self) -> None:
        super().resolve_labels()
        positive = self.options["positive"]
        self._positive = None if positive is None else self.labels.reserve(positive)

    def build_state(self, state: Any, width: int, labels: int) -> Any:
        if not self._pattern:
            return state or scored.init(self._grown_gate(None, labels), self._positive)
        exit_gate = self._grown_gate(state and state.gate, labels)
        return temperature_scaling.init(exit_gate, self._codes(self.encoder.names[:width]), state)

    @property
    def _part(self) -> str:
        return "scores@1" if self._pattern else "cut@1"

    def state_parts(self, state: Any) -> Parts:
        return super().state_parts(state) | {self._part: arrays_of(state)}

    def restore_state(self, blank: Any, parts: Parts) -> Any:
        state = fill(super().restore_state(blank, parts), parts[self._part])
        if isinstance(state, scored.State):
            classes.check(state.classes)
        return state

    def convert_format1(self, arrays: Arrays, memos: Floats32) -> tuple[Parts, dict[str, Floats32]]:
        parts, sections = super().convert_format1(arrays, memos)
        cut = {
            name: array for name, array in format1.without_gate(arrays).items() if name != "forms"
        }
        return parts | {"cut@1": cut}, sections
