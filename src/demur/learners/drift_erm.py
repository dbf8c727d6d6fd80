"""Windowed ERM on a table, over a class named or listed by the user."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from demur.drift import classes, erm, ranges
from demur.errors import InputError, first_few
from demur.learners.base import Learner
from demur.learners.config import DriftERMConfig
from demur.learners.drift import encoder_for
from demur.learners.hypotheses import class_named

MAX_WINDOW = 10**7  # Rows. Each fit sorts them.
_REFITS_PER_WINDOW = 8  # So the rule is at most an eighth of a window older than its rows.
_NAMED: dict[str, classes.Solvable] = {
    "thresholds": classes.Thresholds(),
    "halfplanes": classes.Halfplanes(),
}


class DriftERMLearner(Learner):
    """The learner behind `demur.DriftERM`: empirical risk minimisation over a sliding window."""

    name = "drift-erm"
    config_class = DriftERMConfig

    def __init__(self, config: DriftERMConfig) -> None:
        drift_rate, noise = ranges.drift_rate(config.drift_rate), ranges.noise(config.noise)
        super().__init__(config, encoder_for(config.unit_rows, allow_missing=False))
        self._space = self._class_of(config.hypotheses)
        self.window = config.window or erm.window_length(
            self._space.vc_dimension, drift_rate, noise
        )
        if self.window > MAX_WINDOW:
            raise InputError(
                f"the window would be over {MAX_WINDOW:,} rows: shorten it or raise the drift rate"
            )
        self.refit_every = config.refit_every or math.ceil(self.window / _REFITS_PER_WINDOW)

    def notes(self) -> list[str]:
        learned = self.engine.state.learned if self.engine.state else 0
        if learned >= self.refit_every:
            return []
        return [
            f"The first fit needs {self.refit_every:,} labelled rows, more than the stream so far "
            f"({learned:,}), so no row was answered. Give a higher drift rate or a shorter window."
        ]

    def facts(self, recent_rows: pa.Table) -> dict[str, Any]:
        return {"window": self.window, "refit_every": self.refit_every}

    def _class_of(self, hypotheses: str | list[list[Any]]) -> classes.Solvable:
        if not isinstance(hypotheses, str):
            codes = [[self.labels.reserve(label) for label in row] for row in hypotheses]
            if len(self.labels.names) < 2:
                raise InputError("a finite class must use two labels, and this one uses one")
            return classes.Finite(2 * np.array(codes) - 1)
        return class_named(hypotheses, _NAMED)

    def build_state(self, state: Any, width: int, labels: int) -> erm.WindowedERM:
        if width not in (0, self._space.width):
            shown = first_few(self.encoder.names)
            raise InputError(
                f"this class takes {'one column' if self._space.width == 1 else 'two columns'}, "
                f"not {width:,} ({shown}): drop some with --ignore, or use the drift learner"
            )
        named = isinstance(self._space, classes.Finite)
        return state or erm.WindowedERM(self._space, self.window, self.refit_every, named)
