"""Windowed ERM on a table, over a class named or listed by the user."""

import math
from typing import Any

import numpy as np

from demur.drift import classes, erm, ranges
from demur.errors import InputError, first_few
from demur.learners.drift import encoder_for
from demur.models.model import MAX_PENDING, Model

MAX_WINDOW = 10**7  # Rows. Each fit sorts them.
_REFITS_PER_WINDOW = 8  # So the rule is at most an eighth of a window older than its rows.
_NAMED: dict[str, classes.Solvable] = {
    "thresholds": classes.Thresholds(),
    "halfplanes": classes.Halfplanes(),
}


class DriftERM(Model):
    """Algorithm 3 of https://arxiv.org/abs/2606.11149: the best fit to the latest labelled rows.

    It needs no margin, but only small classes can be solved exactly. Rows are used unscaled.

    Parameters
    ----------
    hypotheses
        "thresholds" (on one column, with either side positive), "halfplanes" (on two columns,
        through the origin), or a finite class: a list of hypotheses, each a list of the labels it
        gives the points 0, 1, 2 and so on. The one column is then the point.
    drift_rate
        Δ, the most that the stream's law changes from row to row, in total variation.
    noise
        η, the highest probability that a label is wrong.
    window
        How many rows are fitted. By default Theorem 2.1's, from Δ and η.
    refit_every
        Labelled rows between fits. By default an eighth of the window.
    max_pending
        How many rows may await labels. Beyond it the oldest expire.
    unit_rows
        Refuse a row whose norm is over 1, as the other drift learners then do.
    """

    name = "drift-erm"

    def __init__(
        self,
        hypotheses: Any = "thresholds",
        drift_rate: float = 1e-4,
        noise: float = 0.2,
        window: int | None = None,
        refit_every: int | None = None,
        max_pending: int = MAX_PENDING,
        unit_rows: bool = False,
    ) -> None:
        options: dict[str, Any] = {
            "hypotheses": hypotheses if isinstance(hypotheses, str) else _listed(hypotheses),
            "drift_rate": ranges.drift_rate(drift_rate),
            "noise": ranges.noise(noise),
            "window": ranges.count("window", window),
            "refit_every": ranges.count("refit_every", refit_every),
            "max_pending": max_pending,
            "unit_rows": unit_rows,
        }
        super().__init__(options, encoder_for(unit_rows, allow_missing=False))
        self._space = self._class_of(options["hypotheses"])
        self.window = options["window"] or erm.window_length(
            self._space.vc_dimension, options["drift_rate"], options["noise"]
        )
        if self.window > MAX_WINDOW:
            raise InputError(
                f"the window would be over {MAX_WINDOW:,} rows: shorten it or raise the drift rate"
            )
        self.refit_every = options["refit_every"] or math.ceil(self.window / _REFITS_PER_WINDOW)

    def notes(self) -> list[str]:
        learned = self.engine.state.learned if self.engine.state else 0
        if learned >= self.refit_every:
            return []
        return [
            f"The first fit needs {self.refit_every:,} labelled rows, more than the stream so far "
            f"({learned:,}), so no row was answered. Give a higher drift rate or a shorter window."
        ]

    def facts(self) -> dict[str, Any]:
        return {"window": self.window, "refit_every": self.refit_every}

    def _class_of(self, hypotheses: str | list[list[Any]]) -> classes.Solvable:
        if not isinstance(hypotheses, str):
            codes = [[self.labels.reserve(label) for label in row] for row in hypotheses]
            if len(self.labels.names) < 2:
                raise InputError("a finite class must use two labels, and this one uses one")
            return classes.Finite(2 * np.array(codes) - 1)
        if hypotheses not in _NAMED:
            raise InputError(f"the class must be one of {', '.join(_NAMED)}, not {hypotheses!r}")
        return _NAMED[hypotheses]

    def build_state(self, state: Any, width: int, labels: int) -> erm.WindowedERM:
        if width not in (0, self._space.width):
            shown = first_few(self.encoder.names)
            raise InputError(
                f"this class takes {'one column' if self._space.width == 1 else 'two columns'}, "
                f"not {width:,} ({shown}): drop some with --ignore, or use the drift learner"
            )
        named = isinstance(self._space, classes.Finite)
        return state or erm.WindowedERM(self._space, self.window, self.refit_every, named)


def _listed(hypotheses: Any) -> list[list[Any]]:
    table = np.array(hypotheses, object)
    if table.ndim != 2 or not table.size:
        raise InputError("a finite class is a list of hypotheses, each an equally long list")
    return [[np.asarray(label).tolist() for label in row] for row in table]
