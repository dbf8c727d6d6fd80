"""The base class of the learners that abstain to hold targets."""

from collections.abc import Mapping
from typing import Any, ClassVar

import pyarrow as pa

from demur.core.contract import NO_LABEL, Feedback, Prediction
from demur.core.parts import Parts
from demur.errors import InputError
from demur.features.encoder import Encoder
from demur.features.labels import label_key
from demur.learners import targets
from demur.learners.base import Learner
from demur.learners.config import DEFAULT_ERROR, SelectiveConfig
from demur.learners.options import blocking_codes
from demur.learners.snapshots import MemoLayout
from demur.learners.targets import Targets, observed_rate
from demur.policy import accounting, budget, gate, ledger, setup
from demur.policy.gate import Gate
from demur.policy.ledger import ERROR, LABEL_ERROR, MISS, Target


class SelectiveLearner(Learner):
    """A selective classifier: a policy, which its state has as `gate`, decides when it answers."""

    config: SelectiveConfig
    max_labels = 100
    closes_labels: ClassVar[bool] = True
    """Whether the option `labels` is a closed list."""

    def __init__(self, config: SelectiveConfig, encoder: Encoder) -> None:
        super().__init__(config, encoder)
        self._cap = targets.review_cap(config.review_budget)
        self.clock.by_wall = bool(self._cap and self._cap.period)
        if self.feedback == Feedback.ANSWERED and len({*map(label_key, config.labels or ())}) < 2:
            raise InputError(
                "feedback 'answered' needs the names of the labels, "
                "since the model must answer before it has seen one"
            )
        listed = {*map(label_key, config.labels or ())}
        self.removed_labels = [x for x in config.removed_labels or () if label_key(x) not in listed]
        """The labels that are no longer on the list, nor merged into one that is."""
        if len(listed) > 1 and self.closes_labels:
            self.labels.close(self.removed_labels)
        self.resolve_labels()

    @property
    def targets(self) -> Targets:
        """The targets in force. A limit on every label's misses is listed for each label seen."""
        named, options = self._named_targets, self._gate_options
        seen = [code for code in range(len(self.labels.names)) if code not in self.labels.unseen]
        state = self.engine.state
        early = len(seen) if state is None else state.gate.counts[0]["early_labels"]
        if not options.miss or early > options.most_labels:
            return named
        return named._replace(miss=dict.fromkeys(seen, options.miss) | named.miss)

    def facts(self, recent_rows: pa.Table) -> dict[str, Any]:
        return self._policy_facts()

    def _policy_facts(self) -> dict[str, Any]:
        """The ledgers, and the counts of answers that no label has checked."""
        if self.engine.state is None:
            return {}
        own: Gate = self.engine.state.gate
        counts = own.counts[0]
        unchecked = int(counts["unchecked"])
        stated = (counts["unchecked_risk"] + self._hidden_mistakes()) / max(unchecked, 1)
        expected = min(stated + own.controllers[0]["bias"], 1.0)
        return {
            "ledgers": [self._ledger_summary(each) for each in self._ledgers_in_force(own)],
            "unchecked": {
                "answers": unchecked,
                "awaiting_labels": int(counts["awaited"]),
                "expected_error": round(float(expected), 6) if unchecked else None,
            },
            "unasked": {
                "labels": int(counts["unasked"]),
                "mistakes": int(counts["unasked_mistakes"]),
            },
            "staleness": int(gate.staleness(own)),
        }

    def accounts(self) -> dict[str, Any]:
        if self.engine.state is None:
            return {}
        own: Gate = self.engine.state.gate
        # The ledger of the overall error is kept even where no target limits it.
        overall, audit = self._ledger_summary(own.ledgers[0]), float(own.regimes[0]["audit"])
        hidden = {"hidden_mistakes": round(self._hidden_mistakes(), 2)}
        return self._policy_facts() | {"overall": overall, "audit": audit} | hidden

    def _hidden_mistakes(self) -> float:
        """The wrong answers, beyond the stated risks, that overdue labels are taken to hide."""
        own: Gate = self.engine.state.gate
        return float(accounting.hidden_mistakes(own)[0])

    def _ledgers_in_force(self, own: Gate) -> list[ledger.Ledger]:
        return [
            each
            for each in own.ledgers[: gate.in_force(own)]
            if each["named"] or (each["label"] != NO_LABEL and own.seen[each["label"]])
        ]

    def _ledger_summary(self, each: ledger.Ledger) -> dict[str, Any]:
        return {
            "limits": "misses" if each["kind"] == MISS else "error",
            "label": None if each["kind"] == ERROR else self.labels.names[each["label"]],
            "rate": float(each["rate"]),
            "since_row": int(each["since"]),
            "cases": round(each["cases"]),
            "mistakes": round(each["mistakes"]),
            "balance": round(float(ledger.balance(each)), 2),
            "awaiting_labels": round(each["pending"] * self.engine.state.gate.regimes[0]["audit"]),
        }

    def resolve_labels(self) -> None:
        super().resolve_labels()
        options, noise = self.options, float(self.options["label_noise"])
        error, errors, misses, every, most_labels = targets.limits(options)
        by_label, miss = self._by_code(errors), self._by_code(misses)
        self._named_targets = Targets(error, by_label, miss, noise)

        overall = observed_rate(error or DEFAULT_ERROR, noise)
        held = [Target(ERROR, NO_LABEL, overall, named=error is not None)]
        held += [Target(LABEL_ERROR, code, observed_rate(r, noise)) for code, r in by_label.items()]
        held += [Target(MISS, code, rate) for code, rate in miss.items()]
        assumed = NO_LABEL if options["assume"] is None else self.labels.reserve(options["assume"])
        blocked = self.engine.pending.cursor["blocking"][0] = blocking_codes(options, self.labels)
        if assumed != NO_LABEL and blocked[assumed]:
            raise InputError(
                "the assumed label cannot be blocking: silence would then label no row"
            )
        self._gate_options = setup.Options(
            held,
            every,
            most_labels,
            self.feedback,
            options["audit"] if self.feedback == Feedback.REVIEWED else 1.0,
            self._cap,
            self._by_code(targets.by_label(options["cost"])),
            assumed,
            noise,
            options["seed"] or 0,
            options["audit_seed"],
            blocking=blocked,
            blocking_audit=options["audit"],
            removed=[self.labels.reserve(label) for label in self.removed_labels],
        )

    def _by_code(self, numbers: Mapping[Any, float]) -> dict[int, float]:
        return {self.labels.reserve(label): number for label, number in numbers.items()}

    def build_gate(self, old: Gate | None, labels: int) -> Gate:
        """A policy with room for this many labels, which knows all that `old` does."""
        blank = setup.init(self._gate_options._replace(zone=self.clock.zone.rules), labels)
        return blank if old is None else setup.restored(blank, setup.arrays(old))

    def memo_sections(self, labels: int) -> MemoLayout:
        return {"gate": gate.MEMO_SIZE}

    def state_parts(self, state: Any) -> Parts:
        return {setup.PART: setup.arrays(state.gate)}

    def restore_state(self, blank: Any, parts: Parts) -> Any:
        return blank._replace(gate=setup.restored(blank.gate, setup.saved_in(parts)))

    def spend_review(self) -> None:
        budget.spend(self.engine.state.gate.budget[0])

    def amend(self, row_number: int, prediction: Prediction, old: int, new: int) -> None:
        gate.amend(self.engine.state.gate, row_number, prediction, old, new)
