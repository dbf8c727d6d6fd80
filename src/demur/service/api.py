"""The requests that programs make."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from msgspec import Meta
from starlette.responses import Response

from demur.features.cells import name_key
from demur.features.dicts import flattened
from demur.features.serialization import id_text
from demur.service import lookups, openapi
from demur.service.endpoints import Call, Endpoint, json
from demur.service.limits import MAX_BATCH, MAX_BODY, Refusal
from demur.service.messages import Decided, Fault, Parser, ToDecide, ToLabel
from demur.service.prometheus import MEDIA_TYPE, exposition
from demur.store.state import State

Count = Annotated[int, Meta(ge=0, le=2**62)]
Limit = Annotated[int, Meta(ge=1, le=MAX_BATCH)]

_PAGE = 100
_rows, _labels = Parser(ToDecide), Parser(ToLabel)


async def decide(call: Call) -> Response:
    explain, probabilities = (
        call.query(name, bool, False) for name in ("explain", "probabilities")
    )

    async def work(items: list[ToDecide]) -> list[Decided | Fault]:
        replies = await call.service.writer.decide(items, probabilities)
        if explain:
            await call.service.reader.run(lambda state: _explain(state, items, replies))
        return replies

    return await _each(*_rows(call.body), work)


async def label(call: Call) -> Response:
    return await _each(*_labels(call.body), call.service.writer.teach)


async def decision(call: Call) -> Response:
    key, explain = call.query("key", str, None), call.query("explain", bool, False)

    def work(state: State) -> Decided:
        row = lookups.find(state, call.request.path_params["id"], key)
        found = lookups.remembered(state, row)
        if explain:
            lookups.add_reasons(state, found, row)
        return found

    return json(await call.service.reader.run(work))


async def queue(call: Call) -> Response:
    service, page = (
        call.service,
        (call.query("limit", Limit, _PAGE), call.query("offset", Count, 0)),
    )
    return json(
        await service.view(lambda state: lookups.queued(state, service.queue.entries(*page)))
    )


async def verdicts(call: Call) -> Response:
    page = call.query("after", Count, 0), call.query("limit", Limit, _PAGE)
    return json(await call.service.reader.run(lambda state: lookups.verdicts(state, *page)))


async def metrics(call: Call) -> Response:
    return Response(await exposition(call.service), media_type=MEDIA_TYPE)


async def health(call: Call) -> Response:
    if call.service.writer.failure:
        raise Refusal(503, "the state cannot be written")
    return json({"status": "ok"})


async def schema(call: Call) -> Response:
    return json(openapi.schema())


async def _each(
    items: list[Any], is_list: bool, work: Callable[[list[Any]], Awaitable[list[Any]]]
) -> Response:
    """A list gets a list, with a fault in the place of each item that was refused."""
    sound = [item for item in items if type(item) is not Fault]
    replies = await work(sound) if sound else []
    if len(sound) < len(items):
        done = iter(replies)
        replies = [item if type(item) is Fault else next(done) for item in items]
    if is_list:
        return json(replies)
    return json(replies[0], replies[0].status if type(replies[0]) is Fault else 200)


def _explain(state: State, items: list[ToDecide], replies: list[Decided | Fault]) -> None:
    for item, decided in zip(items, replies, strict=True):
        if isinstance(decided, Decided):
            cells = {name_key(name): cell for name, cell in flattened(item.row).items()}
            key = state.key_column and id_text(cells[name_key(state.key_column)])
            lookups.add_reasons(state, decided, lookups.find(state, id_text(decided.id), key))


ENDPOINTS = [
    Endpoint("POST", "/decide", decide, max_body=MAX_BODY),
    Endpoint("POST", "/label", label, max_body=MAX_BODY),
    Endpoint("GET", "/decisions/{id:path}", decision),
    Endpoint("GET", "/queue", queue),
    Endpoint("GET", "/verdicts", verdicts),
    Endpoint("GET", "/metrics", metrics),
    Endpoint("GET", "/healthz", health, "anyone"),
    Endpoint("GET", "/openapi.json", schema),
]
