"""AbstainBoost on a table: the window pool, over a class named by the user."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from demur.abstention.classes import Boxes, Halfspaces, Intervals, Rays, VersionSpace
from demur.abstention.engine import PoolEngine
from demur.abstention.pool import WindowPool, check_options
from demur.core.contract import NO_LABEL, Feedback, Prediction, Reason
from demur.errors import InputError, first_few
from demur.features.numbers import NumericEncoder
from demur.learners.base import Learner
from demur.learners.config import AbstainBoostConfig
from demur.learners.hypotheses import class_named, positive_code

MAX_COLUMNS = 100  # Beyond this, one exact test of a halfspace can take minutes.

_CLASSES: dict[str, Callable[[int], VersionSpace]] = {
    "thresholds": lambda width: Rays(),
    "intervals": lambda width: Intervals(),
    "boxes": Boxes,
    "halfspaces": Halfspaces,
}


class AbstainBoostLearner(Learner):
    """The learner behind `demur.AbstainBoost`: the window pool over one hypothesis class."""

    name = "abstain-boost"
    config_class = AbstainBoostConfig
    config: AbstainBoostConfig
    takes_delay = False
    engine_class = PoolEngine

    def __init__(self, config: AbstainBoostConfig) -> None:
        class_named(config.hypotheses, _CLASSES)  # A wrong name is refused before the first row.
        check_options(config.window, config.horizon, config.seed or 0, config.update)
        super().__init__(config, NumericEncoder(allow_missing=False))
        self._positive = positive_code(self.labels, config.positive)
        self._negative_named = len(self.labels.names) == 2
        if config.feedback == "answered" and not self._negative_named:
            raise InputError(
                "with feedback answered it must say the negative label before seeing it: "
                "name both with --labels, or labels= in Python"
            )

    @classmethod
    def needs_label_names(cls, options: Mapping[str, Any]) -> bool:
        return True

    def facts(self, recent_rows: pa.Table) -> dict[str, Any]:
        pool = self.engine.state
        if not isinstance(pool, WindowPool):
            return {}
        return {"experts": pool.experts, "window": pool.window or pool.experts + 1}

    def build_state(self, state: Any, width: int, labels: int) -> Any:
        if isinstance(state, WindowPool):
            return state
        if not width:
            return _NoColumns(1 - self._positive if self._negative_named else NO_LABEL)
        name = self.config.hypotheses
        space = _CLASSES[name](min(width, MAX_COLUMNS))
        if width != space.width:
            most = "one column" if space.width == 1 else f"at most {MAX_COLUMNS} columns"
            shown = first_few(self.encoder.names)
            raise InputError(
                f"{name} take {most}, and there are {width:,}: {shown}. Drop some with --ignore"
                + (", or choose the class boxes or halfspaces" if space.width == 1 else "")
            )
        pool = WindowPool(
            space,
            self.config.window,
            self.config.horizon,
            censored=self.feedback == Feedback.ANSWERED,
            seed=self.config.seed or 0,
            update=self.config.update,
        )
        pool.name_labels(self._positive, self._negative_named)
        return pool


class _NoColumns:
    """The state before the first row has shown the columns. It can be previewed and saved."""

    def __init__(self, guess: int) -> None:
        self.guess = guess

    def predict(self, *_: Any) -> Prediction:
        return Prediction(self.guess, np.nan, Reason.WARMING_UP.value, False)

    def record(self, *_: Any) -> None:
        raise InputError("there is no column to learn from")

    def snapshot(self) -> dict[str, Any]:
        return {}

    def restore(self, snapshot: dict[str, Any]) -> None:
        pass
