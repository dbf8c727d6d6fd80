"""`demur run`: decide a file's rows in order, and write the decisions and the state."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from copy import copy, deepcopy
from itertools import takewhile, tee
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec.structs import asdict

from demur import io
from demur.commands import asking, deciders, flow, models, pipes, sinks
from demur.commands.backtest import Backtest
from demur.commands.columns import Batch, Layout, find
from demur.commands.deciders import Decided, Decider
from demur.commands.executors import open_workers
from demur.commands.settings import STANDARD_STREAM, Settings, contradiction, single_model
from demur.errors import InputError
from demur.features.cells import name_key
from demur.io import is_positional
from demur.monitoring import notes
from demur.monitoring.aggregate import Aggregate, SinglePass
from demur.monitoring.histograms import Histograms
from demur.monitoring.state import merged_columns
from demur.monitoring.summaries import ColumnSummary, RunSummary
from demur.monitoring.wording import source_name
from demur.runtime import model_reviews
from demur.runtime.memory_budget import MAX_OPEN
from demur.runtime.monitoring_view import MonitoringView
from demur.runtime.opening import open_state
from demur.runtime.runtime import Runtime
from demur.runtime.schema import InputSchema
from demur.storage.locations import locate

INJECT_RATE = 0.5
_MEGABYTE = 1 << 20

Progress = Callable[[int, float | None], None]
"""Hears the rows done so far, and their share of the input if that is known."""

Complaint = Callable[[InputError], None]
"""Hears of each bad line in a pipe, which then goes on."""


def run(
    settings: Settings,
    progress: Progress = lambda rows, share: None,
    histograms: Histograms | None = None,
    complain: Complaint = lambda error: None,
) -> RunSummary:
    """Do the run, and give its summary. It also fills any `histograms`, for a report."""
    if settings.asking and settings.piped:
        raise InputError("--ask needs a file. For rows that come one by one, use `demur serve`")
    if settings.label is None and settings.state is None and settings.asking is None:
        raise InputError("name the label column with --label, or a saved model with --state")
    with ExitStack() as stack:
        return _Run(settings, stack, complain).carry_out(progress, histograms)


class _Run:
    """One run, from opening its file and its state to its summary."""

    def __init__(self, settings: Settings, stack: ExitStack, complain: Complaint) -> None:
        self.settings, self.stack, self._complain = settings, stack, complain
        self.started, self.bad_lines = time.perf_counter(), 0
        resumes = settings.state is not None and locate(settings.state).exists()
        self.resumed = self._opened() if resumes else None
        self.schema = deepcopy(self.resumed.schema) if self.resumed else InputSchema()
        # How to read a file is remembered for its kind, and may always be said again.
        kind = "".join(Path(settings.source).suffixes[-1:]).lower()
        self.reading = self.schema.reading.setdefault(kind, {})
        self.reading.update(settings.reading)
        met = self._columns_met()
        source = self.source = stack.enter_context(self._open())
        self._adopt_label_column(source)
        added = self.resumed.added_columns if self.resumed else ()
        self.layout = Layout.of(source, settings, self.schema, met, added)
        self.runtime = self._runtime(source)
        if settings.jobs not in (None, 1) or settings.scheduler is not None:
            self._start_workers()
        self.backtest = None
        is_backtest = self.resumed is None and settings.asking is None
        if is_backtest and Backtest.applies(learner := self.runtime.learner, settings, self.layout):
            self.backtest = Backtest(learner, settings, self.layout, self.schema.delay or 0)

    def carry_out(self, progress: Progress, histograms: Histograms | None) -> RunSummary:
        """Decide the rows, and give the summary."""
        settings, runtime, layout = self.settings, self.runtime, self.layout
        rows_before, outcomes_before = runtime.header.rows, Counter(runtime.header.outcomes)
        labels_before = runtime.learner.labels.seen()
        aggregate = Aggregate(
            runtime.learner.options,
            runtime.learner.labels,
            lambda: runtime.learner.clock.zone,
            histograms=histograms,
        )
        self.counter = SinglePass(aggregate, attacked=bool(settings.inject))
        stopped = self._decide_until_stopped(progress)

        reader = MonitoringView(runtime.reader())
        saved, summaries = reader.state(), reader.models()
        counted = self.counter.finish(reader.models)
        backtest = self.backtest.findings() if self.backtest and not stopped else None
        found = notes.as_run(counted, saved, summaries, settings.source, backtest)
        found.delay, found.attack, found.out = self.schema.delay or 0, settings.inject, settings.out
        found.stopped, found.bad_lines = stopped, self.bad_lines
        found.columns += self._columns_set_aside(found.columns)
        found.notes += runtime.learner.clock.notes() + notes.on_unknown_columns(layout.unknown)
        found.notes += notes.on_new_labels(runtime.learner.labels, labels_before)
        if settings.asking:
            asked = model_reviews.summarise(runtime.reader(), settings.asking.model)
            found.notes += asked.notes
            found.asked = asdict(asked)
        if settings.state:
            found.state = saved.after_run(summaries, settings.state)
            found.state.decided_before = found.rows - (saved.rows - rows_before)
            outcomes = Counter(runtime.header.outcomes) - outcomes_before
            found.state.outcomes = {str(outcome): count for outcome, count in outcomes.items()}
        found.seconds = time.perf_counter() - self.started
        return found

    def _start_workers(self) -> None:
        jobs, scheduler = self.settings.jobs, self.settings.scheduler
        if self.runtime.header.key_column is None:
            option = "--jobs" if scheduler is None else "--scheduler"
            raise InputError(f"{option} needs --key: one model takes its rows one by one")
        self.runtime.use_workers(self.stack.enter_context(open_workers(jobs, scheduler)))

    def _decide_until_stopped(self, progress: Progress) -> str | None:
        """Decide the source's rows. Gives the name of whatever stopped that before their end."""
        source = self.source
        decide, batches = self._decider(self._batches(source))

        def stop() -> None:
            if not decide.rows:  # Nothing to keep, and compiling is slow to wait for.
                raise KeyboardInterrupt
            source.stop()

        with flow.deferred_signals(stop) as signals:
            try:
                until_signal = takewhile(lambda _: not signals, batches)
                self._decide_all(until_signal, decide, progress)
            except BrokenPipeError:
                self._commit(decide, ExitStack())
                return "closed-pipe"
            return next(iter(signals), None)

    def _columns_set_aside(self, met: list[ColumnSummary]) -> list[ColumnSummary]:
        """The input's columns that the model was not given."""
        layout, known = self.layout, {name_key(column.name) for column in met}
        roles = {layout.label: "label", layout.id: "id", layout.label_time: "label time"}
        roles[layout.action] = "action"
        for name in (*layout.ignored, *layout.unknown):
            roles.setdefault(name, "ignored")
        return [
            ColumnSummary(name, role)
            for name, role in roles.items()
            if name and name_key(name) not in known
        ]

    def complain(self, error: InputError) -> None:
        self.bad_lines += 1
        self._complain(error)

    def _opened(self, new: Runtime | None = None) -> Runtime:
        """The state's file, made from any `new`. A first run that fails leaves no file."""
        assert self.settings.state is not None
        runtime = open_state(
            self.settings.state, (lambda: new) if new else None, must_be_new=bool(new)
        )
        runtime.name_source(source_name(self.settings.source))

        def close(failure: Any, *_: Any) -> None:
            runtime.close(finish=False, delete=bool(new and failure and not runtime.header.rows))

        self.stack.push(close)
        return runtime

    def _columns_met(self) -> list[Any]:
        """The columns that a saved model has been given so far."""
        if self.resumed is None:
            return []
        met = merged_columns(self.resumed.summaries(), self.resumed.header.key_column)
        self.schema.key = self.resumed.header.key_column
        if self.schema.columns is None and self.resumed.header.rows:  # Saved from Python.
            self.schema.columns = [column.name for column in met]
        return met

    def _adopt_label_column(self, source: io.Source) -> None:
        """A model that only `demur label` has given labels knows its label column from there."""
        column = self.schema.label_file.get("label")
        if column and not (self.settings.label or self.schema.label):
            ignored = map(name_key, [*self.settings.ignore, *self.schema.ignore])
            if name_key(column) not in ignored and not is_positional(column):
                self.schema.label = column if source.open_ended else find(source, column)

    def _runtime(self, source: io.Source) -> Runtime:
        settings, schema, runtime = self.settings, self.schema, self.resumed
        if runtime is None:
            runtime = Runtime.new(models.new_learner(settings, source), self.layout.key)
            if not self.layout.key:
                runtime.learner.register_columns(self.layout.features)
        else:
            models.check_agrees(runtime.learner, settings, source)
            if self.layout.key and not runtime.header.key_column:
                raise single_model()
        learner = runtime.learner
        learner.labels.settle_na(settings.na)
        delay = None if settings.delay is None else learner.check_delay(settings.delay)
        if schema.delay is not None and delay not in (None, schema.delay):
            raise contradiction("delay", delay, schema.delay)
        schema.delay = learner.check_delay(schema.delay or delay or 0)
        self.layout.remember(schema)
        self.output_labels = models.all_labels(runtime, settings, self.layout, self.reading)
        return self._opened(runtime) if settings.state and self.resumed is None else runtime

    def _open(self, again: bool = False) -> io.Source:
        return io.read(
            self.settings.source,
            label=self.settings.label,
            expected_columns=self.schema.columns,
            on_bad_line=None if again else self.complain,
            **self.reading,
        )

    def _batches(self, source: io.Source) -> Iterator[Batch]:
        tables = iter(source)
        if self.layout.key and not self.settings.piped:
            tables = flow.gathered(tables, self._batch_bytes)
        return map(self.layout.split, tables)

    def _batch_bytes(self, sample: pa.Table) -> int:
        """How much to decide at once. Each key's turn has a fixed cost, more so if it is packed."""
        keys = len(sample[self.layout.key].unique())
        each = 1 if keys <= MAX_OPEN else 4
        return min(max(each * keys, 16), 64) * _MEGABYTE

    def _decider(self, batches: Iterator[Batch]) -> tuple[Decider, Iterator[Batch]]:
        settings, delay = self.settings, self.schema.delay or 0
        how = self.runtime, delay, settings
        if settings.inject:
            from demur.simulate.attacks import Attack

            rate = INJECT_RATE if settings.inject_rate is None else settings.inject_rate
            attack = Attack(settings.inject, rate, settings.seed or 0)
            return deciders.Attacked(*how, attack), batches
        if settings.asking:
            if settings.state and not self.layout.id:
                raise InputError("--ask with --state needs --id, so that no row is paid for twice")
            return asking.Asker(*how), asking.in_small_batches(batches)
        if not settings.state:
            return Decider(*how), batches
        if self.layout.id:
            return deciders.ById(*how), batches
        if settings.piped:
            (batches,) = tee(batches, 1)
            return deciders.ByContent(*how).look_ahead(copy(batches)), batches
        with self._open(again=True) as again:
            return deciders.ByContent(*how).look_ahead(self._batches(again)), batches

    def _decide_all(self, batches: Iterator[Batch], decide: Decider, progress: Progress) -> None:
        """Send each batch through the decider to the sinks.

        A file's run is all or nothing, and is committed just before its output appears. What is
        printed, came through a pipe or was paid for is committed before it is written.
        """
        settings, runtime, out = self.settings, self.runtime, self.settings.out
        with ExitStack() as whole, ExitStack() as stack:
            if settings.state and not (settings.piped or settings.asking or out == STANDARD_STREAM):
                whole.enter_context(runtime.transaction())
            if out:
                commit = lambda: self._commit(decide, whole)  # noqa: E731
                writer = stack.enter_context(io.write_decisions(out, before_replace=commit))
            options = runtime.learner.options

            def sink(decided: Decided) -> None:
                self.counter.add(sinks.row_page(decided))
                if out:
                    table = sinks.output_table(decided, options, self.output_labels)
                    if settings.asking:
                        table = table.add_column(1, "label", asking.final_labels(decided))
                    writer.write(table)

            send: Callable[[Decided], None] = sink
            if not settings.piped:  # A closed pipe must be noticed at once.
                batches = stack.enter_context(flow.read_ahead(batches))
                send = stack.enter_context(flow.write_behind(sink))
            for batch in batches:
                for decided in self._decided(decide, batch):
                    send(decided)
                progress(decide.rows, self.source.progress())
            if not (decide.rows or self.bad_lines):
                raise InputError(f"{source_name(settings.source)} has a header but no rows")
            stack.close()
            if not out:
                self._commit(decide, whole)

    def _decided(self, decide: Decider, batch: Batch) -> Iterator[Decided]:
        if (self.settings.state or self.settings.asking) and not decide.rows:
            self.runtime.use_schema(self.schema, self.layout.unknown)
        if isinstance(decide, asking.Asker):
            batch = decide.ask(batch)
        if self.settings.piped:
            yield from pipes.decided(decide, batch, self.complain)
            return
        with self.runtime.transaction() if self.settings.state else nullcontext():
            decided = decide(batch)
        decide.rows += len(batch.features)
        if self.backtest:
            self.backtest.add(batch, decided)
        yield decided

    def _commit(self, decide: Decider, whole: ExitStack) -> None:
        """Save the state, and end any transaction that `whole` holds around the run."""
        if self.settings.state:
            with self.runtime.transaction():
                decide.finish()
                self.runtime.finish()
        whole.close()
