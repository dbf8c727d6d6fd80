"""AbstainBoost on a table: the window pool, over a class named by the user."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from demur.abstention.classes import Boxes, Halfspaces, Intervals, Rays, VersionSpace
from demur.abstention.engine import PoolEngine
from demur.abstention.pool import WindowPool, check_options
from demur.core.contract import NO_LABEL, Feedback, Floats32, Prediction, Reason
from demur.core.parts import Arrays, Parts
from demur.errors import InputError, first_few
from demur.features.labels import Labels
from demur.features.numbers import Numbers
from demur.models.model import Model

MAX_COLUMNS = 100  # Beyond this, one exact test of a halfspace can take minutes.
_FORMAT1_NAMES = {
    "clock": "counts",
    "consensus": "space",
    "tallies": "experts",
    "fences": "neighbours",
    "lessons": "examples",
}

_CLASSES: dict[str, Callable[[int], VersionSpace]] = {
    "thresholds": lambda width: Rays(),
    "intervals": lambda width: Intervals(),
    "boxes": Boxes,
    "halfspaces": Halfspaces,
}


class AbstainBoost(Model):
    """For labels that a simple rule fits exactly, in a stream where any row may be injected.

    Every column is a raw number. A row that contradicts the class raises an `InputError`.

    Parameters
    ----------
    hypotheses
        "thresholds" (on one column, with either side positive), "intervals" (on one column),
        "boxes" or "halfspaces".
    positive
        The label inside the interval or box. It makes no difference to which thresholds or
        halfspaces fit, but must still be one of the two labels.
    window
        Rows in a window. Longer ones make fewer mistakes and abstain more. By default the square
        root of `horizon`; with no horizon, windows lengthen as rows arrive.
    horizon
        The rows expected. There may be more.
    feedback
        "all", or "answered" if labels come only for answered rows.
    labels
        Both labels' names. Without them it abstains, with no guess, wherever it would name the
        negative label before having seen it. They are required under "answered".
    seed
        For the random tuples by which boxes and halfspaces are counted.
    update
        "always", or "restricted" for experts who learn only from their own mistakes. For thresholds
        and intervals, that bounds the abstentions against adaptive adversaries too.
    """

    name = "abstain-boost"
    takes_delay = False
    engine_class = PoolEngine

    def __init__(
        self,
        hypotheses: str = "thresholds",
        positive: Any = "1",
        window: int | None = None,
        horizon: int | None = None,
        feedback: str = "all",
        labels: Sequence[Any] | None = None,
        seed: int = 0,
        update: str = "always",
    ) -> None:
        if not isinstance(hypotheses, str) or hypotheses not in _CLASSES:
            raise InputError(f"the class must be one of {', '.join(_CLASSES)}, not {hypotheses!r}")
        if feedback not in ("all", "answered"):
            raise InputError(f"{self.name} takes feedback all or answered, not {feedback!r}")
        check_options(window, horizon, seed, update)
        options = {
            "hypotheses": hypotheses,
            "positive": positive,
            "window": window,
            "horizon": horizon,
            "feedback": feedback,
            "labels": labels,
            "seed": seed,
            "update": update,
        }
        super().__init__(options, Numbers(allow_missing=False))
        self._positive = positive_code(self.labels, positive)
        self._negative_named = len(self.labels.names) == 2
        if feedback == "answered" and not self._negative_named:
            raise InputError(
                "with feedback answered it must say the negative label before seeing it: "
                "name both with --labels, or labels= in Python"
            )

    @classmethod
    def needs_label_names(cls, options: Mapping[str, Any]) -> bool:
        return True

    def facts(self) -> dict[str, Any]:
        pool = self.engine.state
        if not isinstance(pool, WindowPool):
            return {}
        return {"experts": pool.experts, "window": pool.window or pool.experts + 1}

    def convert_format1(self, arrays: Arrays, memos: Floats32) -> tuple[Parts, dict[str, Floats32]]:
        """Its experts keep to their random tuples, so that they decide as they did."""
        renamed = {
            ".".join(_FORMAT1_NAMES.get(word, word) for word in name.split(".")): array
            for name, array in arrays.items()
        }
        if renamed:
            renamed["counts"] = renamed["counts"].view(self.engine.state.state.counts.dtype)
            renamed |= {"mistakes": np.empty((0, 2), np.int64), "falls_back": np.array([False])}
        return super().convert_format1(renamed, memos)

    def build_state(self, state: Any, width: int, labels: int) -> Any:
        if isinstance(state, WindowPool):
            return state
        if not width:
            return _NoColumns(1 - self._positive if self._negative_named else NO_LABEL)
        name = self.options["hypotheses"]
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
            self.options["window"],
            self.options["horizon"],
            censored=self.feedback == Feedback.ANSWERED,
            seed=self.options["seed"],
            update=self.options["update"],
        )
        pool.name_labels(self._positive, self._negative_named)
        return pool


def positive_code(labels: Labels, positive: Any) -> int:
    try:
        return labels.reserve(positive)
    except InputError:
        known = " and ".join(map(repr, labels.names))
        raise InputError(
            f"the positive label {positive!r} is not one of the labels{known and ', '}{known}. "
            "Name it with --positive, or positive= in Python"
        ) from None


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
