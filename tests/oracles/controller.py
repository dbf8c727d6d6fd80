"""The threshold controller of docs/explanation/gate.md, with every row and no histogram."""

import math
from dataclasses import dataclass
from itertools import pairwise

# The upper edge of each bin: 1.5 and 2 times each power of two, up to ½.
EDGES = [factor * 2.0**power for power in range(-17, -1) for factor in (1.5, 2.0)]


@dataclass
class Row:
    risk: float
    applies: bool  # Whether the target's threshold applies to the row.
    mistaken: bool = False
    weight: float = 1.0

    def is_under(self, edge):
        return self.applies and self.risk < edge


class Controller:
    def __init__(self, rate, misses=False, named=True):
        self.rate, self.misses, self.named = rate, misses, named
        self.credit = self.flood_credit = self.overspent = self.rows_since_label = 0.0
        self.traffic, self.closed, self.open, self.block_start = [], [], [], 0

    def record(self, risk, applies, answered, flood):
        allowance = self.rate * (risk if self.misses else answered)
        self._earn(allowance - (risk if answered else 0), flood)
        if answered and not self.misses:
            self.overspent = max(self.overspent + risk - 1.5 * self.rate, 0)
        if not flood:
            self.traffic.append(Row(risk, applies))
            self.rows_since_label += 1
            share = (self._total(self._is_case) + 1) / (self._total(lambda row: 1) + 1)
            if self.rate * share * sum(row.weight for row in self.traffic) > 150:
                for row in self.traffic:
                    row.weight *= 0.95

    def settle(self, row, answered, flood):
        residual = row.weight * (row.mistaken - row.risk)
        self._earn((self.rate * residual if self.misses else 0) - answered * residual, flood)

    def observe(self, row, newest, delay):
        self.open.append(row)
        self.rows_since_label = 0
        cases = [each for each in self._counted(self.open) if self._is_case(each)]
        squares = sum(each.weight**2 for each in cases)
        total = sum(each.weight for each in cases)
        size = total**2 / squares if squares else 0
        if size * self.rate > 2 and newest - self.block_start >= delay / 2:
            self.closed.append(self.open)
            self.open, self.block_start = [], newest

    def threshold(self, rows, delay, hidden_mistakes):
        """The bins that may be answered, with a fraction of the next."""
        horizon = max(0.5 * rows, delay, 2 / self.rate)
        plans = [self._plan(edge, horizon, delay, hidden_mistakes) for edge in EDGES]
        possible = [index for index, plan in enumerate(plans) if plan]
        fitting = [index for index in possible if plans[index][0] >= 0]
        gaining = [index for index in possible if plans[index][1] > 0]
        in_debt = [max(gaining, key=lambda index: plans[index][1])] if gaining else []
        if not fitting + in_debt:
            return 0.0
        best = max(fitting + in_debt)
        room, fraction = plans[best][0], 0.0
        if room > 0 and best + 1 < len(EDGES):
            fraction = room / (room - plans[best + 1][0])
        return min(best + 1 + fraction, 31 + (0.45 - 0.375) / 0.125)

    def _plan(self, edge, horizon, delay, hidden_mistakes):
        """The mistakes to spare under this threshold, and what it is worth in debt."""
        labelled, all_labelled = (
            self._total(lambda row: row.is_under(edge)),
            self._total(lambda _: 1),
        )
        design_effect = min(self._dispersion(self._counted, False), 5)
        beats_risks = self._clipped_excess(math.inf) <= 0
        clustering = min(design_effect, 1 + delay) if beats_risks else design_effect
        if labelled < (1 if self.misses else 2 / self.rate * clustering):
            return None
        scale = horizon / max(sum(row.weight for row in self.traffic), 1)
        under = [row for row in self.traffic if row.is_under(edge)]
        answers = scale * sum(row.weight for row in under)
        mistakes = scale * sum(row.weight * row.risk for row in under)
        noise = 0 if self.misses and self.named else 1.5 * math.sqrt(self._audit_variance())
        noise /= 1 + delay * self.rate / 2
        recent = (self._clipped_excess(edge) - noise) / labelled
        lifetime = self._clipped_excess(edge, 1) / self._total(lambda row: row.is_under(edge), 1)
        mistakes += answers * max((recent + lifetime) / 2 if recent > lifetime else recent, 0)
        if not self.misses:
            surge = max(answers - horizon * labelled / all_labelled, 0)
            unconfirmed = min(self.rows_since_label * scale / horizon, 1)
            mistakes += surge * unconfirmed * burst_risk(design_effect)
        all_cases = self._total(self._is_case)
        cases = horizon * all_cases / max(all_labelled, 1) if self.misses else answers

        allowed = self.rate * cases
        dispersion = self._dispersion(lambda rows: [r for r in rows if r.is_under(edge)], True)
        for_bursts = burst_risk(max(dispersion, design_effect)) * cases * delay / horizon
        budget = allowed + self.credit - hidden_mistakes - math.sqrt(allowed) - for_bursts
        if budget > allowed:
            budget = max(budget - noise, allowed)
        if budget < (slow_repayment := 0.75 * allowed - for_bursts):
            budget = min(budget + noise, slow_repayment)
        budget = min(budget, 1.5 * allowed)
        if self.misses:
            return max(budget, 0.5 * allowed) - mistakes + (0 if self.named else 2), 0
        return budget - mistakes, 1.5 * allowed - mistakes if mistakes < allowed else 0

    def _earn(self, amount, flood):
        if not flood:
            self.credit += amount
        elif self.flood_credit + amount < 0:
            self.credit, self.flood_credit = self.credit + self.flood_credit + amount, 0.0
        else:
            self.flood_credit = min(self.flood_credit + amount, 26)

    def _counted(self, rows):
        return [row for row in rows if row.applies or self.misses]

    def _is_case(self, row):
        return row.mistaken if self.misses else row.applies

    def _faded(self, decay=0.95):
        return [(decay**age, block) for age, block in enumerate(reversed(self.closed), 1)]

    def _total(self, value, decay=0.95):
        blocks = [(1, self.open), *self._faded(decay)]
        return sum(kept * row.weight * value(row) for kept, block in blocks for row in block)

    def _audit_variance(self):
        return sum(
            kept**2 * row.weight * (row.weight - 1) * variance / 2
            for kept, block in [(1, self.open), *self._faded()]
            for row in block
            for variance in (row.risk * (1 - row.risk), (row.mistaken - row.risk) ** 2)
            if row.applies
        )

    def _clipped_excess(self, edge, decay=0.95):
        total = excess([row for row in self.open if row.is_under(edge)])
        for kept, block in self._faded(decay):
            is_burst = self._is_burst(block)
            for low, high in pairwise([0, *(high for high in (*EDGES, math.inf) if high <= edge)]):
                rows = [row for row in block if row.is_under(high) and row.risk >= low]
                total += kept * min(excess(rows), self._cap(rows) if is_burst else math.inf)
        return total

    def _cap(self, rows):
        return sum(row.weight * (row.risk + (0 if self.misses else self.rate)) for row in rows)

    def _is_burst(self, block):
        rows = self._counted(block)
        spare = 2 * max(row.weight for row in rows)
        return any(
            excess(under) > self._cap(under) + spare
            for under in [rows, *([r for r in rows if r.is_under(edge)] for edge in EDGES)]
        )

    def _dispersion(self, select, only_if_worse):
        latest = excess(select(self.open))
        squares = 0 if only_if_worse and latest < 0 else latest**2
        squares += sum(kept * excess(select(block)) ** 2 for kept, block in self._faded())
        variance = sum(
            kept * row.weight**2 * row.risk * (1 - row.risk)
            for kept, block in [(1, self.open), *self._faded()]
            for row in select(block)
        )
        return max(squares / (variance + 1), 1)


def burst_risk(dispersion):
    return 0.45 * (dispersion - 1) ** 2 / ((dispersion - 1) ** 2 + 25)


def excess(rows):
    return sum(row.weight * (row.mistaken - row.risk) for row in rows)
