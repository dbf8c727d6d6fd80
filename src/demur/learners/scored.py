"""The learner that abstains around a user's own model, given as columns of its scores."""

from collections.abc import Iterable
from typing import Any

from demur.core.parts import Parts, arrays_of, fill
from demur.ensemble import classes, scored, temperature_scaling
from demur.errors import first_few
from demur.features.scores import LabelScoresEncoder, Pattern, ScoreEncoder
from demur.learners.config import ScoredConfig
from demur.learners.selective import SelectiveLearner


class ScoredLearner(SelectiveLearner):
    """The learner behind `demur.Scored`, which calibrates the scores that rows bring."""

    name = "score"
    config_class = ScoredConfig
    max_labels = 1000

    def __init__(self, config: ScoredConfig) -> None:
        if config.scores is None:
            self._pattern, self.max_labels = None, 2  # type: ignore[misc]
            super().__init__(config, ScoreEncoder(str(config.score)))
        else:
            self._pattern = Pattern(config.scores)
            super().__init__(config, LabelScoresEncoder(self._pattern, self.max_labels))

    def register_columns(self, columns: Iterable[str]) -> None:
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
        """The codes of the labels that these columns of scores are named after."""
        labels = map(self._pattern.label, columns) if self._pattern else ()
        return [self.labels.reserve(label) for label in labels if label]

    def resolve_labels(self) -> None:
        super().resolve_labels()
        positive = self.options["positive"]
        self._positive = None if positive is None else self.labels.reserve(positive)

    def build_state(self, state: Any, width: int, labels: int) -> Any:
        if not self._pattern:
            return state or scored.init(self.build_gate(None, labels), self._positive)
        gate = self.build_gate(state and state.gate, labels)
        return temperature_scaling.init(gate, self._codes(self.encoder.names[:width]), state)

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
