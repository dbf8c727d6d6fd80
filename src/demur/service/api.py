"""The JSON API. Each function's types and docstring are also its entry in the OpenAPI schema."""

from typing import Any

from msgspec.structs import asdict
from starlette.responses import PlainTextResponse

from demur.errors import InputError
from demur.features.cells import name_key
from demur.features.dicts import flattened
from demur.features.serialization import id_text
from demur.monitoring.histograms import Histograms
from demur.monitoring.record import summarise_record
from demur.monitoring.summaries import RunSummary
from demur.runtime import model_reviews
from demur.runtime.reader import RecordReader
from demur.runtime.runtime import Runtime
from demur.service import admin_api, openapi, responses
from demur.service.endpoints import Call
from demur.service.feed import verdicts_after
from demur.service.limits import Refusal
from demur.service.messages import (
    ActionRequest,
    ActionResponse,
    ClaimQuery,
    DecideQuery,
    DecideRequest,
    DecisionDetails,
    DecisionQuery,
    DecisionResponse,
    ErrorResponse,
    HealthResponse,
    LabelQuery,
    LabelRequest,
    LabelResponse,
    QueuedRow,
    QueueQuery,
    SummaryQuery,
    VerdictQuery,
    VerdictResponse,
    id_error,
)
from demur.service.operations import Operation, merged, valid_among
from demur.service.prometheus import MEDIA_TYPE, exposition


async def decide(
    call: Call, items: list[DecideRequest], query: DecideQuery
) -> list[DecisionResponse | ErrorResponse]:
    """Decide a row, or a list of rows.

    The decisions are on disk before the response. After a timeout, send the request again: the same
    id and row get the same decision. A row without an id cannot be known again.

    A row cannot bring its label: the state's label, id and ignored columns are dropped, and so is a
    column called `label`. A state that began on a table also drops the columns that it never had.
    In a keyed state, the key is one of the row's cells.
    """
    service = call.service
    runtime = service.writer.runtime
    checked = [x if x.id is not None else id_error(_id_cell(runtime, x.row)) or x for x in items]
    if not (valid := valid_among(checked)):
        return merged(checked, [])
    results = await service.writer.decide(valid, query.probabilities)
    replies = responses.decided_or_refused(results, valid)
    if query.explain:
        await service.reader.run(lambda reader: _explain(reader, valid, replies))
    return merged(checked, replies)


async def label(
    call: Call, items: list[LabelRequest], query: LabelQuery
) -> list[LabelResponse | ErrorResponse]:
    """Label a row, or a list of rows.

    The labels are on disk before the response, and the same label again is `repeated`. A label
    whose row has yet to come is `held`. A list that looks swapped gets status 409.

    Every tenth label has the waiting rows decided again. While at most 1,000 wait, the response
    comes after that.
    """
    results = await call.service.writer.label(items, force=query.force)
    return [
        responses.refused(x, item.id) if isinstance(x, InputError) else LabelResponse(item.id, x)
        for item, x in zip(items, results, strict=True)
    ]


async def action(call: Call, items: list[ActionRequest]) -> list[ActionResponse | ErrorResponse]:
    """Record what was really done with a row, or with a list of rows."""
    results = await call.service.writer.record_actions(items)
    return [
        responses.refused(x, item.id) if isinstance(x, InputError) else ActionResponse(item.id, x)
        for item, x in zip(items, results, strict=True)
    ]


async def decision(call: Call, query: DecisionQuery) -> DecisionDetails:
    """Get one decision, with its row and its labels."""

    def work(reader: RecordReader) -> DecisionDetails:
        row = reader.find(query.id, query.key)
        found = responses.details(reader, row)
        if query.explain:
            responses.add_reasons(reader, found, row)
        return found

    return await call.service.reader.run(work)


async def queue(call: Call, query: QueueQuery) -> list[QueuedRow]:
    """List the rows that wait for a person, by priority."""
    entries = call.service.queue.entries
    await call.service.live.settled()
    return await call.service.view(
        lambda reader: responses.queued(reader, entries(query.limit, query.offset))
    )


async def claim(call: Call, query: ClaimQuery) -> list[QueuedRow]:
    """Take the first waiting rows that nobody holds, and hold them for a time.

    Use it so that two programs do not review the same row. Claims are kept in the server's memory.
    """
    take = call.service.queue.claim_first
    await call.service.live.settled()
    return await call.service.live.claim(
        lambda reader: responses.queued(reader, take(reader, query.limit, query.seconds))
    )


async def verdicts(call: Call, query: VerdictQuery) -> list[VerdictResponse]:
    """List how the rows that were held for review were settled, and each change since, in order.

    Every row that is held for review ends in an entry, and every later change adds one. So does a
    reviewer's label on any other row. A row that is forgotten, or whose run is undone, takes its
    entries with it.

    Cursors rise, with gaps, are never used twice, and need 64 bits. After a restore from a backup,
    a cursor from the history that was lost gets status 410 and the cursor to `resume` from.
    """
    return await verdicts_after(call.service, query.after, query.limit)


async def summary(call: Call, query: SummaryQuery) -> RunSummary:
    """Get the summary that `demur report --json` prints."""
    service = call.service
    models = await service.writer.run(Runtime.summaries)
    found = await service.monitor.view(
        lambda follower, reader: summarise_record(
            reader, models, service.path, query.since, Histograms(), follower
        )
    )
    if reviewer := service.reviewer:
        asked = await service.reader.run(lambda x: model_reviews.summarise(x, reviewer.name))
        found.asked, found.notes = asdict(asked), found.notes + asked.notes
    return found


async def metrics(call: Call) -> PlainTextResponse:
    """Get counts for monitoring, in the text format of Prometheus.

    They cover decisions, labels, the queue, targets, alerts, requests and the process.
    """
    return PlainTextResponse(await exposition(call.service), media_type=MEDIA_TYPE)


async def health(call: Call) -> HealthResponse:
    """Check that the process runs and, if it leads, that its last write succeeded.

    Restart a server that fails this check.
    """
    if call.service.writer.failure:
        raise Refusal(503, "the state cannot be written")
    return HealthResponse("ok")


async def ready(call: Call) -> HealthResponse:
    """Check that requests should be sent to this server.

    It succeeds if the server leads or knows of a leader, and is not stopping. The status is
    `leader` or `standby`.
    """
    if obstacle := call.service.obstacle():
        raise Refusal(503, obstacle)
    return HealthResponse("leader" if call.service.writer.is_leading else "standby")


async def schema(call: Call) -> dict[str, Any]:
    """Get this OpenAPI schema."""
    return openapi.schema(OPERATIONS)


def _id_cell(runtime: Runtime, row: dict[str, Any]) -> Any:
    """A row's id, or else the object that it has in its place, which would pass for no id."""
    if (id := runtime.id_in(row)) is None and (column := runtime.schema.id):
        return next(
            (cell for name, cell in row.items() if name_key(name) == name_key(column)), None
        )
    return id


def _explain(
    reader: RecordReader,
    items: list[DecideRequest],
    replies: list[DecisionResponse | ErrorResponse],
) -> None:
    for item, decided in zip(items, replies, strict=True):
        if isinstance(decided, DecisionResponse):
            cells = {name_key(name): cell for name, cell in flattened(item.row).items()}
            key = reader.header.key_column and id_text(cells[name_key(reader.header.key_column)])
            responses.add_reasons(reader, decided, reader.find(id_text(decided.id), key))


OPERATIONS = [
    Operation("POST", "/decide", decide, "decide", errors=(409,)),
    Operation("POST", "/label", label, "label", errors=(409,)),
    Operation("POST", "/action", action, "decide", errors=(409,)),
    Operation("GET", "/decisions/{id:path}", decision, "read", errors=(404, 409)),
    Operation("GET", "/queue", queue, "read"),
    Operation("POST", "/claim", claim, "label"),
    Operation("GET", "/verdicts", verdicts, "read", errors=(410,)),
    Operation("GET", "/summary", summary, "read"),
    Operation("GET", "/metrics", metrics, "metrics", is_local=True),
    Operation("GET", "/healthz", health, "anyone", is_local=True),
    Operation("GET", "/readyz", ready, "anyone", is_local=True),
    Operation("GET", "/openapi.json", schema, "read"),
    *admin_api.OPERATIONS,
]
ENDPOINTS = [operation.endpoint for operation in OPERATIONS]
