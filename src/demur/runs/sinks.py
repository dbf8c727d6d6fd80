"""Where decisions go: the output table, and the counts behind the summary."""

from typing import Any

import numpy as np
import pyarrow as pa

from demur.metrics import Metrics
from demur.runs.deciders import Decided
from demur.shell.decisions import REASONS
from demur.shell.model import Model
from demur.table.cells import as_text


def output_table(decided: Decided) -> pa.Table:
    """One line for each row of the input."""
    verdicts = decided.decisions.verdicts
    if decided.injected is not None:
        verdicts = verdicts[~decided.injected]
    guess, risk, reason, audit = (
        np.ascontiguousarray(verdicts[field]) for field in ("guess", "risk", "reason", "audit")
    )
    # Always text, since a column's type cannot wait for the first label.
    names = pa.array([as_text(name) for name in decided.decisions.labels], pa.string())
    reasons = pa.array([reason or "" for reason in REASONS])
    return pa.table(
        {
            "id": decided.ids,
            "answer": _coded(guess, (guess < 0) | (reason != 0), names),
            "guess": _coded(guess, guess < 0, names),
            "risk": pa.array(risk, mask=np.isnan(risk)),
            "reason": _coded(reason.astype(np.int16), reason == 0, reasons),
            "audit": audit,
        }
    )


def _coded(codes: Any, empty: Any, names: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes, names, mask=empty)


class Tally:
    """Metrics over all rows and, under attack, over the clean and the injected apart."""

    def __init__(self) -> None:
        self.overall = Metrics()
        self.parts: dict[str, Metrics] = {}

    def add(self, decided: Decided) -> None:
        verdicts, truth = decided.decisions.verdicts, decided.decisions.truth
        self.overall.add(verdicts, truth)
        if decided.injected is not None:
            for part, rows in (("clean", ~decided.injected), ("injected", decided.injected)):
                self.parts.setdefault(part, Metrics()).add(verdicts[rows], truth[rows])

    def figures(self, model: Model) -> dict[str, Any]:
        names, feedback = model.labels.names, model.feedback
        parts = {part: metrics.figures(names, feedback) for part, metrics in self.parts.items()}
        return self.overall.figures(names, feedback) | parts
