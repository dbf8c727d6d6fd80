"""One row at a time. The page has no guess, risk, reason or priority: each would mark an audit."""

import time
from typing import Any

from starlette.responses import Response

from demur.core.decisions import Outcome
from demur.features.serialization import label_text
from demur.service import lookups
from demur.service.access import Caller
from demur.service.endpoints import Call, Endpoint, converted, json
from demur.service.limits import MAX_NAME, MAX_NOTE, REACH, Refusal
from demur.service.messages import Count, ErrorResponse, LabelRequest
from demur.service.pages import shortcuts
from demur.service.pages.cells import cells_of
from demur.service.pages.rendering import Page, go_to, label_names, page
from demur.service.parts import Service
from demur.store import editing, explaining
from demur.store.lines import LabelLine, RowLine
from demur.store.state import State

_UNDO_SECONDS = 3600
_NOTICES = {
    "taken": "That row had been given a label meanwhile, so yours was not recorded.",
    "closed": "That row could no longer take a label, so yours was not recorded.",
    "undone": "Your verdict was undone, and the model has unlearned it. Here is the row again.",
    "final": "That verdict can no longer be undone here. An administrator can correct it.",
}


async def show(call: Call) -> Response:
    service = call.service
    labels = await shortcuts.in_order(service.documents, await service.view(label_names))

    def work(state: State) -> tuple[Response, RowLine | None]:
        event = service.queue.next_for(call.caller.session, call.caller.name)
        row = None if event is None else lookups.rows_at(state, [event])[0]
        context = _standing(service, state, call.caller) | _of_row(state, row, labels)
        can_expire = state.record.header.rows > state.shared.max_pending
        return page(call, "review", **context), row if can_expire else None

    while True:
        response, doubtful = await service.view(work)
        if doubtful is None or await _can_take_label(service, doubtful):
            return response


async def give(call: Call) -> Response:
    service, form, name = call.service, call.form, call.caller.name
    event = converted("row", form.get("row"), Count)
    label = form.get("label", form.get("new_label", "")).strip()
    note = form.get("note", "").strip().replace("\r\n", "\n")
    if not 0 < len(label) <= MAX_NAME or len(note) > MAX_NOTE:
        raise Refusal(
            422, f"a label takes 1 to {MAX_NAME} characters, and a note at most {MAX_NOTE:,}"
        )

    def waiting(state: State) -> tuple[RowLine, str | None] | Response:
        if event in service.queue:
            (row,) = lookups.rows_at(state, [event])
            return row, lookups.key_of(state, row)
        own = "SELECT 1 FROM labels WHERE row = ? AND reviewer = ? AND label = ?"
        is_second_click = state.record.database.value(own, event, name, label)
        return go_to("review", None if is_second_click else _NOTICES["taken"])

    if isinstance(found := await service.view(waiting), Response):
        return found
    row, key = found
    verdict = LabelRequest(row.id or "", label, key=key, reviewer=name, note=note or None)
    (taught,) = await service.writer.teach([verdict], f"reviewer {name}")
    if isinstance(taught, ErrorResponse):
        raise Refusal(taught.status, taught.error)
    if taught.outcome is Outcome.EMPTY:
        raise Refusal(422, f"{label!r} cannot name a label: it stands for an empty one")
    if taught.outcome in (Outcome.EXPIRED, Outcome.NOT_ASKED):
        await service.view(lambda _: service.queue.drop_expired(row.key, row.event))
        return go_to("review", _NOTICES["closed"])
    return go_to("review", _NOTICES["taken"] if taught.outcome is Outcome.CONFLICTING else None)


async def skip(call: Call) -> Response:
    """Without a row, it brings back those that were skipped."""
    queue, row = call.service.queue, converted("row", call.form.get("row"), Count | None)

    def work(_: State) -> None:
        if row is None:
            queue.skipped[call.caller.name].clear()
        elif row in queue:
            queue.skipped[call.caller.name].add(row)

    await call.service.view(work)
    return go_to("review")


async def undo(call: Call) -> Response:
    service, caller = call.service, call.caller
    event = converted("verdict", call.form.get("verdict"), Count)

    def retract(state: State) -> int | None:
        if (line := _last_verdict(state, caller.name)) is None or line.event != event:
            return None
        editing.retract(state, line)
        return line.row

    if (row := await service.writer.run(retract)) is None:
        return go_to("review", _NOTICES["final"])
    await service.view(lambda _: service.queue.claim(caller.session, row))
    return go_to("review", _NOTICES["undone"])


async def hold(call: Call) -> Response:
    """The page's sign of life. With no row, it asks whether one has come."""
    queue, caller = call.service.queue, call.caller
    row = converted("row", call.form.get("row"), Count | None)

    def work(_: State) -> bool:
        if row is None:
            return queue.next_for(caller.session, caller.name) is not None
        if not queue.claim(caller.session, row):
            raise Refusal(409, "While you were away, this row went to someone else.", "row")
        return True

    return json({"has_row": await call.service.view(work)})


async def _can_take_label(service: Service, row: RowLine) -> bool:
    if not (can := await service.writer.run(lambda s: s.streams.open(row.key).holds(row.number))):
        await service.view(lambda _: service.queue.drop_expired(row.key, row.event))
    return can


def _standing(service: Service, state: State, caller: Caller) -> dict[str, Any]:
    last = _last_verdict(state, caller.name)
    return {
        "waiting": len(service.queue),
        "skipped": service.queue.skipped_by(caller.name),
        "hold": service.queue.hold,
        "decided": state.record.header.rows,
        "last": last,
        "last_id": last and lookups.rows_at(state, [last.row])[0].id,
    }


def _of_row(state: State, row: RowLine | None, labels: list[str]) -> dict[str, Any]:
    if row is None:
        return {"row": None}
    found = explaining.explain(state, row)
    near = {label_text(each["label"]) for each in found["likeliest"] + found["similar"]}
    return {
        "row": row,
        "keyed": state.key_column is not None,
        "cells": cells_of(found["cells"], found["reasons"]),
        "reasons": [reason["text"] for reason in found["reasons"]],
        "similar": found["similar"],
        "labels": label_names(state),
        "buttons": shortcuts.buttons(labels, near),
        "has_room": len(state.labels.names) < state.labels.limit,
    }


def _last_verdict(state: State, reviewer: str) -> LabelLine | None:
    """If it can still be undone: it is recent, was its row's first label, and still stands."""
    record = state.record
    oldest = max(record.header.event - REACH, record.checkpoints()[0].event)
    clause = "WHERE reviewer = ? AND event > ? ORDER BY event DESC LIMIT 1"
    for line in record.database.select(LabelLine, clause, reviewer, oldest):
        is_recent = line.given_at > time.time() - _UNDO_SECONDS
        if is_recent and not line.replaced and record.label_lines([line.row]) == [line]:
            return line
    return None


ENDPOINTS = [
    Page("GET", "/review", show, "reviewer"),
    Page("POST", "/review", give, "reviewer"),
    Page("POST", "/skip", skip, "reviewer"),
    Page("POST", "/undo", undo, "reviewer"),
    Endpoint("POST", "/hold", hold, "reviewer"),
]
