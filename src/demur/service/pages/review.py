"""One row at a time. The page has no guess, risk, reason or priority: each would mark an audit."""

from typing import Any

from starlette.responses import Response

from demur.core.decisions import Outcome
from demur.errors import InputError
from demur.features.serialization import label_text
from demur.runtime.reader import RecordReader
from demur.service import responses
from demur.service.access import Caller
from demur.service.endpoints import Call, Endpoint, converted, json
from demur.service.limits import MAX_NAME, MAX_NOTE, Refusal
from demur.service.messages import Count, LabelRequest
from demur.service.pages import shortcuts
from demur.service.pages.cells import cells_of
from demur.service.pages.rendering import Page, go_to, label_names, page
from demur.service.parts import Service
from demur.storage.records import StoredRow

_NOTICES = {
    "taken": "That row had been given a label meanwhile, so yours was not recorded.",
    "undone": "Your verdict was undone, and the model has unlearned it. Here is the row again.",
    "final": "That verdict can no longer be undone here. An administrator can correct it.",
}


async def show(call: Call) -> Response:
    """Show the row that this reviewer holds, or else the next that is free."""
    service = call.service
    labels = await shortcuts.in_order(service.documents, await service.view(label_names))

    def work(reader: RecordReader) -> Response:
        event = service.queue.next_for(call.caller.session, call.caller.name)
        row = None if event is None else reader.rows_at([event])[0]
        return page(
            call,
            "review",
            **_standing(service, reader, call.caller),
            **_of_row(reader, row, labels),
        )

    return await service.view(work)


async def give(call: Call) -> Response:
    """Record a reviewer's label."""
    service, form, name = call.service, call.form, call.caller.name
    event = converted("row", form.get("row"), Count)
    label = form.get("label", form.get("new_label", "")).strip()
    note = form.get("note", "").strip().replace("\r\n", "\n")
    if not 0 < len(label) <= MAX_NAME or len(note) > MAX_NOTE:
        raise Refusal(
            422, f"a label takes 1 to {MAX_NAME} characters, and a note at most {MAX_NOTE:,}"
        )

    def waiting(reader: RecordReader) -> tuple[StoredRow, str | None] | Response:
        if event in service.queue:
            (row,) = reader.rows_at([event])
            return row, responses.key_of(reader, row)
        labels = [x for row in reader.rows_at([event]) for x in reader.labels_of(row)]
        is_second_click = any((x.reviewer, x.label) == (name, label) for x in labels)
        return go_to("review", None if is_second_click else _NOTICES["taken"])

    if isinstance(found := await service.view(waiting), Response):
        return found
    row, key = found
    verdict = LabelRequest(row.id or "", label, key=key, reviewer=name, note=note or None)
    (outcome,) = await service.writer.label([verdict], f"reviewer {name}")
    if isinstance(outcome, InputError):
        raise outcome
    if outcome is Outcome.EMPTY:
        raise Refusal(422, f"{label!r} cannot name a label: it stands for an empty one")
    return go_to("review", _NOTICES["taken"] if outcome is Outcome.CONFLICTING else None)


async def skip(call: Call) -> Response:
    """Without a row, it brings back those that were skipped."""
    queue, row = call.service.queue, converted("row", call.form.get("row"), Count | None)

    def work(_: RecordReader) -> None:
        if row is None:
            queue.skipped[call.caller.name].clear()
        elif row in queue:
            queue.skipped[call.caller.name].add(row)

    await call.service.view(work)
    return go_to("review")


async def undo(call: Call) -> Response:
    """Take back a reviewer's latest label."""
    service, caller = call.service, call.caller
    event = converted("verdict", call.form.get("verdict"), Count)

    row = await service.writer.run(lambda runtime: runtime.undo_label(caller.name, event))
    if row is None:
        return go_to("review", _NOTICES["final"])
    await service.view(lambda _: service.queue.claim(caller.session, row))
    return go_to("review", _NOTICES["undone"])


async def hold(call: Call) -> Response:
    """The page's sign of life. With no row, it asks whether one has come."""
    queue, caller = call.service.queue, call.caller
    row = converted("row", call.form.get("row"), Count | None)

    def work(_: RecordReader) -> bool:
        if row is None:
            return queue.next_for(caller.session, caller.name) is not None
        if not queue.claim(caller.session, row):
            raise Refusal(409, "While you were away, this row went to someone else.", "row")
        return True

    return json({"has_row": await call.service.view(work)})


def _standing(service: Service, reader: RecordReader, caller: Caller) -> dict[str, Any]:
    last = reader.undoable_label(caller.name)
    return {
        "waiting": len(service.queue),
        "skipped": service.queue.skipped_by(caller.name),
        "hold": service.queue.hold,
        "decided": reader.header.rows,
        "last": last,
        "last_id": last and reader.rows_at([last.row])[0].id,
    }


def _of_row(reader: RecordReader, row: StoredRow | None, labels: list[str]) -> dict[str, Any]:
    if row is None:
        return {"row": None}
    found = reader.explain(row)
    near = {label_text(each["label"]) for each in found["likeliest"] + found["similar"]}
    return {
        "row": row,
        "keyed": reader.header.key_column is not None,
        "cells": cells_of(found["cells"], found["reasons"]),
        "reasons": [reason["text"] for reason in found["reasons"]],
        "similar": found["similar"],
        "labels": label_names(reader),
        "buttons": shortcuts.buttons(labels, near),
        "has_room": reader.has_room_for_a_label,
    }


ENDPOINTS = [
    Page("GET", "/review", show, "reviewer"),
    Page("POST", "/review", give, "reviewer"),
    Page("POST", "/skip", skip, "reviewer"),
    Page("POST", "/undo", undo, "reviewer"),
    Endpoint("POST", "/hold", hold, "reviewer"),
]
