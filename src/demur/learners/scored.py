"""The targets around a model of the user's own, given as a column of its scores."""

from collections.abc import Iterable
from typing import Any

from demur.encoding.one_column import OneColumn
from demur.ensemble import scored
from demur.gate import answering
from demur.learners.gated import DEFAULT_ERROR, GatedModel, Rates
from demur.learners.model import MAX_PENDING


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
        max_error: float | Rates = DEFAULT_ERROR,
        *,
        positive: Any = None,
        max_miss: Rates | None = None,
        label_noise: float = 0.0,
        feedback: str = "all",
        audit: float | None = None,
        labels: Iterable[Any] | None = None,
        seed: int = 0,
        max_pending: int = MAX_PENDING,
    ) -> None:
        options = {
            "score": score,
            "max_error": max_error,
            "positive": positive,
            "max_miss": max_miss,
            "label_noise": label_noise,
            "feedback": feedback,
            "audit": audit,
            "labels": labels,
            "seed": seed,
            "max_pending": max_pending,
        }
        super().__init__(options, OneColumn(score))
        self._positive = None if positive is None else self.labels.reserve(positive)

    def _grown(self, state: Any, width: int, labels: int) -> scored.State:
        return state or scored.init(self._blank_gate(labels), self._positive)

    def _memo_layout(self, labels: int) -> dict[str, int]:
        return {"memo": answering.memo_size(self._ledger_count())}
