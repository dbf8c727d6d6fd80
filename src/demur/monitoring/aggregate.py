"""The one set of counts behind every summary, and a single pass of rows through it."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import asdict

from demur.core.contract import Feedback, Records
from demur.core.records import joined
from demur.features.labels import Labels
from demur.features.times import seconds_in
from demur.features.zones import UTC, Zone
from demur.learners.options import visible
from demur.learners.targets import MOST_PROTECTED_LABELS
from demur.monitoring import targets, triage
from demur.monitoring.comparison import ComparisonCounts
from demur.monitoring.counts import ROWS, Table, error_rate, weighted
from demur.monitoring.histograms import Histograms
from demur.monitoring.metrics import ANSWERS, ConfusionCounts, WorstWindow
from demur.monitoring.rows import (
    KINDS,
    OUTCOMES,
    SAMPLE,
    RowPage,
    RowSequence,
    Scoring,
    audit_weights,
    kinds_of,
    outcomes_of,
    weights_of,
)
from demur.monitoring.summaries import KeyMetrics, Summary, TargetStatus, TimeSpan, YoungRows
from demur.monitoring.targets import ModelSummaries, SettingsChange

Models = Callable[[], ModelSummaries]
"""Gives the models' summaries. It is called only for a stream of many labels."""

_BLOCK = 2048  # A pipe's rows gather, since counting a block costs as much as hundreds of rows.


def _utc() -> Zone:
    return UTC


class Aggregate:
    """Counts of decided rows, in memory that does not grow with their number.

    Every count that depends on a label is a sum over rows, so a row whose label changes is taken
    out and put in again. `settings` is the record's history of them, and each target is judged on
    the rows since it was set. `histograms`, if given, are kept up to date too.
    """

    def __init__(
        self,
        options: Mapping[str, Any],
        labels: Labels,
        zone: Callable[[], Zone] = _utc,
        settings: Sequence[SettingsChange] = (),
        histograms: Histograms | None = None,
    ) -> None:
        self.options, self.labels, self.settings = options, labels, settings
        self.sequence, self.histograms = RowSequence(zone), histograms
        self.scoring = Scoring(options, labels)
        self.assumed = self.scoring.assumed
        """The code of the label that silence stands for, once a row is `maturity` seconds old."""
        self.maturity = 0.0 if self.assumed is None else seconds_in(options["after"])
        self._judged, self._as_given = ConfusionCounts(), ConfusionCounts()
        self._by_age = Table(2, 2, sums=1)  # By whether a row is young, and whether it has a label.
        self._silent_rows = 0
        self._by_key = Table(1, len(KINDS) + 1, len(OUTCOMES))
        self._comparison = ComparisonCounts()
        self._reviews = triage.DailyReviews() if triage.applies(options) else None
        self._first_time = self._last_time = math.nan

    @property
    def has_silent_rows(self) -> bool:
        """Whether a label is assumed, and some row is silent. If none is, none is young."""
        return self._silent_rows > 0

    def add(self, rows: Records) -> None:
        """Count the stream's next rows, which `sequence` has placed."""
        if math.isnan(self._first_time):
            self._first_time = float(rows["local_time"][np.isnan(rows["local_time"]).argmin()])
        self._last_time = float(rows["local_time"][-1])
        if self.histograms:
            self.histograms.extend(rows)
        self._count(rows, 1)

    def replace(self, before: Records, after: Records) -> None:
        """Count rows again whose label, action or age has changed."""
        self._count(before, -1)
        self._count(after, 1)

    def summary(
        self,
        models: Models = dict,
        attacked: bool = False,
        hindsight: triage.Hindsight | None = None,
    ) -> Summary:
        """The figures of the rows so far. With `attacked`, also of real and injected rows apart."""
        options, names = self.options, self.labels.names
        asked = Feedback[options.get("feedback", "all").upper()]
        # Every mature row has a label, whether or not the feedback mode asked for one.
        feedback = asked if self.assumed is None else Feedback.ALL
        counts = self._judged.select(len(names))
        found = Summary(
            **asdict(counts.metrics(names, feedback)),
            options=visible(options),
            targets=self._targets(models, feedback, counts.rows(*KINDS)),
            maturing=None,
            triage=None,
            times=None,
            comparison=self._comparison.summary(options, self.labels),
        )
        unchecked = found.unchecked
        if unchecked.answers and (hidden := targets.hidden_mistakes(models())):
            targets.doubt_overdue(found.targets)
            expected = (unchecked.expected_error or 0.0) + hidden / unchecked.answers
            unchecked.expected_error = min(expected, 1.0)
        if self.assumed is not None:
            silent, labelled = self._by_age.sums[ROWS, 1].astype(int).tolist()
            found.maturing = YoungRows(silent + labelled, labelled)
            found.unasked = self._as_given.select(len(names)).unasked(asked)
        if self._reviews:
            reviews = self._reviews.summary()
            found.triage = triage.summarise(
                counts, reviews, hindsight, options, self.labels, feedback
            )
        if not math.isnan(self._first_time):
            found.times = TimeSpan(UTC.shown(self._first_time), UTC.shown(self._last_time))
        if attacked:
            found.clean, found.injected = (
                self._judged.select(len(names), injected=injected).metrics(names, feedback)
                for injected in (False, True)
            )
        return found

    def by_key(self, on_audits: bool) -> list[KeyMetrics]:
        """The figures of each key, with the error among all its answers or among its audits."""
        sums = self._by_key.sums
        rows, answered = (sums[ROWS][:, kinds].sum((1, 2)) for kinds in (list(KINDS), ANSWERS))
        outcomes = sums[:, :, [SAMPLE] if on_audits else ANSWERS].sum(2)
        return [
            KeyMetrics(key, round(rows[code]), round(answered[code]), error_rate(outcomes[:, code]))
            for key, code in self.sequence.keys.items()
        ]

    def _count(self, rows: Records, sign: int) -> None:
        periods = np.searchsorted([change.event for change in self.settings[1:]], rows["event"])
        self._judged.add(rows, sign, periods)
        self._comparison.add(rows, sign)
        if self._reviews:
            self._reviews.add(rows, sign)
        if self.assumed is not None:
            self._silent_rows += sign * int(self.scoring.is_silent(rows).sum())
            self._as_given.add(rows, sign, by="label")
            self._by_age.add((rows["young"], rows["label"] >= 0), [np.full(len(rows), float(sign))])
        if self.sequence.keys:
            audits = rows.compress(rows["audit"])
            for some, kinds, weights in [
                (rows, kinds_of(rows), weights_of(rows)),
                (audits, SAMPLE, audit_weights(audits)),
            ]:
                index = some["key"], kinds, outcomes_of(some["guess"], some["truth"])
                self._by_key.add(index, weighted(sign, weights))
        if self.histograms:
            self.histograms.add(rows, sign)

    def _targets(self, models: Models, feedback: Feedback, all_rows: int) -> list[TargetStatus]:
        options, labels, names = self.options, self.labels, self.labels.names
        holds = len(names) > MOST_PROTECTED_LABELS and targets.limits_misses(models())
        starts = targets.period_starts(self.settings, labels, holds)
        in_force = {
            target: starts.get(target, 0) for target in targets.in_force(options, labels, holds)
        }
        since = {
            start: self._judged.select(len(names), start).metrics(names, feedback)
            for start in set(in_force.values())
        }
        found = []
        for target, start in in_force.items():
            found.append(targets.status_by_metrics(target, options, labels, since[start]))
            if since[start].rows < all_rows:
                found[-1].since_batch = self.settings[start].batch
        return found


class SinglePass:
    """Feeds an aggregate rows whose labels are final, as those of a backtest are.

    It also measures what depends on the rows' order: the worst window, and triage in hindsight.
    Where a label is assumed, it holds rows back until it knows whether they have matured.
    """

    def __init__(self, aggregate: Aggregate, attacked: bool = False) -> None:
        self._aggregate, self._attacked = aggregate, attacked
        self._gathered: list[Records] = []
        self._gathered_rows, self._any_silent = 0, False
        self._held: deque[Records] = deque()
        self._window = WorstWindow()
        self._windows_by_origin = [WorstWindow(), WorstWindow()] if attacked else []
        self._hindsight = triage.Hindsight() if triage.applies(aggregate.options) else None

    def add(self, page: RowPage) -> None:
        """Take the next rows, which it may change."""
        self._aggregate.sequence.code_keys(page)
        self._gathered.append(page.rows)
        self._gathered_rows += len(page.rows)
        if self._gathered_rows >= _BLOCK:
            self._flush()

    def finish(self, models: Models = dict, now: float = math.nan) -> Summary:
        """The summary. `now` is the stream's clock, if rows after these have moved it on."""
        aggregate = self._aggregate
        self._flush()
        while self._held:
            rows = self._held.popleft()
            is_mature = rows["elapsed"] <= aggregate.sequence.elapsed(now) - aggregate.maturity
            self._count(rows, ~is_mature & self._any_silent)
        found = aggregate.summary(models, self._attacked, self._hindsight)
        self._window.added_to(found)
        if found.clean and found.injected:
            self._windows_by_origin[0].added_to(found.clean)
            self._windows_by_origin[1].added_to(found.injected)
        if aggregate.sequence.keys:
            found.keys = aggregate.by_key(on_audits=found.error is None)
        return found

    def _flush(self) -> None:
        if not self._gathered_rows:
            return
        aggregate, held, parts = self._aggregate, self._held, self._gathered
        rows, self._gathered, self._gathered_rows = joined(parts) if parts[1:] else parts[0], [], 0
        aggregate.sequence.place(rows)
        held.append(rows)
        self._any_silent |= bool(aggregate.scoring.is_silent(rows).any())
        oldest = aggregate.sequence.elapsed() - aggregate.maturity
        while held and (aggregate.assumed is None or held[0]["elapsed"][-1] <= oldest):
            self._count(held.popleft(), False)

    def _count(self, rows: Records, young: Any) -> None:
        self._aggregate.scoring.judge(rows, young)
        self._aggregate.add(rows)
        self._window.add(rows)
        for injected, window in enumerate(self._windows_by_origin):
            window.add(rows, rows["injected"] == injected)
        if self._hindsight:
            self._hindsight.add(rows)
