"""The targets around a model of the user's own, given as a column of its scores."""

from typing import Any

from demur.core.contract import Singles
from demur.core.parts import Arrays, Parts, arrays_of, fill
from demur.encoding.one_column import OneColumn
from demur.ensemble import scored
from demur.gate import format1
from demur.learners.gated import GatedModel
from demur.learners.targets import Rates


class Scored(GatedModel):
    """Answers from one column of scores between two labels, with the promise of `Classifier`.

    Parameters
    ----------
    score
        The column. It may hold probabilities, margins or points: the labels teach where to cut it.
    positive
        The label that high scores stand for. Without it, the labels teach that too.

    The other parameters are those of `Classifier`.
    """

    name = "score"
    max_labels = 2

    def __init__(
        self,
        score: str,
        max_error: float | Rates | None = None,
        *,
        positive: Any = None,
        **shared: Any,
    ) -> None:
        options = {"score": score, "positive": positive}
        super().__init__(options, OneColumn(score), max_error, **shared)

    def _resolve_labels(self) -> None:
        super()._resolve_labels()
        positive = self.options["positive"]
        self._positive = None if positive is None else self.labels.reserve(positive)

    def _grown(self, state: Any, width: int, labels: int) -> scored.State:
        return state or scored.init(self._grown_gate(None, labels), self._positive)

    def _parts(self, state: Any) -> Parts:
        return super()._parts(state) | {"cut@1": arrays_of(state)}

    def _restored(self, blank: Any, parts: Parts) -> Any:
        return fill(super()._restored(blank, parts), parts["cut@1"])

    def _from_format1(self, arrays: Arrays, memos: Singles) -> tuple[Parts, dict[str, Singles]]:
        parts, sections = super()._from_format1(arrays, memos)
        cut = {
            name: array for name, array in format1.without_gate(arrays).items() if name != "forms"
        }
        return parts | {"cut@1": cut}, sections
