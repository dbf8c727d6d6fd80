"""One decision, found by its id, and the form that corrects it."""

import msgspec
from starlette.responses import Response

from demur.core.decisions import Outcome
from demur.errors import InputError
from demur.runtime.reader import RecordReader
from demur.runtime.runtime import Runtime
from demur.service import responses
from demur.service.endpoints import Call
from demur.service.limits import Refusal
from demur.service.messages import LabelRequest
from demur.service.pages.rendering import Page, go_to, label_names, page
from demur.service.pages.row import row_context

_OUTCOMES: dict[str, str] = {
    Outcome.LEARNED: "The row has its label, and the model has learned it.",
    Outcome.CORRECTED: "The label was corrected.",
    Outcome.REPEATED: "The row already had that label.",
    Outcome.EXPIRED: "The row has its label. It came too late for the model to learn it.",
    Outcome.NOT_ASKED: "The row has its label, but the model had not kept the row to learn from.",
    Outcome.EMPTY: "Nothing changed: that stands for an empty label.",
}


async def show(call: Call) -> Response:
    """Show a decision, with its row and its labels."""
    id, key = call.query("id", str, ""), call.query("key", str, None)

    def work(reader: RecordReader) -> Response:
        # The form always sends its field for the key, and a key may itself be empty.
        is_exact = key or (key == "" and reader.has_row(id, ""))
        row = reader.find(id, key if is_exact else None)
        return page(
            call,
            "decision",
            decided=responses.details(reader, row),
            second=reader.reviews.second_opinion(row),
            labels=label_names(reader),
            **row_context(reader, row),
        )

    return await call.service.reader.run(work)


async def correct(call: Call) -> Response:
    """Give or correct a row's label, which also settles any disagreement about it."""
    fields = {"label": "", **call.form, "correct": True, "reviewer": call.caller.name}
    try:
        label = msgspec.convert(fields, LabelRequest)
    except ValueError as error:
        raise Refusal(422, str(error)) from None
    (outcome,) = await call.service.writer.label([label], f"reviewer {call.caller.name}")
    if isinstance(outcome, InputError):
        raise outcome

    def settle(runtime: Runtime) -> bool:
        return runtime.reviews.settle(runtime.reader().find(label.id, label.key))

    if outcome is not Outcome.EMPTY and await call.service.writer.run(settle):
        return go_to("reviewers", f"The disagreement is settled. {_OUTCOMES[outcome]}")
    return go_to("decision", _OUTCOMES.get(outcome), id=label.id, key=label.key)


ENDPOINTS = [Page("GET", "/decision", show), Page("POST", "/decision", correct)]
