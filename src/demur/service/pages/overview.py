"""The overview page: how the service did in a period, and what needs attention now."""

from functools import partial
from pathlib import Path
from typing import Any

from starlette.responses import Response

from demur.features.cells import name_key
from demur.features.serialization import cells_from
from demur.runtime.reader import RecordReader
from demur.runtime.review_queue import ReviewQueue
from demur.service.endpoints import Call
from demur.service.pages import periods, targets
from demur.service.pages.rendering import Page, go_to, page


async def show(call: Call) -> Response:
    """Show the overview, or send a reviewer on to the review page."""
    if not call.caller.is_admin:
        return go_to("review")
    service, asked = call.service, call.parameters(periods.PeriodQuery)
    alerts = await service.alerts.current()
    figures = await service.monitor.view(partial(periods.context, asked=asked))

    def work(reader: RecordReader) -> Response:
        return page(
            call,
            "overview",
            **figures,
            name=Path(service.path).name,
            alerts=alerts,
            decided=reader.header.rows,
            waiting=len(service.queue),
            age=service.queue.age(),
            novel=_novel_groups(reader, service.queue),
            key_column=reader.header.key_column,
            unknown=service.writer.runtime.unknown_columns,
            failure=service.writer.failure,
            targets=targets.choices(reader),
        )

    return await service.view(work)


def _novel_groups(reader: RecordReader, queue: ReviewQueue) -> list[dict[str, Any]]:
    """The waiting rows that resemble no known label, by the nearest label, with an example each."""
    if not reader.header.decided.get("novel"):
        return []
    embedded, groups = {*map(name_key, reader.options.get("embed") or ())}, []
    for count, row in queue.novel_groups(reader):
        texts = (
            str(x)
            for name, x in cells_from(row.cells or "{}").items()
            if name_key(name) in embedded
        )
        groups.append({"nearest": row.guess, "rows": count, "example": " ".join(texts) or row.id})
    return groups


ENDPOINTS = [Page("GET", "/", show, "reviewer")]
