"""The default learner."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import pyarrow as pa

from demur.core.contract import Floats32
from demur.core.parts import Parts, require
from demur.ensemble import classes, classifier, evidence, snapshot, sparse_softmax
from demur.ensemble.classifier import MOST_HEADS, State
from demur.ensemble.experts import additive
from demur.ensemble.inputs import Shape
from demur.errors import first_few
from demur.features.cells import name_key
from demur.features.table_encoder import TableEncoder
from demur.features.vocabulary import named_tokens
from demur.features.zones import Zone
from demur.learners import label_names, reasons
from demur.learners.config import ClassifierConfig
from demur.learners.selective import SelectiveLearner
from demur.learners.snapshots import MemoLayout

_INFLUENTIAL = 10


class ClassifierLearner(SelectiveLearner):
    """The stacked ensemble of experts behind `demur.Classifier`."""

    name = "default"
    config_class = ClassifierConfig
    encoder: TableEncoder
    max_labels = 1000
    evidence_size = evidence.SIZE

    def __init__(self, config: ClassifierConfig) -> None:
        clock = {config.time: "time"} if isinstance(config.time, str) else {}
        roles = clock | dict(config.roles or {})
        super().__init__(
            config, TableEncoder(roles, config.embed, cast(str | None, config.embed_model))
        )
        # Where silence labels most rows, a name would count as one of the few other labels.
        learns_names = config.embed and config.assume is None
        self._unlearned_names = label_names.texts(self.options) if learns_names else {}

    def before_deciding(self) -> None:
        """Learn the names of the labels that no row has taught, once rows have embeddings."""
        if self._unlearned_names and "embedding" in self._shape.kinds:
            state, names, self._unlearned_names = self.engine.state, self._unlearned_names, {}
            known = state.classes.codes[: classes.known(state.classes)].tolist()
            texts = {self.labels.reserve(label): text for label, text in names.items()}
            encode, width = self.encoder.encode_text, self.engine.width
            if rows := {code: encode(x, width) for code, x in texts.items() if code not in known}:
                blank = classifier.init(self._shape, self.build_gate(None, self.label_room), False)
                label_names.teach(self.engine, blank, rows)

    def facts(self, recent_rows: pa.Table) -> dict[str, Any]:
        if self.engine.state is None:
            return {}
        return super().facts(recent_rows) | {"influential_features": self._influential(recent_rows)}

    def reasons(
        self, evidence: Floats32, cells: Mapping[str, Any], labels: Sequence[Any]
    ) -> list[dict[str, Any]]:
        return reasons.reasons(
            evidence,
            cells,
            self.encoder.terms(cells),
            labels,
            self.options["time"],
            self.clock,
        )

    def notes(self) -> list[str]:
        notes = self.encoder.notes()
        if self.engine.state is not None:
            counts = self.engine.state.missing_columns.columns["missed"]
            missed = {name: counts[slots[0]] for name, slots in self._columns.items()}
            if listed := [f"{name!r} ({count:,})" for name, count in missed.items() if count]:
                notes.append(
                    "Rows got no confident answer because they lacked a column that nearly every "
                    f"labelled row has: {first_few(listed, 5)}. If one is gone for good, drop it "
                    "with demur set --drop-column."
                )
        return notes

    def use_feature_zone(self, zone: Zone) -> None:
        self.encoder.use_zone(zone)

    def _influential(self, recent_rows: pa.Table) -> list[dict[str, Any]]:
        """The heaviest weights of the linear expert that never forgets, or else of the n-grams."""
        state = self.engine.state
        names = [self.encoder.names[slot] for slot in self._shape.slots("number")]
        known = classes.known(state.classes)
        weights = additive.number_weights(state.panel.additive)
        if many := known > max(state.heads, 2):
            names, weights = [], np.zeros((0, known))
        for column, terms in named_tokens(self.encoder, recent_rows).items():
            tokens = np.array(list(terms), np.uint32)
            if many:
                found = sparse_softmax.token_weights(state.panel.ngrams, tokens, known)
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
        seed, zone = options["seed"] or 0, self.clock.zone.rules
        self._columns = {  # The clock has rules of its own for a row without a time.
            name: slots
            for name, slots in self.encoder.feature_slots(width).items()
            if options["time"] is None or name_key(name) != name_key(options["time"])
        }
        columns = list(self._columns.values())
        self._shape = Shape(kinds, keys, labels, heads, timed, assumed, trees, seed, zone, columns)
        blank = self._blank(self.build_gate(state and state.gate, labels))
        return snapshot.grown(state, blank) if state else blank

    def _blank(self, gate: Any) -> State:
        return classifier.init(self._shape, gate, self.options["guard"])

    def memo_sections(self, labels: int) -> MemoLayout:
        return super().memo_sections(labels) | classifier.memo_layout(self._shape)

    def state_parts(self, state: State) -> Parts:
        return super().state_parts(state) | snapshot.parts(state)

    def restore_state(self, blank: State, parts: Parts) -> State:
        heads, labels = snapshot.heads(parts), len(parts["classes@1"]["codes"])
        require(0 < heads <= labels <= self.label_room, "the number of heads")
        if heads > blank.heads:  # 0.1.0 had one for each of 100 labels.
            self._shape = self._shape._replace(heads=heads)
            blank = self._blank(blank.gate)
        blank = super().restore_state(blank, parts)
        if labels == self.label_room:
            return snapshot.restored(blank, parts)
        # The options have changed, and name a label that the saved arrays have no room for.
        shape = self._shape._replace(heads=heads, labels=labels)
        smaller = classifier.init(shape, blank.gate, self.options["guard"])
        return snapshot.grown(snapshot.restored(smaller, parts), blank)
