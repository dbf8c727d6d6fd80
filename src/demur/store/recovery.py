"""Bringing the models up to date from a checkpoint, by replaying the record as it now reads.

Opening a state, undoing, correcting and forgetting all come to this. Recorded decisions stand.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from demur.core.batch import plan_of
from demur.core.contract import NO_LABEL, PREDICTION, Prediction, Records
from demur.core.decisions import REASONS
from demur.core.pending import NEVER
from demur.errors import InputError
from demur.features.frames import table_of_dicts
from demur.features.labels import Labels
from demur.features.serialization import cells_from, label_text
from demur.store.lines import BY_REVIEW, WAITING, WITHHELD, LabelLine, RowLine, SettingsLine
from demur.store.record import Record, options_in
from demur.store.streams import Stream, Streams

_WINDOW = 20_000  # Events read at a time.
_FEW_ROWS = 16  # Up to here, a row at a time is quicker.
_REASON_CODES = {reason: code for code, reason in enumerate(REASONS)}


class Names:
    """Label codes for the record's text. A label keeps the type that it first came in."""

    def __init__(self, record: Record) -> None:
        names = (record.header.labels or {}).get("names", ())
        self._typed = {label_text(name): name for name in names}

    def label(self, labels: Labels, text: str | None) -> int:
        if text is None:
            return NO_LABEL
        name = self._typed.get(text, text)
        labels.reserve(name)  # It was a label then, even if it reads as a blank.
        return labels.code(name)

    def guess(self, labels: Labels, text: str | None) -> int:
        with suppress(InputError):  # A label that was undone, for which there is no longer room.
            return NO_LABEL if text is None else labels.reserve(self._typed.get(text, text))
        return 0

    def predictions(self, labels: Labels, lines: Sequence[RowLine]) -> Records:
        codes = {text: self.guess(labels, text) for text in dict.fromkeys(x.guess for x in lines)}
        predictions = np.zeros(len(lines), PREDICTION)
        predictions["guess"] = [codes[line.guess] for line in lines]
        predictions["reason"] = [_REASON_CODES[line.reason] for line in lines]
        for field in ("risk", "audit", "priority"):
            predictions[field] = _column(lines, field, math.nan)
        return predictions


def catch_up(record: Record, streams: Streams, start: int, stops: Sequence[int]) -> Iterator[int]:
    """Replay the events after `start`, pausing just after each of `stops`."""
    database, last, names = record.database, record.header.event, Names(record)
    if start == last:
        return
    corrected = database.select(LabelLine, "WHERE replaced IS NOT NULL ORDER BY event")
    final = {line.row: line.label for line in corrected if line.relearned}
    changes = {line.event for line in database.select(SettingsLine, "WHERE event > ?", start)}
    for stop in sorted({*range(start + _WINDOW, last, _WINDOW), *changes, *stops, last}):
        by_key: dict[str, list[Any]] = defaultdict(list)
        for kind in (RowLine, LabelLine):
            for line in database.select(kind, "WHERE event > ? AND event <= ?", start, stop):
                by_key[line.key].append(line)  # type: ignore[attr-defined]
        for key, lines in by_key.items():
            lines.sort(key=lambda line: line.event)
            _replay(record, streams.open(key), lines, names, final.get)
        if stop in changes:
            streams.configure(options_in(record.settings(stop)))
        if stop in stops:
            yield stop
        start = stop


def amend(stream: Stream, names: Names, row: RowLine, old: str, new: str) -> None:
    """Correct the counts for a label that cannot be unlearned."""
    learner, stream.changed = stream.learner, True
    codes = names.label(learner.labels, old), names.label(learner.labels, new)
    prediction = Prediction(*names.predictions(learner.labels, [row])[0].item())
    learner.make_room(learner.engine.width)
    learner.amend(row.number, prediction, *codes)


def _replay(
    record: Record, stream: Stream, lines: list[Any], names: Names, final: Callable[..., Any]
) -> None:
    stream.changed = True
    stream.fetch([line.number for line in lines if isinstance(line, LabelLine)])
    rows: list[RowLine] = []
    for line in [*lines, None]:
        if rows and not (isinstance(line, RowLine) and line.number == rows[-1].number + 1):
            _replay_rows(stream, rows, names, final)
            rows = []
        if isinstance(line, RowLine):
            rows.append(line)
        elif line is not None and line.replaced is None:
            code = names.label(stream.learner.labels, final(line.row, line.label))
            time = math.nan if line.time is None else line.time
            stream.deliver(line.number, code, time, bool(line.reviewed))
        elif line is not None and not line.relearned:
            for row in record.database.select(RowLine, "WHERE event = ?", line.row):
                amend(stream, names, row, line.replaced, line.label)


def _replay_rows(
    stream: Stream, rows: list[RowLine], names: Names, final: Callable[..., Any]
) -> None:
    learner = stream.learner
    texts = [row.label and final(row.event, row.label) for row in rows]
    codes = {text: names.label(learner.labels, text) for text in dict.fromkeys(texts)}
    delivery = _column(rows, "delivery", WAITING)
    plan = plan_of(
        len(rows),
        time=_column(rows, "time", math.nan),
        sample_weight=_column(rows, "weight", 1.0),
        delay=_column(rows, "delay", NEVER),
        due_time=_column(rows, "label_time", NEVER),
        label=np.where(delivery == WITHHELD, NO_LABEL, [codes[text] for text in texts]),
        lasting=delivery == WAITING,
        volunteered=delivery != WAITING,
        reviewed=delivery == BY_REVIEW,
    )
    predictions = names.predictions(learner.labels, rows)
    cells = [cells_from(row.cells or "{}") for row in rows]
    learner.skip_to(rows[0].number - 1)  # Past rows that were undone or forgotten.
    stream.fetch_due(len(rows), np.fmax.reduce(plan["time"]), learner.pending_limit)
    if len(rows) > _FEW_ROWS:
        learner.run(table_of_dicts(cells), plan, predictions)
    else:
        for one in zip(cells, plan, predictions, strict=True):
            learner.rerun_one(*one)


def _column(lines: Sequence[RowLine], field: str, null: float) -> Any:
    return np.array([null if (cell := getattr(line, field)) is None else cell for line in lines])
