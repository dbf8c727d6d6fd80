"""The default learner."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from demur.core.contract import Singles, carry_over
from demur.core.parts import Arrays, Parts, arrays_of, fill
from demur.encoding.features import Features
from demur.encoding.vocabulary import named_tokens
from demur.ensemble import classes, classifier
from demur.ensemble.experts import additive
from demur.gate import format1
from demur.learners.gated import GatedModel
from demur.learners.targets import Rates
from demur.store.snapshots import MemoLayout

_INFLUENTIAL = 10


class Classifier(GatedModel):
    """Classifies rows of numbers, categories and text, and abstains to hold an error target.

    Parameters
    ----------
    max_error
        The share of answers that may be wrong, by default 0.05. A mapping from labels to rates also
        limits the error among the answers of each; its key None sets the overall target.
    max_miss
        The share of each label's rows that may be answered as something else: one rate, a mapping
        from labels to rates (its key None stands for all others), or None for no limit. "auto" is
        0.25 with up to ten labels, except under `label_noise` and feedback "answered".
    review_budget
        A hard cap on abstentions and audits, such as "150/day" or "2%", spent on the rows of the
        highest `priority`. It replaces the default targets, and overrules any that are given.
    cost
        For each label named, the cost of answering one of its rows as something else. Others cost
        1. The guess is then the label of the least expected loss.
    weight
        The column that scales the cost of a mistake on each row, such as its amount.
    time, time_format
        The column of the rows' times, and how to read it where that is in doubt.
    assume, after
        The label of a row that still has none after a duration, such as "30d".
    review_delay
        In `replay`, reviewed rows get their label after this duration or count of rows.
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
    format1_memo = (2, 0)

    def __init__(
        self,
        max_error: float | Rates | None = None,
        *,
        guard: bool = True,
        roles: Mapping[str, str] | None = None,
        **shared: Any,
    ) -> None:
        options = {"guard": bool(guard), "roles": dict(roles) if roles else None}
        super().__init__(options, Features(roles), max_error, **shared)

    def facts(self) -> dict[str, Any]:
        if self.engine.state is None:
            return {}
        return super().facts() | {"influential_features": self._influential()}

    def _influential(self) -> list[dict[str, Any]]:
        """The heaviest weights of the linear expert that never forgets."""
        state, names = self.engine.state, self.encoder.names[: self.engine.width]
        weights = additive.number_weights(state.experts.additive)
        for column, terms in named_tokens(self.encoder, self._recent_rows()).items():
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
        exit_gate = self._grown_gate(state and state.gate, labels)
        blank = classifier.init(width, labels, exit_gate, guard, seed)
        return carry_over(state and _learned(state), blank)

    def _memo_layout(self, labels: int) -> MemoLayout:
        return super()._memo_layout(labels) | {"experts": classifier.memo_size(labels)}

    def _parts(self, state: Any) -> Parts:
        return super()._parts(state) | {"ensemble@1": arrays_of(classifier.trimmed(state))}

    def _restored(self, blank: Any, parts: Parts) -> Any:
        return fill(super()._restored(blank, parts), parts["ensemble@1"])

    def _from_format1(self, arrays: Arrays, memos: Singles) -> tuple[Parts, dict[str, Singles]]:
        parts, sections = super()._from_format1(arrays, memos)
        own = memos[
            :, format1.memo_size(arrays) :
        ]  # The kind, the classes known, 8 inputs, scores.
        sections["experts"] = np.hstack([own[:, 1:2], own[:, 10:]])
        return parts | {"ensemble@1": format1.without_gate(arrays)}, sections


def _learned(state: Any) -> Any:
    return classifier.trimmed(state._replace(gate=None))
