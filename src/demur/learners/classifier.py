"""The default learner."""

from collections.abc import Iterable, Mapping
from typing import Any

from demur.core.contract import carry_over
from demur.learners.gated import DEFAULT_ERROR, GatedModel, Rates
from demur.online import classifier
from demur.shell.model import MAX_PENDING
from demur.table.features import Features


class Classifier(GatedModel):
    """Classifies rows of numbers, categories and text, and abstains to hold an error target.

    Parameters
    ----------
    max_error
        The share of answers that may be wrong. A mapping from labels to rates also limits the error
        among the answers of each; its key None sets the overall target.
    max_miss
        For each label named, the share of its rows that may be answered as something else.
    label_noise
        The rate at which two labels are flipped at random. The targets then aim at the true labels.
    feedback
        Which rows get labels: "all", "reviewed" (abstentions and audits) or "answered".
    audit
        Under "reviewed", the share of answers picked for a person to check. By default 0.05.
    labels
        The names of the labels. Needed only under "answered".
    guard
        Whether to abstain on rows that look injected, and to keep them from teaching the model.
    roles
        Overrides of how columns are read: number, category, text, time, id or ignore.
    seed
        Fixes the random features and the audits.
    max_pending
        How many rows may await labels. Beyond it the oldest expire.
    """

    name = "default"

    def __init__(
        self,
        max_error: float | Rates = DEFAULT_ERROR,
        *,
        max_miss: Rates | None = None,
        label_noise: float = 0.0,
        feedback: str = "all",
        audit: float | None = None,
        labels: Iterable[Any] | None = None,
        guard: bool = True,
        roles: Mapping[str, str] | None = None,
        seed: int = 0,
        max_pending: int = MAX_PENDING,
    ) -> None:
        options = {
            "max_error": max_error,
            "max_miss": max_miss,
            "label_noise": label_noise,
            "feedback": feedback,
            "audit": audit,
            "labels": labels,
            "guard": bool(guard),
            "roles": dict(roles) if roles else None,
            "seed": seed,
            "max_pending": max_pending,
        }
        super().__init__(options, Features(roles))

    def _grown(self, state: Any, width: int, labels: int) -> classifier.State:
        guard, seed = self.options["guard"], self.options["seed"]
        blank = classifier.init(width, labels, self._blank_gate(labels), guard, seed)
        return carry_over(state, blank)

    def _memo_size(self, labels: int) -> int:
        return classifier.memo_size(labels, self._ledger_count())
