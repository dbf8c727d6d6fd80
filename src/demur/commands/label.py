"""`demur label`: give a file's labels to the rows that await them in a saved state."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import asdict

from demur import io
from demur.commands import states
from demur.commands.columns import cells, find
from demur.commands.states import Told
from demur.core.contract import Reason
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
from demur.store import teaching
from demur.store.monitoring_reader import RecordReader
from demur.store.recovery import Names
from demur.store.state import State
from demur.store.teaching import Giving

_EXAMPLES = 5
_TAKEN = (Outcome.LEARNED, Outcome.CORRECTED)


@dataclass(frozen=True)
class Labelling:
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


def teach(path: str, asked: Labelling) -> LabellingSummary:
    with states.changing(path, asked.dry_run) as model:
        state = model._state
        with state.transaction():
            found = teach_state(state, asked)
            state.finish()
        reader = RecordReader(state.record, state)
        saved, models = reader.state(), reader.models()
        return LabellingSummary(
            **asdict(found), **asdict(saved.ledger_status(models)), state=saved.counts(models, path)
        )


def teach_state(state: State, asked: Labelling, name: str | None = None) -> LabelResults:
    """Within a transaction, so that nothing is kept unless all goes well."""
    told, labels_before = Told.of(state.record), state.labels.seen()
    if asked.key and state.key_column is None:
        raise InputError("--key contradicts the saved state, which holds a single model")
    state.labels.settle_na(asked.na)
    heading = asked.label or told.taught.get("label") or told.label
    with (
        io.read(asked.source, label=heading, **asked.reading) as source,
        state.record.batches_from(name or source_name(asked.source)),
    ):
        lesson = _Lesson(state, asked, _columns(source, asked, told, state.key_column))
        for table in source:
            lesson.give(table)
        if not asked.force:
            lesson.check.refuse_if_swapped()
    told.taught = {part: lesson.columns[part] for part in ("id", "label", "label_time")}
    told.keep(state.record)
    metrics = lesson.counts.select(len(state.labels.names)).metrics(state.labels.names)
    remarks = state.labels.notes() + notes.on_new_labels(state.labels, labels_before)
    if amended := state.record.database.value(
        "SELECT count(*) FROM labels WHERE event > ? AND replaced IS NOT NULL AND NOT relearned",
        lesson.first_event,
    ):
        remarks.append(
            f"{amended:,} of the old labels were learned before the oldest snapshot. The ledgers "
            "are corrected, but the model cannot unlearn them."
        )
    return LabelResults(
        source=asked.source,
        dry_run=asked.dry_run,
        outcomes={outcome.value: lesson.outcomes[outcome] for outcome in Outcome},
        examples=lesson.examples,
        error=metrics.error,
        guess_error=metrics.guess_error,
        wrong_answers=lesson.wrong_answers,
        notes=remarks,
        advice=advice.on_labels(metrics, state.shared.options, state.labels),
    )


class _Lesson:
    def __init__(self, state: State, asked: Labelling, columns: dict[str, str | None]) -> None:
        self.state, self.correct, self.columns = state, asked.correct, columns
        self.outcomes, self.counts, self.check = (
            Counter[str](),
            ConfusionCounts(),
            teaching.SwapCheck(state),
        )
        self.examples: dict[str, list[Any]] = {}
        self.wrong_answers = 0
        self.parser = state.shared.clock.label_parser(asked.time_format)
        if asked.time_format and not columns["label_time"]:
            raise InputError("--time-format needs the column of the labels' times: --label-time")
        self.first_event = state.record.header.event

    def give(self, table: pa.Table) -> None:
        state, first = self.state, self.outcomes.total() + 1
        columns: list[Any] = [n and cells(table, n).to_pylist() for n in self.columns.values()]
        ids, labels, keys, times = columns
        rows = teaching.find_all(state, ids, keys)
        known = teaching.times_of(state, times, rows, first, self.parser)
        hows = [Giving(self.correct, time) for time in known]
        outcomes = teaching.teach_all(state, rows, labels, hows)
        self.check.add(rows, labels, outcomes)
        taken, truth = [], []
        for id, row, label, outcome in zip(ids, rows, labels, outcomes, strict=True):
            self.outcomes[outcome] += 1
            if row and outcome in _TAKEN:
                taken.append(row)
                truth.append(state.labels.find(state.renamed(label)))
            if outcome is not Outcome.LEARNED and self.outcomes[outcome] <= _EXAMPLES:
                self.examples.setdefault(outcome, []).append(id)
        predictions = Names(state.record).predictions(state.labels, taken)
        codes, answered = np.array(truth, np.int16), predictions["reason"] == Reason.ANSWERED
        self.wrong_answers += int((answered & (predictions["guess"] != codes)).sum())
        # Neither reports nor labels that nobody asked for are a fair sample of the answers.
        if not state.shared.clock.assumes:
            asked = is_labelled(state.shared.feedback, answered, predictions["audit"])
            self.counts.add(decided_rows(predictions[asked], codes[asked]))
        state.flush()


def _columns(
    source: io.Source, asked: Labelling, told: Told, key_column: str | None
) -> dict[str, str | None]:
    """Each is the column named now, or else the first that the file has of those named before."""
    earlier = {
        part: [told.taught.get(part), getattr(told, part), part] for part in ("id", "label")
    } | {
        "key": [key_column, key_column and "key"],
        "label_time": [told.taught.get("label_time"), told.label_time],
    }
    columns = {}
    for part, names in earlier.items():
        found = (find(source, name) for name in names if name)
        given = getattr(asked, part)
        columns[part] = source.resolve(given) if given else next(filter(None, found), None)
        if columns[part] is None and part in ("id", "label"):
            listed = ", ".join(repr(column[:40]) for column in source.columns[:40])
            raise InputError(
                f"name the {part} column of {source.name} with --{part}. It has {listed}"
            )
    label = str(columns["label"])
    if label == columns["id"]:
        raise InputError(f"{label!r} cannot be both the label and the id")
    if name_key(label) in map(name_key, told.columns or ()) and not is_positional(label):
        raise InputError(
            f"the model was given {label!r} as a feature, so it cannot be the label too. "
            "Start a new state, and name that column with --label"
        )
    return columns
