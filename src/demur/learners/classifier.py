"""The default learner."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from demur.core.contract import carry_over
from demur.encoding.features import Features
from demur.encoding.vocabulary import named_tokens
from demur.ensemble import classes, classifier
from demur.ensemble.experts import additive
from demur.learners.gated import DEFAULT_ERROR, GatedModel, Rates
from demur.learners.model import MAX_PENDING

_INFLUENTIAL = 10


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
    encoder: Features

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

    def facts(self) -> dict[str, Any]:
        if self.engine.state is None:
            return {}
        return super().facts() | {"influential_features": self._influential()}

    def _influential(self) -> list[dict[str, Any]]:
        """The heaviest weights of the linear expert that never forgets."""
        state, names = self.engine.state, self.encoder.names[: self.engine.width]
        weights = additive.number_weights(state.experts.additive)
        for column, terms in named_tokens(self.encoder, self.encoder.recent).items():
            tokens = np.array(list(terms), np.uint32)
            found = additive.token_weights(state.experts.additive, tokens)
            names += [f"{column}: {term}" for term in terms.values()]
            # What all of a column's values share tells nothing about any of them.
            weights = np.vstack([weights, found - found.mean(axis=0)])
        known = classes.known(state.classes)
        weights = np.hstack([weights[:, :1], -weights[:, :1]]) if known <= 2 else weights
        weights = weights[:, :known]
        heaviest = np.argsort(-weights.max(axis=1, initial=0), kind="stable")[:_INFLUENTIAL]
        return [
            {
                "feature": names[index],
                "points_to": self.labels.names[state.classes.codes[weights[index].argmax()]],
                "weight": round(float(weights[index].max()), 3),
            }
            for index in heaviest
            if weights[index].max(initial=0) > 0
        ]

    def _grown(self, state: Any, width: int, labels: int) -> classifier.State:
        guard, seed = self.options["guard"], self.options["seed"]
        blank = classifier.init(width, labels, self._blank_gate(labels), guard, seed)
        return carry_over(state and classifier.trimmed(state), blank)

    def _parts(self, state: classifier.State) -> Any:
        return super()._parts(classifier.trimmed(state))

    def _memo_layout(self, labels: int) -> dict[str, int]:
        return {"memo": classifier.memo_size(labels, self._ledger_count())}
