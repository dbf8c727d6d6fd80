"""The list of batches, as `demur log` gives it, and undoing one."""

from typing import Any

from starlette.responses import Response

from demur.errors import number_of
from demur.runtime.reader import RecordReader
from demur.service.endpoints import Call, converted
from demur.service.limits import Refusal
from demur.service.messages import Count
from demur.service.pages.rendering import Page, go_to, page
from demur.storage.records import CORRECT, LABEL, LAST_EVENT, RUN, SET, StoredBatch

_BATCHES = 50
_UNDOABLE = {RUN: "row", LABEL: "label", CORRECT: "correction", SET: "change"}  # What each counts.


async def show(call: Call) -> Response:
    """List the latest batches."""
    until = call.query("until", Count, LAST_EVENT)

    def work(reader: RecordReader) -> Response:
        batches = [_described(reader, batch) for batch in reader.batches(until, _BATCHES + 1)]
        older = batches[_BATCHES]["batch"] if batches[_BATCHES:] else None
        return page(call, "batches", batches=batches[:_BATCHES], older=older)

    return await call.service.reader.run(work)


async def confirm_undoing(call: Call) -> Response:
    """Say what undoing a batch would do, and ask first."""
    number = call.query("batch", Count, 0)

    def work(reader: RecordReader) -> Response:
        for batch in reader.batches(number, 1):
            if batch.batch == number and (found := _described(reader, batch))["can_undo"]:
                return page(call, "unbatch", batch=found)
        raise Refusal(404, f"there is no batch {number} that can be undone")

    return await call.service.reader.run(work)


async def undo(call: Call) -> Response:
    """Undo a batch."""
    number = converted("batch", call.form.get("batch"), Count)
    await call.service.writer.change(lambda runtime: runtime.undo(number))
    return go_to("batches", f"Batch {number} was undone, and the model has unlearned it.")


def _described(reader: RecordReader, batch: StoredBatch) -> dict[str, Any]:
    contents = batch.kind.capitalize()
    if noun := _UNDOABLE.get(batch.kind):
        contents = number_of(batch.count, noun)
    return reader.describe(batch) | {
        "when": reader.zone.shown(batch.at),
        "contents": contents,
        "can_undo": batch.kind in _UNDOABLE and not batch.undone,
    }


ENDPOINTS = [
    Page("GET", "/batches", show),
    Page("GET", "/unbatch", confirm_undoing),
    Page("POST", "/unbatch", undo),
]
