"""What monitoring needs to know about a saved state, and the interface that it is read through."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import UNSET, Struct
from msgspec.structs import asdict

from demur.features.labels import Labels
from demur.features.zones import Zone
from demur.monitoring import targets
from demur.monitoring.aggregate import Aggregate, Models, SinglePass
from demur.monitoring.histograms import Histograms
from demur.monitoring.rows import RowPage
from demur.monitoring.summaries import (
    ColumnSummary,
    LedgerStatus,
    StateAfterRun,
    StateCounts,
    Summary,
)
from demur.monitoring.targets import ModelSummaries, SettingsChange

Selection = Literal["rows", "reviews", "answers", "audits"]
"""Some of the rows. Reviews are the abstentions and the audits."""


class StateSummary(Struct, kw_only=True):
    """A state's settings and running counts, which take no model and no pass over the record."""

    learner: str
    options: dict[str, Any]
    settings: Sequence[SettingsChange]
    """Every change in order. The first sets all options."""
    labels: Labels
    aliases: dict[str, Any]
    """The present names of labels that were renamed."""
    key_column: str | None
    delay: int | str
    """How late labels were said to come, in rows or as a duration."""
    zone: Zone
    rows: int
    event: int
    """The latest. Events number the rows, labels and changes of settings in one sequence."""
    cleared: int
    """The event up to which rows have lost their cells."""
    revision: int
    """It changes with any edit of the past that `StateReader.changed_rows` does not report."""
    held_labels: int = 0
    """Labels that wait for their rows."""
    unmatched_labels: int = 0
    """Labels that were dropped because no row had their id."""

    def aggregate(self, histograms: Histograms | None = None) -> Aggregate:
        """An empty aggregate for this state's rows."""
        return Aggregate(self.options, self.labels, lambda: self.zone, self.settings, histograms)

    def summarise(
        self,
        pages: Iterable[RowPage],
        models: Models = dict,
        histograms: Histograms | None = None,
        now: float = math.nan,
    ) -> Summary:
        """The figures of some of its rows. `now` is the clock, if later rows have moved it on."""
        counter = SinglePass(self.aggregate(histograms))
        for page in pages:
            counter.add(page)
        return counter.finish(models, now)

    def counts(self, models: ModelSummaries, path: str) -> StateCounts:
        """Its rows over all keys."""
        return StateCounts(
            path=path,
            rows=self.rows,
            pending=sum(model["pending"] for model in models.values()),
            expired=sum(model["expired"] for model in models.values()),
            keys=len(models) if self.key_column else UNSET,
            held_labels=self.held_labels or UNSET,
        )

    def ledger_status(self, models: ModelSummaries) -> LedgerStatus:
        """The status of its targets by the models' own ledgers."""
        return targets.status_by_ledgers(self.options, self.labels, models, self.aliases)

    def after_run(self, models: ModelSummaries, path: str) -> StateAfterRun:
        """Both its counts and its ledgers' status."""
        return StateAfterRun(
            **asdict(self.counts(models, path)), **asdict(self.ledger_status(models))
        )


def merged_columns(models: ModelSummaries, key_column: str | None) -> list[ColumnSummary]:
    """The columns of all keys' models, each with the role that it has for most keys."""
    roles: dict[str, Counter[str]] = defaultdict(Counter)
    missing = Counter[str]()
    for model in models.values():
        for name, role, count in model["columns"]:
            roles[name][role] += role != "empty"
            missing[name] += count
    found = [ColumnSummary(name, roles[name].most_common(1)[0][0], missing[name]) for name in roles]
    return [*found, ColumnSummary(key_column, "key")] if key_column else found


class InputRow(NamedTuple):
    """A row as it came. Past the retention limit it has no cells."""

    event: int
    batch: int
    time: float | None
    cells: dict[str, Any]
    id: str | None
    reason: str | None  # Why it was not answered.


class LateLabels(NamedTuple):
    """The first and last event of the labels that came after their row, and of those rows."""

    first: int
    last: int
    first_row: int
    last_row: int


class StateReader(Protocol):
    """One consistent view of a state. A range of events excludes `after` and includes `until`."""

    def state(self) -> StateSummary:
        """Its settings and running counts. A service asks for them twice a second."""

    def models(self) -> ModelSummaries:
        """Each key's summary, at least as recent as the latest checkpoint."""

    def decision_counts(self) -> Mapping[str | None, int]:
        """The decisions ever made, by reason, with None for answers. No count ever falls."""

    def pages(self, labels: Labels, after: int, until: int) -> Iterator[RowPage]:
        """The decided rows in order, as they stand now. It may add names to `labels`."""

    def changed_rows(self, labels: Labels, after: int) -> Iterator[RowPage]:
        """The distinct rows up to an event whose labels or actions have changed since."""

    def event_before(self, since: int | str | None) -> int:
        """The last event before a batch, or before the rows of a recent duration such as "7d"."""

    def time_at(self, event: int) -> float:
        """The clock at an event or, in a state without one, when its batch began. It may be NaN."""

    # The rest serves the alerts, and each reads a bounded part of the record.

    def stored_rows(self, after: int, until: int, limit: int, newest: bool) -> list[InputRow]:
        """The first rows of a range in order, or with `newest` its last rows, newest first."""

    def count_rows(self, after: int, until: int, limit: int, which: Selection = "rows") -> int:
        """The rows in a range, up to a limit."""

    def row_before(self, until: int, rows: int) -> int:
        """The event of the row before the last so many up to an event, or 0."""

    def last_row_with_own_label(self, after: int, until: int) -> int:
        """The event of the last row in a range that came with its label, or 0."""

    def late_labels(self) -> LateLabels:
        """Where the labels lie that came after their row. All 0 if there is none."""

    def label_events(self, until: int, limit: int) -> list[int]:
        """The events of the last such labels up to an event, newest first."""

    def labels_for(self, which: Selection, after: int, limit: int) -> list[int]:
        """The events of the last such labels after an event for some rows, newest first."""

    def batches(self, kind: Literal["run", "label"], limit: int) -> list[tuple[int, int]]:
        """The first event and the size of the last batches that are not undone, newest first."""
