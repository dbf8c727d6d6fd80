"""The version-space vote on a table."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from demur.abstention.vote import BoxVote, HalfspaceVote, VoteState
from demur.abstention.vote.state import MAX_WIDTH, check_options
from demur.core.contract import NO_LABEL
from demur.core.parts import Parts
from demur.errors import InputError, first_few
from demur.features.numbers import NumericEncoder
from demur.learners.base import Learner
from demur.learners.config import VoteConfig
from demur.learners.hypotheses import class_named, positive_code

_CLASSES: dict[str, type[VoteState]] = {"halfspaces": HalfspaceVote, "boxes": BoxVote}


class VoteLearner(Learner):
    """The learner behind `demur.Vote`: a vote among hypotheses sampled from the version space."""

    name = "vote"
    config_class = VoteConfig
    config: VoteConfig

    def __init__(self, config: VoteConfig) -> None:
        self._state_class = class_named(config.hypotheses, _CLASSES)
        check_options(config.epsilon, config.seed or 0)
        super().__init__(config, NumericEncoder(allow_missing=False))
        positive, named = config.positive, len(self.labels.names)
        if positive is not None:
            code = positive_code(self.labels, positive)
        else:
            code = 0 if named else NO_LABEL
        self._codes = code, 1 - code if len(self.labels.names) == 2 else NO_LABEL

    @classmethod
    def needs_label_names(cls, options: Mapping[str, Any]) -> bool:
        """True for boxes, so that a wrong `positive` is refused before the first row."""
        return options.get("hypotheses") == "boxes"

    def facts(self, recent_rows: pa.Table) -> dict[str, Any]:
        state = self.engine.state
        return {} if state is None else {"examples": len(state.examples()[1])}

    def skip_to(self, rows: int) -> None:
        super().skip_to(rows)
        if self.engine.state is not None:
            self.engine.state.counts["rows"] = self.rows

    def build_state(self, state: Any, width: int, labels: int) -> VoteState:
        # The first row fixes the columns, so a state of another width has learned nothing.
        if state is not None and state.points.shape[1] == width:
            return state
        if width > MAX_WIDTH:
            raise InputError(
                f"the vote takes at most {MAX_WIDTH} columns, and there are {width:,}: "
                f"{first_few(self.encoder.names)}. Drop some with --ignore"
            )
        epsilon, seed = self.config.epsilon, self.config.seed or 0
        state = self._state_class.blank(width, epsilon, seed, *self._codes)
        state.counts["rows"] = self.rows
        return state

    def state_parts(self, state: VoteState) -> Parts:
        return super().state_parts(state.in_use())

    def restore_state(self, blank: VoteState, parts: Parts) -> VoteState:
        return blank.restored(parts["state@1"])
