"""`demur label`: give a file's labels to the rows that await them in a saved state."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from typing import Any

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import asdict

from demur import io
from demur.commands.columns import cells, find
from demur.commands.settings import single_model
from demur.core.decisions import Outcome
from demur.core.driver import is_labelled
from demur.errors import InputError
from demur.features.cells import name_key
from demur.io import is_positional
from demur.monitoring import advice, notes
from demur.monitoring.metrics import ConfusionCounts
from demur.monitoring.rows import decided_rows
from demur.monitoring.summaries import LabellingSummary, LabelResults
from demur.monitoring.wording import source_name
from demur.runtime.labelling import LabelBatch
from demur.runtime.monitoring_view import MonitoringView
from demur.runtime.opening import changing
from demur.runtime.reader import RecordReader
from demur.runtime.requests import NewLabel
from demur.runtime.runtime import Runtime
from demur.runtime.schema import InputSchema

_EXAMPLES = 5
_TAKEN = (Outcome.LEARNED, Outcome.CORRECTED, Outcome.EXPIRED)


@dataclass(frozen=True)
class LabelOptions:
    """What `demur label` is asked to do. A column that is None was not named."""

    source: str
    id: str | None = None
    label: str | None = None
    key: str | None = None
    label_time: str | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    na: str | None = None
    correct: bool = False
    force: bool = False
    dry_run: bool = False
    time_format: str | None = None
    label_source: str | None = None
    label_for_all: str | None = None
    """The label of every id in the file, which then needs no column of labels."""


Columns = dict[str, str | None]
"""A file's columns by part: id, label, key and label_time."""

Learned = tuple[Sequence[NewLabel], list[Outcome]]
"""Some labels, and what became of each."""


class LabelFile(Struct):
    """A file of labels that has been read whole, for a served state."""

    asked: LabelOptions
    columns: Columns
    labels: list[NewLabel]


def label_stopped_state(path: str, asked: LabelOptions) -> LabellingSummary:
    """Give a file's labels to a state that no server has, reading it a table at a time."""
    with changing(path, asked.dry_run) as runtime:
        with runtime.transaction(), _opened(runtime.reader(), asked) as (columns, lists):

            def add_to(batch: LabelBatch) -> Iterator[Learned]:
                return ((new, batch.add(new, is_last=False)) for new in lists)

            found = _give(runtime, asked, columns, add_to, None)
            runtime.finish()
        return label_summary(runtime, found, path)


def read_labels(reader: RecordReader, asked: LabelOptions) -> LabelFile:
    """Read a file of labels for a state."""
    with _opened(reader, asked) as (columns, lists):
        return LabelFile(asked, columns, [new for some in lists for new in some])


def give_file(runtime: Runtime, file: LabelFile, name: str | None = None) -> LabelResults:
    """Give a file's labels to a served state, as one batch that is called `name`."""
    return _give(runtime, file.asked, file.columns, lambda x: x.add_in_turns(file.labels), name)


def label_summary(runtime: Runtime, found: LabelResults, path: str) -> LabellingSummary:
    """What a file's labels did, with the state as it now is."""
    view = MonitoringView(runtime.reader())
    status = view.state().ledger_status(view.models())
    return LabellingSummary(**asdict(found), **asdict(status), state=view.counts(path))


@contextmanager
def _opened(
    reader: RecordReader, asked: LabelOptions
) -> Iterator[tuple[Columns, Iterator[list[NewLabel]]]]:
    schema, key_column = reader.schema, reader.header.key_column
    if asked.key and key_column is None:
        raise single_model()
    heading = asked.label or schema.label_file.get("label") or schema.label
    with io.read(asked.source, label=heading, **asked.reading) as source:
        columns = label_columns(source, asked, schema, key_column)
        _check_columns(source, asked, schema, columns)
        if asked.time_format and not columns["label_time"]:
            raise InputError("--time-format needs the column of the labels' times: --label-time")
        yield columns, (labels_in(table, columns, asked) for table in source)


def _give(
    runtime: Runtime,
    asked: LabelOptions,
    columns: Columns,
    add_to: Callable[[LabelBatch], Iterable[Learned]],
    name: str | None,
) -> LabelResults:
    """Learn one batch of labels, which `add_to` adds a part at a time, and count the results."""
    schema, learner, first_event = deepcopy(runtime.schema), runtime.learner, runtime.header.event
    labels, labels_before, tally = learner.labels, learner.labels.seen(), _LabelTally(runtime)
    parser = learner.clock.label_parser(asked.time_format)
    with runtime.label_batch(name or source_name(asked.source), asked.force, parser) as batch:
        labels.settle_na(asked.na)
        for new, outcomes in add_to(batch):
            tally.add(new, outcomes, batch.rows)
    schema.label_file = {part: columns[part] for part in ("id", "label", "label_time")}
    if not asked.label_for_all:
        runtime.use_schema(schema)
    metrics = tally.counts.select(len(labels.names)).metrics(labels.names)
    remarks = labels.notes() + notes.on_new_labels(labels, labels_before)
    if amended := runtime.reader().unlearned_corrections(first_event):
        remarks.append(
            f"{amended:,} of the old labels were learned before the oldest snapshot. The ledgers "
            "are corrected, but the model cannot unlearn them."
        )
    return LabelResults(
        source=asked.source,
        dry_run=asked.dry_run,
        outcomes={outcome.value: tally.outcomes[outcome] for outcome in Outcome},
        examples=tally.examples,
        error=metrics.error,
        guess_error=metrics.guess_error,
        wrong_answers=tally.wrong_answers,
        notes=remarks,
        advice=advice.on_labels(metrics, learner.options, labels),
    )


class _LabelTally:
    """What became of a file's labels, and how the decisions on their rows fared."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self.outcomes, self.counts = runtime, Counter[str](), ConfusionCounts()
        self.examples: dict[str, list[Any]] = {}
        self.wrong_answers = 0

    def add(self, labels: Sequence[NewLabel], outcomes: list[Outcome], rows: list[Any]) -> None:
        for new, outcome in zip(labels, outcomes, strict=True):
            self.outcomes[outcome] += 1
            if outcome is not Outcome.LEARNED and self.outcomes[outcome] <= _EXAMPLES:
                self.examples.setdefault(outcome, []).append(new.id)
        taken = [row for row, outcome in zip(rows, outcomes, strict=True) if outcome in _TAKEN]
        decisions, learner = self._runtime.reader().decisions(taken), self._runtime.learner
        predictions, truth, answered = decisions.predictions, decisions.truth, decisions.answered
        self.wrong_answers += int((answered & (predictions["guess"] != truth)).sum())
        # Neither reports nor labels that nobody asked for are a fair sample of the answers.
        if not learner.clock.assumes:
            asked = is_labelled(learner.feedback, answered, predictions["audit"])
            self.counts.add(decided_rows(predictions[asked], truth[asked]))


def labels_in(table: pa.Table, columns: Columns, asked: LabelOptions) -> list[NewLabel]:
    """The labels in one of a file's tables."""
    blank = [None] * len(table)
    ids, labels, keys, times = (
        cells(table, x).to_pylist() if x else blank for x in columns.values()
    )
    if columns["key"]:  # A blank cell stands for the empty key.
        keys = ["" if key is None else key for key in keys]
    if asked.label_for_all:
        labels = [asked.label_for_all] * len(table)
    new_label = partial(NewLabel, source=asked.label_source)
    return list(map(new_label, ids, labels, repeat(asked.correct), keys, times))


def label_columns(
    source: io.Source, asked: LabelOptions, schema: InputSchema, key_column: str | None
) -> Columns:
    """The file's columns by part: the one named now, or else one that was named before, or None."""
    earlier = {
        part: [schema.label_file.get(part), getattr(schema, part), part] for part in ("id", "label")
    } | {
        "key": [key_column, key_column and "key"],
        "label_time": [schema.label_file.get("label_time"), schema.label_time],
    }
    columns = {}
    for part, names in earlier.items():
        found = (find(source, name) for name in names if name)
        given = getattr(asked, part)
        columns[part] = source.resolve(given) if given else next(filter(None, found), None)
    return (columns | {"label": None}) if asked.label_for_all else columns


def _check_columns(
    source: io.Source, asked: LabelOptions, schema: InputSchema, columns: Columns
) -> None:
    for part in ("id",) if asked.label_for_all else ("id", "label"):
        if columns[part] is None:
            listed = ", ".join(repr(column[:40]) for column in source.columns[:40])
            raise InputError(
                f"name the {part} column of {source.name} with --{part}. It has {listed}"
            )
    if (label := columns["label"]) is None:
        return
    if label == columns["id"]:
        raise InputError(f"{label!r} cannot be both the label and the id")
    if name_key(label) in map(name_key, schema.columns or ()) and not is_positional(label):
        raise InputError(
            f"the model was given {label!r} as a feature, so it cannot be the label too. "
            "Start a new state, and name that column with --label"
        )
