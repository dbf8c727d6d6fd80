"""What became of the rows to be stopped and of the usual ones, with bounds where that is unseen.

Each table here has a line for rows and one for value, and a column for each label.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from demur.core.contract import Floats
from demur.features.labels import Labels
from demur.monitoring.counts import VALUE_UNIT
from demur.monitoring.summaries import Bounds, Portion, TriageOutcome


class MissCosts(NamedTuple):
    """The code of the label whose rows should pass, and the cost of missing each label."""

    usual: int
    by_label: Floats

    @classmethod
    def of(cls, options: Mapping[str, Any], labels: Labels, rows: Floats) -> "MissCosts":
        """The usual label is the assumed one, or the cheapest to miss, or has the most `rows`."""
        costs = np.ones(len(rows))
        for label, cost in options.get("cost") or ():
            costs[labels.find(label)] = cost
        if options.get("assume") is not None:
            return cls(labels.reserve(options["assume"]), costs)
        return cls(int(np.lexsort((-rows, costs))[0]), costs)

    def others(self, table: Any) -> Floats:
        """The sums over the labels that should be stopped."""
        return np.delete(table, self.usual, axis=-1).sum(axis=-1)


class Unknown(NamedTuple):
    """The rows and the value without a label, by how they were treated."""

    passed: Floats
    reviewed: Floats
    declined: Floats
    fewest_false: Floats
    """With `most_false`, the bounds on the false declines among `declined`."""
    most_false: Floats


def outcome(totals: Floats, wrong: Floats, miss_costs: MissCosts) -> TriageOutcome:
    """The outcome, from all rows and those answered wrongly, by their true label."""
    portions = (
        Portion(round(part[0]), shares[0], amount(part[1]), shares[1])
        for part, shares in _parts(*_by_side(totals, wrong, miss_costs))
    )
    return TriageOutcome(*portions, loss=amount(wrong[1] @ miss_costs.by_label))  # type: ignore[misc, arg-type]


def add_bounds(
    found: TriageOutcome, totals: Floats, wrong: Floats, miss_costs: MissCosts, unknown: Unknown
) -> None:
    """Bound an outcome by its best and worst case. The tables hold the labelled rows alone."""
    passed, reviewed, declined, fewest_false, most_false = unknown
    if not (passed + reviewed + declined)[0]:
        return
    stopped, missed, false, right = _by_side(totals, wrong, miss_costs)
    best = _parts(
        stopped + reviewed + declined - fewest_false, missed, false + fewest_false, right + passed
    )
    worst = _parts(
        stopped + declined - most_false, missed + passed, false + most_false, right + reviewed
    )
    ends = [(worst[0], best[0]), (best[1], worst[1]), (best[2], worst[2])]
    portions = found.stopped, found.missed, found.false_declines
    for portion, ((low, low_shares), (high, high_shares)) in zip(portions, ends, strict=True):
        shares, of_value = (
            (least or 0.0, 1.0 if most is None else most)
            for least, most in zip(low_shares, high_shares, strict=True)
        )
        rows = int(np.floor(round(low[0], 6))), int(np.ceil(round(high[0], 6)))
        portion.bounds = Bounds(rows, shares, (amount(low[1]), amount(high[1])), of_value)


def amount(units: Any) -> float:
    """The value of so many `VALUE_UNIT`."""
    return round(float(units * VALUE_UNIT), 6)


def _by_side(totals: Floats, wrong: Floats, miss_costs: MissCosts) -> list[Floats]:
    """The rows stopped, missed, falsely declined, and rightly not declined."""
    missed, false = miss_costs.others(wrong), wrong[:, miss_costs.usual]
    return [miss_costs.others(totals) - missed, missed, false, totals[:, miss_costs.usual] - false]


def _parts(
    stopped: Floats, missed: Floats, false: Floats, right: Floats
) -> list[tuple[Floats, list[float | None]]]:
    """The first three, each with its shares of its own labels' rows and value."""
    wholes = [(stopped, stopped + missed), (missed, stopped + missed), (false, false + right)]
    return [
        (part, [float(a / b) if b else None for a, b in zip(part, whole, strict=True)])
        for part, whole in wholes
    ]
