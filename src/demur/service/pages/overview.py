"""The overview page: how the service did in a period, and what needs attention now."""

from functools import partial
from pathlib import Path

from starlette.responses import Response

from demur.runtime.reader import RecordReader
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
            key_column=reader.header.key_column,
            unknown=service.writer.runtime.unknown_columns,
            failure=service.writer.failure,
            targets=targets.choices(reader),
        )

    return await service.view(work)


ENDPOINTS = [Page("GET", "/", show, "reviewer")]
