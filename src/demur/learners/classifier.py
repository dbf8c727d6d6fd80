"""The default learner."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from demur.core.contract import Floats32
from demur.core.parts import Arrays, Parts, require
from demur.ensemble import classes, classifier, evidence, format1, snapshot
from demur.ensemble.classifier import MOST_HEADS, State
from demur.ensemble.experts import additive, ngrams
from demur.ensemble.inputs import Shape
from demur.features.cells import name_key
from demur.features.embedded import model_option
from demur.features.table_encoder import Features
from demur.features.vocabulary import named_tokens
from demur.learners import reasons
from demur.learners.gated import GatedModel
from demur.learners.snapshots import MemoLayout
from demur.learners.targets import Rates
from demur.policy.format1 import memo_size as format1_gate_size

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
    trees
        Whether boosted trees are among the experts. Without them it is several times faster.
    roles
        Overrides of how columns are read: number, category, text, time, id or ignore.
    embed
        Text columns to read with a sentence model too. It needs the extra `embed`.
    embed_model
        That model's Hugging Face name, or its folder.
    seed
        Fixes the random features, the trees and the audits.
    max_pending
        How many rows may await labels. Beyond it the oldest expire.
    """

    name = "default"
    encoder: Features
    max_labels = 1000
    format1_memo = (2, 0)

    def __init__(
        self,
        max_error: float | Rates | None = None,
        *,
        guard: bool = True,
        trees: bool = True,
        roles: Mapping[str, str] | None = None,
        embed: Iterable[str] | str | None = None,
        embed_model: str | os.PathLike[str] | None = None,
        **shared: Any,
    ) -> None:
        options: dict[str, Any] = {
            "guard": bool(guard),
            "trees": bool(trees),
            "roles": dict(roles) if roles else None,
            "embed": [embed] if isinstance(embed, str) else list(embed or ()) or None,
            "embed_model": model_option(embed_model, bool(embed)),
        }
        clock = {shared["time"]: "time"} if isinstance(shared.get("time"), str) else {}
        roles = clock | (options["roles"] or {})
        encoder = Features(roles, options["embed"], options["embed_model"])
        super().__init__(options, encoder, max_error, **shared)

    def facts(self) -> dict[str, Any]:
        if self.engine.state is None:
            return {}
        return super().facts() | {"influential_features": self._influential()}

    @property
    def evidence_size(self) -> int:
        return evidence.SIZE

    def reasons(self, evidence: Floats32, cells: Mapping[str, Any]) -> list[dict[str, Any]]:
        return reasons.reasons(evidence, cells, self.encoder.terms(cells), self.options["time"])

    def _influential(self) -> list[dict[str, Any]]:
        """The heaviest weights of the linear expert that never forgets, or else of the n-grams."""
        state = self.engine.state
        names = [self.encoder.names[slot] for slot in self._shape.slots("number")]
        known = classes.known(state.classes)
        weights = additive.number_weights(state.panel.additive)
        if many := known > max(state.heads, 2):
            names, weights = [], np.zeros((0, known))
        for column, terms in named_tokens(self.encoder, self._recent_rows()).items():
            tokens = np.array(list(terms), np.uint32)
            if many:
                found = ngrams.token_weights(state.panel.ngrams, tokens, known)
            else:
                found = additive.token_weights(state.panel.additive, tokens)
            names += [f"{column}: {term}" for term in terms.values()]
            # What all of a column's values share tells nothing about any of them.
            weights = np.vstack([weights, found - found.mean(axis=0)])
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

    def build_state(self, state: Any, width: int, labels: int) -> State:
        kinds, options = self.encoder.kinds[:width], self.options
        keys = [name_key(name) for name in self.encoder.names[:width]]
        heads = max(1 if labels <= 2 else min(labels, MOST_HEADS), state.heads if state else 0)
        timed = options["time"] is not None or "time" in kinds
        assumed, trees = int(self.engine.pending.cursor[0]["assume"]), options["trees"]
        self._shape = Shape(kinds, keys, labels, heads, timed, assumed, trees, options["seed"])
        blank = self._blank(self._grown_gate(state and state.gate, labels))
        return snapshot.grown(state, blank) if state else blank

    def _blank(self, gate: Any) -> State:
        return classifier.init(self._shape, gate, self.options["guard"])

    def memo_sections(self, labels: int) -> MemoLayout:
        return super().memo_sections(labels) | classifier.memo_layout(self._shape)

    def state_parts(self, state: State) -> Parts:
        return super().state_parts(state) | snapshot.parts(state)

    def restore_state(self, blank: State, parts: Parts) -> State:
        if (heads := snapshot.heads(parts)) != blank.heads:  # 0.1.0 had one for each of 100 labels.
            require(blank.heads < heads <= self.label_room, "the number of heads")
            self._shape = self._shape._replace(heads=heads)
            blank = self._blank(blank.gate)
        return snapshot.restored(super().restore_state(blank, parts), parts)

    def convert_format1(self, arrays: Arrays, memos: Floats32) -> tuple[Parts, dict[str, Floats32]]:
        parts, sections = super().convert_format1(arrays, memos)
        sections |= format1.memo(arrays, memos[:, format1_gate_size(arrays) :], self.label_room)
        return parts | format1.parts(self.engine.state, arrays), sections
