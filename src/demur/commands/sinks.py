"""Where decisions go: the output table, and the counts behind the summary."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from demur.commands.deciders import Decided
from demur.core.contract import Prediction
from demur.core.decisions import REASONS, Decisions
from demur.features.cells import as_text
from demur.features.labels import label_key
from demur.monitoring import triage
from demur.monitoring.rows import RowPage, any_blocks, decided_rows
from demur.runtime.keyed_rows import Keys


def output_table(decided: Decided, options: Mapping[str, Any], labels: Sequence[Any]) -> pa.Table:
    """One line for each row of the input, with a probability for each of `labels`."""
    own = slice(None) if decided.injected is None else ~decided.injected
    predictions = decided.decisions.predictions[own]
    guess, risk, reason, audit, priority, audit_probability = (
        np.ascontiguousarray(predictions[field]) for field in Prediction._fields
    )
    # Always text, since a column's type cannot wait for the first label.
    names = pa.array([as_text(name) for name in decided.decisions.labels], pa.string())
    reasons = pa.array([reason or "" for reason in REASONS])
    return pa.table(
        {
            "id": decided.ids,
            "answer": _coded(guess, (guess < 0) | (reason != 0), names),
            "guess": _coded(guess, guess < 0, names),
            "risk": _numbers(risk),
            "reason": _coded(reason.astype(np.int16), reason == 0, reasons),
            "audit": audit,
        }
        | ({} if decided.keys is None else {"key": decided.keys})
        | ({"priority": _numbers(priority)} if triage.applies(options) else {})
        | _probabilities(decided.decisions, labels, own)
        | _explanations(decided.decisions)
        | ({"audit_probability": _numbers(audit_probability)} if any_blocks(options) else {})
    )


def _probabilities(decisions: Decisions, labels: Sequence[Any], rows: Any) -> dict[str, pa.Array]:
    if decisions.probabilities is None:
        return {}
    table, codes, columns = decisions.probabilities[rows], defaultdict(list), {}
    for code, name in enumerate(decisions.labels):
        codes[label_key(name)].append(code)
    for label in labels:
        columns[f"p_{as_text(label)}"] = _numbers(table[:, codes[label_key(label)]].sum(axis=1))
    return columns


def _explanations(decisions: Decisions) -> dict[str, pa.Array]:
    if decisions.explanations is None:
        return {}
    texts = ["; ".join(reason["text"] for reason in own) for own in decisions.explanations]
    return {"explanation": pa.array([text or None for text in texts], pa.string())}


def _numbers(values: Any) -> pa.Array:
    return pa.array(values, mask=np.isnan(values))


def _coded(codes: Any, empty: Any, names: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes, names, mask=empty)


def row_page(decided: Decided) -> RowPage:
    """The decisions in the form that monitoring counts."""
    fields: dict[str, Any] = {"time": decided.plan["time"], "value": decided.plan["sample_weight"]}
    fields |= {name: decided.plan[name] for name in ("action", "backtest")}
    if decided.injected is not None:
        fields["injected"] = decided.injected
    keys: Sequence[str] = ()
    if decided.keys is not None:
        keys, fields["key"] = Keys.of(decided.keys)
    decisions = decided.decisions
    return RowPage(decided_rows(decisions.predictions, decisions.truth, **fields), keys)
