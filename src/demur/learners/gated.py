"""The base of the learners that hold targets."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from numbers import Real
from typing import Any, NamedTuple

from demur.core.contract import Feedback
from demur.encoding.encoder import Encoder
from demur.encoding.labels import label_key
from demur.errors import InputError, whole_number
from demur.gate import gate, ledger
from demur.learners.model import Model

Rates = Mapping[Any, float] | Iterable[Sequence[Any]]

DEFAULT_ERROR = 0.05
DEFAULT_AUDIT = 0.05


class Targets(NamedTuple):
    """Limits on error rates. The keys are label codes."""

    error: float
    error_by_label: dict[int, float]
    miss: dict[int, float]
    label_noise: float


class GatedModel(Model):
    """A model whose answers pass the ledgers. Its state has them as `gate`."""

    max_labels = 100

    def __init__(self, options: dict[str, Any], encoder: Encoder) -> None:
        if not isinstance(options["max_error"], Real | str):
            options["max_error"] = _pairs("max_error", options["max_error"])
        if options["max_miss"] is not None:
            options["max_miss"] = _pairs("max_miss", options["max_miss"])
        super().__init__(options, encoder)
        self.targets = self._checked_targets()
        self._check_feedback()
        options["seed"] = whole_number("seed", options["seed"], 0, 2**63 - 1)

    def facts(self) -> dict[str, Any]:
        if self.engine.state is None:
            return {}
        return {"ledgers": [self._described(entry) for entry in self.engine.state.gate.ledgers]}

    def _described(self, entry: ledger.Ledger) -> dict[str, Any]:
        label = None if entry["kind"] == ledger.ERROR else self.labels.names[entry["label"]]
        return {
            "limits": "misses" if entry["kind"] == ledger.MISS else "error",
            "label": label,
            "rate": float(entry["rate"]),
            "cases": round(entry["cases"]),
            "mistakes": round(entry["mistakes"]),
            "balance": round(float(ledger.balance(entry)), 2),
            "awaiting_labels": int(entry["pending"]),
        }

    def _checked_targets(self) -> Targets:
        errors, noise = self.options["max_error"], self.options["label_noise"]
        errors = dict(errors) if isinstance(errors, list) else {None: errors}
        overall = _rate("max_error", errors.pop(None, DEFAULT_ERROR))
        misses = dict(self.options["max_miss"] or ())
        if not (isinstance(noise, Real) and 0 <= float(noise) < 0.5):
            raise InputError(f"label_noise must be at least 0 and below 0.5, not {noise!r}")
        if noise and misses:
            raise InputError("max_miss cannot be combined with label_noise")
        if noise:
            # A flip is only defined between two labels.
            self.labels.limit, self.labels.taker = 2, "a learner with label noise"
        by_label, miss = (
            {self.labels.reserve(label): _rate(name, rate) for label, rate in rates.items()}
            for name, rates in (("max_error", errors), ("max_miss", misses))
        )
        return Targets(overall, by_label, miss, float(noise))

    def _check_feedback(self) -> None:
        audit = self.options["audit"]
        if self.feedback != Feedback.REVIEWED:
            if audit is not None:
                raise InputError("audit applies only to feedback 'reviewed'")
        elif audit is None:
            self.options["audit"] = DEFAULT_AUDIT
        elif not (isinstance(audit, Real) and 0 < float(audit) <= 1):
            raise InputError(
                f"audit must be above 0 and at most 1, not {audit!r}: "
                "without audits, nothing measures the answers"
            )
        if (
            self.feedback == Feedback.ANSWERED
            and len({*map(label_key, self.options["labels"] or ())}) < 2
        ):
            raise InputError(
                "feedback 'answered' needs the names of the labels, "
                "since the model must answer before it has seen one"
            )

    def _ledger_count(self) -> int:
        return 1 + len(self.targets.error_by_label) + len(self.targets.miss)

    def _blank_gate(self, labels: int) -> gate.Gate:
        error, by_label, miss, noise = self.targets
        errors = [(ledger.ERROR, 0, error)]
        errors += [(ledger.LABEL_ERROR, code, rate) for code, rate in by_label.items()]
        observed = [(kind, code, observed_rate(rate, noise)) for kind, code, rate in errors]
        ledgers = ledger.init(observed + [(ledger.MISS, *target) for target in miss.items()])
        audit = self.options["audit"] or 1.0
        return gate.init(ledgers, labels, self.feedback, audit, noise, self.options["seed"])


def observed_rate(rate: float, noise: float) -> float:
    """What an error rate against the true labels comes to against labels flipped at `noise`."""
    return noise + (1 - 2 * noise) * rate


def _pairs(name: str, rates: Rates) -> list[list[Any]]:
    try:
        pairs = [[label, rate] for label, rate in dict(rates).items()]  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise InputError(f"{name} must map labels to rates, not {rates!r}") from None
    for (one, _), (other, _) in combinations(pairs, 2):
        if label_key(one) == label_key(other):
            raise InputError(f"{name} is given twice for one label: {one!r} and {other!r}")
    return pairs


def _rate(name: str, rate: Any) -> float:
    if not (isinstance(rate, Real) and 0 < float(rate) < 0.5):
        raise InputError(f"{name} must be above 0 and below 0.5 (0.05 means 5%), not {rate!r}")
    return float(rate)
