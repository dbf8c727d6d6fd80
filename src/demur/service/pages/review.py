"""The review page, which shows one row at a time.

It has no guess, risk, reason or priority, since each would mark an audit. Nor does it say whether
the row is up for a second opinion. `last`, in its address and its forms, is the row that this
browser labelled last, which is the only one that it can undo.
"""

import random
from typing import Any

from starlette.responses import Response

from demur.core.decisions import Outcome
from demur.errors import InputError
from demur.features.labels import label_key
from demur.features.serialization import label_text
from demur.runtime.reader import RecordReader
from demur.runtime.requests import NewLabel
from demur.runtime.review_queue import RowUnavailable
from demur.runtime.reviews import Task
from demur.runtime.runtime import Runtime
from demur.service import responses
from demur.service.endpoints import Call, Endpoint, converted, json
from demur.service.limits import MAX_NAME, MAX_NOTE, Refusal
from demur.service.messages import Count
from demur.service.pages import reviewers, shortcuts
from demur.service.pages.rendering import Page, go_to, label_names, page
from demur.service.pages.row import row_context
from demur.storage.records import StoredRow


async def show(call: Call) -> Response:
    """Show the row that this browser holds, or give it the next."""
    service, caller, last = call.service, call.caller, call.query("last", Count, None)

    def take(reader: RecordReader) -> tuple[StoredRow | None, tuple[int, int], list[str]]:
        row = service.queue.next_for(reader, caller.session, caller.name)
        return row, service.queue.counts_for(reader, caller.name), label_names(reader)

    row, (waiting, skipped), labels = await service.live.claim(take)
    ordered = await shortcuts.in_order(service.documents, labels)

    def render(reader: RecordReader) -> Response:
        return page(
            call,
            "review",
            row=row,
            labels=labels,
            waiting=waiting,
            skipped=skipped,
            hold=service.queue.hold,
            decided=reader.header.rows,
            **_last_label(reader, last, caller.name),
            **(_row_context(reader, row, caller.name, ordered) if row else {}),
        )

    return await service.view(render)


async def give(call: Call) -> Response:
    """Record a label or a second opinion, unless someone else now has the row."""
    service, form, name = call.service, call.form, call.caller.name
    event, note = converted("row", form.get("row"), Count), _note(call) or None
    label = form.get("label", form.get("new_label", "")).strip()
    if not 0 < len(label) <= MAX_NAME:
        raise Refusal(422, f"a label takes 1 to {MAX_NAME} characters")

    def claim(reader: RecordReader) -> tuple[StoredRow, Task, str | None] | None:
        if "label" in form and label not in label_names(reader):
            raise Refusal(422, f"there is no label “{label}”")
        given = _last_label(reader, event, name)["last"]
        if given and label_key(given.label) == label_key(label):
            return None  # It was saved, but the response was lost and the form was sent again.
        row, task = service.queue.claim(reader, call.caller.session, name, event)
        return row, task, responses.key_of(reader, row)

    try:
        if claimed := await service.view(claim):
            row, task, key = claimed
            if "label" not in form and task is Task.LABEL:
                await service.writer.run(lambda runtime: runtime.declare_label(label))
            if task is Task.SECOND_OPINION:
                await service.writer.run(lambda x: x.reviews.give_second(row, name, label, note))
            else:
                await _give_first(
                    call, row, NewLabel(row.id, label, key=key, reviewer=name, note=note)
                )
    except RowUnavailable as error:
        raise Refusal(409, f"{error}, so your label was not recorded", "row") from None
    return go_to("review", last=event)


async def skip(call: Call) -> Response:
    """Skip a row, keeping its note. Without a row, bring back those that were skipped."""
    service, name, note = call.service, call.caller.name, _note(call)
    event, last = (converted(x, call.form.get(x), Count | None) for x in ("row", "last"))

    def work(runtime: Runtime) -> None:
        if event is None:
            runtime.reviews.unskip(name)
        for row in runtime.reader().rows_at([event or 0]):
            if runtime.reviews.task(row, name):
                runtime.reviews.skip(row, name, note)

    await service.writer.run(work)
    return go_to("review", last=last)


async def undo(call: Call) -> Response:
    """Take back a label, and show its row again."""
    service, (name, session, _) = call.service, call.caller
    event = converted("row", call.form.get("row"), Count)
    if not await service.writer.run(lambda runtime: runtime.undo_review(event, name)):
        raise Refusal(409, "that label can no longer be undone here. An admin can correct it")
    try:
        await service.view(lambda reader: service.queue.claim(reader, session, name, event))
    except RowUnavailable:
        return go_to("review", "Your label was undone. Another reviewer has the row now.")
    return go_to("review", "Your label was undone. Here is the row again.")


async def hold(call: Call) -> Response:
    """Go on holding a row. With no row, ask whether one has come."""
    queue, (name, session, _) = call.service.queue, call.caller
    event = converted("row", call.form.get("row"), Count | None)

    def work(reader: RecordReader) -> object:
        if event is None:
            return queue.next_for(reader, session, name)
        return queue.claim(reader, session, name, event)

    return json({"has_row": await call.service.live.claim(work) is not None})


async def _give_first(call: Call, row: StoredRow, new: NewLabel) -> None:
    service, name = call.service, call.caller.name
    (outcome,) = await service.writer.label([new], f"reviewer {name}")
    if isinstance(outcome, InputError):
        raise outcome
    if outcome is Outcome.EMPTY:
        raise Refusal(422, f"“{new.label}” cannot name a label: it stands for an empty one")
    if outcome is Outcome.CONFLICTING:
        raise RowUnavailable("this row has been given a label meanwhile")
    if outcome is not Outcome.REPEATED:
        again = random.random() < await reviewers.second_review_share(service)
        await service.writer.run(lambda runtime: runtime.reviews.finish_first(row, name, again))


def _note(call: Call) -> str:
    if len(note := call.form.get("note", "").strip().replace("\r\n", "\n")) > MAX_NOTE:
        raise Refusal(422, f"a note takes at most {MAX_NOTE:,} characters")
    return note


def _last_label(reader: RecordReader, event: int | None, reviewer: str) -> dict[str, Any]:
    for row in reader.rows_at([event or 0]):
        return {"last": reader.undoable(row, reviewer), "last_id": row.id}
    return {"last": None}


def _row_context(
    reader: RecordReader, row: StoredRow, reviewer: str, ordered_labels: list[str]
) -> dict[str, Any]:
    context, notes = row_context(reader, row), reader.reviews.notes(row)
    suggested = {label_text(each["label"]) for each in context["likeliest"] + context["similar"]}
    return context | {
        "keyed": reader.header.key_column is not None,
        "buttons": shortcuts.buttons(ordered_labels, suggested),
        "has_room": reader.has_room_for_a_label,
        "note": next((each.note for each in notes if each.reviewer == reviewer), ""),
        "others_notes": [each for each in notes if each.reviewer != reviewer],
    }


ENDPOINTS = [
    Page("GET", "/review", show, "reviewer"),
    Page("POST", "/review", give, "reviewer"),
    Page("POST", "/skip", skip, "reviewer"),
    Page("POST", "/undo", undo, "reviewer"),
    Endpoint("POST", "/hold", hold, "reviewer"),
]
