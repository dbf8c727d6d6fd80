"""One decision, found by its id, and the form that corrects it."""

import msgspec
from starlette.responses import Response

from demur.core.decisions import Outcome
from demur.service import lookups
from demur.service.endpoints import Call
from demur.service.limits import Refusal
from demur.service.messages import ErrorResponse, LabelRequest
from demur.service.pages.cells import cells_of
from demur.service.pages.rendering import Page, go_to, label_names, page
from demur.store import explaining
from demur.store.state import State

_OUTCOMES: dict[str, str] = {
    Outcome.LEARNED: "The row has its label, and the model has learned it.",
    Outcome.CORRECTED: "The label was corrected.",
    Outcome.REPEATED: "The row already had that label.",
    Outcome.EXPIRED: "Nothing changed: the row had stopped waiting for a label.",
    Outcome.NOT_ASKED: "Nothing changed: the row was not kept for a label.",
    Outcome.EMPTY: "Nothing changed: that stands for an empty label.",
}


async def show(call: Call) -> Response:
    id, key = call.query("id", str, ""), call.query("key", str, None)

    def work(state: State) -> Response:
        # The form always sends its field for the key, and a key may itself be empty.
        is_exact = key or (key == "" and state.record.find("", id.strip()))
        row = lookups.find(state, id, key if is_exact else None)
        found = explaining.explain(state, row)
        return page(
            call,
            "decision",
            decided=lookups.remembered(state, row),
            cells=cells_of(found["cells"] or {}, found["reasons"]),
            reasons=[reason["text"] for reason in found["reasons"]],
            similar=found["similar"],
            likeliest=found["likeliest"],
            labels=label_names(state),
        )

    return await call.service.reader.run(work)


async def correct(call: Call) -> Response:
    fields = {"label": "", **call.form, "correct": True, "reviewer": call.caller.name}
    try:
        label = msgspec.convert(fields, LabelRequest)
    except ValueError as error:
        raise Refusal(422, str(error)) from None
    (taught,) = await call.service.writer.teach([label], f"reviewer {call.caller.name}")
    if isinstance(taught, ErrorResponse):
        raise Refusal(taught.status, taught.error)
    return go_to("decision", _OUTCOMES.get(taught.outcome), id=label.id, key=label.key)


ENDPOINTS = [Page("GET", "/decision", show), Page("POST", "/decision", correct)]
