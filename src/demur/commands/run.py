"""`demur run`: decide a file's rows in order, write the decisions, then save the model."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from copy import copy
from itertools import takewhile, tee
from pathlib import Path
from typing import Any

from demur import checkpoint, io
from demur.commands import deciders, flow, models, summary
from demur.commands.columns import Batch, Layout, find
from demur.commands.deciders import Decided, Decider
from demur.commands.executors import open_executor
from demur.commands.keyed import Keyed, open_state, shared_part
from demur.commands.settings import STANDARD_STREAM, Settings, contradiction
from demur.commands.sinks import Tally, output_table
from demur.encoding.cells import name_key
from demur.errors import InputError
from demur.io import is_positional
from demur.learners.model import Model

INJECT_RATE = 0.5

Progress = Callable[[int, float | None], None]
"""Hears the rows done so far, and their share of the input if that is known."""

Watcher = Callable[[Decided], None]
"""Sees every batch of decisions, in order."""


def run(
    settings: Settings,
    progress: Progress = lambda rows, share: None,
    watch: Watcher = lambda decided: None,
) -> dict[str, Any]:
    """Do the run, and give its summary as JSON values."""
    if settings.label is None and settings.state is None:
        raise InputError("name the label column with --label, or a saved model with --state")
    with checkpoint.locked(settings.state) if settings.state else nullcontext():
        return _Run(settings, watch).finish(progress)


class _Run:
    def __init__(self, settings: Settings, watch: Watcher) -> None:
        self.settings, self.watch, self.started = settings, watch, time.perf_counter()
        resumed = settings.state is not None and os.path.lexists(settings.state)
        self.resumed = open_state(str(settings.state)) if resumed else None
        self.saved = _saved_settings(self.resumed) if self.resumed else {}
        self.delay = self.saved.setdefault("delay", settings.delay or 0)
        if settings.delay not in (None, self.delay):
            raise contradiction("delay", settings.delay, self.delay)
        # How to read a file is remembered for its kind, and may always be said again.
        kind = "".join(Path(settings.source).suffixes[-1:]).lower()
        self.reading = self.saved.setdefault("reading", {}).setdefault(kind, {})
        self.reading.update(settings.reading)
        self.tally = Tally()

    def finish(self, progress: Progress) -> dict[str, Any]:
        settings = self.settings
        with self._open() as source, ExitStack() as workers:
            self.source_name = source.name
            self._adopt_taught_label(source)
            met = self.resumed.columns() if self.resumed else []
            layout = self.layout = Layout.of(source, settings, self.saved, met)
            model = self.model = self._model(source)
            if isinstance(model, Keyed):
                executor = open_executor(settings.jobs, settings.scheduler)
                model.executor = workers.enter_context(executor)
            elif settings.jobs not in (None, 1) or settings.scheduler is not None:
                option = "--jobs" if settings.scheduler is None else "--scheduler"
                raise InputError(f"{option} needs --key: one model takes its rows one by one")
            rows_before, outcomes_before = model.rows, Counter(model.outcomes)
            labels_before = model.labels.seen()
            decide, batches = self._decider(self._batches(source))

            def stop() -> None:
                if not decide.rows:  # Nothing to keep, and compiling is slow to wait for.
                    raise KeyboardInterrupt
                source.stop()

            with flow.deferred_signals(stop) as signals:
                try:
                    until_signal = takewhile(lambda _: not signals, batches)
                    self._pump(until_signal, decide, lambda rows: progress(rows, source.progress()))
                    stopped = next(iter(signals), None)
                except BrokenPipeError:
                    stopped = "closed-pipe"
                except InputError:
                    # Rows that came through a pipe and were answered will not come again.
                    if settings.piped and settings.out == STANDARD_STREAM and decide.rows:
                        self._save()
                    raise
                self._save()

        shared = shared_part(model)
        figures = self.tally.figures(shared)
        found = {
            "source": settings.source,
            "learner": shared.name,
            "options": shared.options,
            "delay": self.delay,
            "attack": settings.inject,
            **figures,
            "targets": summary.targets(shared, figures),
            "columns": summary.columns(model, layout),
            "notes": summary.notes(model, layout, figures)
            + summary.new_labels(model, labels_before),
            "stopped": stopped,
            "out": settings.out,
            "seconds": time.perf_counter() - self.started,
        }
        if settings.state:
            found["state"] = {
                "path": settings.state,
                **summary.state(model),
                "decided_before": decide.rows - (model.rows - rows_before),
                "outcomes": dict(Counter(model.outcomes) - outcomes_before),
            }
        return found

    def _adopt_taught_label(self, source: io.Source) -> None:
        """A model that only `demur label` has taught knows its label column from there."""
        taught = self.resumed.metadata.get("taught", {}).get("label") if self.resumed else None
        if taught and not (self.settings.label or self.saved.get("label")):
            ignored = map(name_key, [*self.settings.ignore, *self.saved.get("ignore", ())])
            if name_key(taught) not in ignored and not is_positional(taught):
                self.saved["label"] = taught if source.open_ended else find(source, taught)

    def _model(self, source: io.Source) -> Model | Keyed:
        if self.resumed:
            models.check_agrees(shared_part(self.resumed), self.settings, source)
        model = self.resumed or models.new_model(self.settings, source)
        model.labels.settle_na(self.settings.na)
        shared_part(model).check_delay(self.delay)
        if self.layout.key and not isinstance(model, Keyed):
            return Keyed(model, self.layout.key)
        return model

    def _open(self) -> io.Source:
        return io.read(
            self.settings.source,
            label=self.settings.label,
            expected_columns=self.saved.get("columns"),
            **self.reading,
        )

    def _batches(self, source: io.Source) -> Iterator[Batch]:
        tables, model, key = iter(source), self.model, self.layout.key
        if isinstance(model, Keyed) and not self.settings.piped:
            tables = flow.gathered(tables, lambda table: model.batch_bytes(table[key]))
        return map(self.layout.split, tables)

    def _decider(self, batches: Iterator[Batch]) -> tuple[Decider, Iterator[Batch]]:
        settings, model = self.settings, self.model
        if settings.inject and isinstance(model, Model):
            from demur.simulate.attacks import Attack

            rate = INJECT_RATE if settings.inject_rate is None else settings.inject_rate
            attack = Attack(settings.inject, rate, settings.seed or 0)
            return deciders.Attacked(model, self.delay, attack), batches
        if not settings.state:
            return Decider(model, self.delay), batches
        if self.layout.id:
            return deciders.ById(model, self.delay), batches
        if settings.piped:
            (batches,) = tee(batches, 1)
            return deciders.ByContent(model, self.delay, copy(batches)), batches
        with self._open() as again:
            return deciders.ByContent(model, self.delay, self._batches(again)), batches

    def _pump(self, batches: Iterator[Batch], decide: Decider, tick: Callable[[int], None]) -> None:
        """Send each batch through the decider to the sinks, and commit the output."""
        with ExitStack() as stack:
            out = self.settings.out
            writer = stack.enter_context(io.write_decisions(out)) if out else None

            def sink(decided: Decided) -> None:
                self.tally.add(decided)
                self.watch(decided)
                if writer:
                    writer.write(output_table(decided))

            send: Callable[[Decided], None] = sink
            if not self.settings.piped:  # A closed pipe must be noticed at once.
                batches = stack.enter_context(flow.read_ahead(batches))
                send = stack.enter_context(flow.write_behind(sink))
            for batch in batches:
                send(decide(batch))
                tick(decide.rows)
            if not decide.rows:
                raise InputError(f"{self.source_name} has a header but no rows")

    def _save(self) -> None:
        if self.settings.state:
            self.layout.remember(self.saved)
            self.model.metadata["run"] = self.saved
            self.model.save(self.settings.state)


def _saved_settings(model: Model | Keyed) -> dict[str, Any]:
    """What earlier runs were told. A model saved from Python knows only its columns."""
    met = [column.name for column in model.columns()]
    return model.metadata.get("run") or ({"columns": met} if met else {})
