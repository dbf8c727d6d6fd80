"""The list of decisions, and its filters."""

from datetime import date
from typing import Literal

from msgspec import Struct
from starlette.responses import Response

from demur.monitoring.dates import Calendar
from demur.runtime import search
from demur.runtime.monitoring_view import MonitoringView
from demur.runtime.reader import RecordReader
from demur.service.access import ADMIN
from demur.service.endpoints import Call
from demur.service.limits import Refusal
from demur.service.messages import Count
from demur.service.pages.rendering import Page, label_names, page
from demur.storage.records import LAST_EVENT
from demur.storage.search import RowFilter

_ROWS = 50


class DecisionFilter(Struct):
    """The parameters of the page. Both dates are included, and `until` is an event."""

    only: Literal["wrong", "abstained"] | None = None
    first: date | None = None
    last: date | None = None
    label: str | None = None
    answer: str | None = None
    reviewer: str | None = None
    column: str | None = None
    value: str | None = None
    until: Count = LAST_EVENT


async def show(call: Call) -> Response:
    """List the latest decisions that meet the filters."""
    asked, invited = call.parameters(DecisionFilter), await call.service.access.reviewers()
    if asked.value and not asked.column:
        raise Refusal(422, "choose the column that has this value")

    def work(reader: RecordReader) -> Response:
        found = search.find(reader, _row_filter(reader, asked), asked.until, _ROWS)
        named = [each.reviewer for each in found.rows if each.reviewer]
        return page(
            call,
            "decisions",
            asked=asked,
            found=found,
            zone=reader.zone,
            key_column=reader.header.key_column,
            labels=label_names(reader),
            columns=reader.recent_columns(),
            reviewers=list(dict.fromkeys([*invited, ADMIN, *named])),
            same=reader.reviews.is_same_label,
        )

    return await call.service.searcher.run(work)


def _row_filter(reader: RecordReader, asked: DecisionFilter) -> RowFilter:
    calendar = Calendar(view := MonitoringView(reader), view.state())
    wanted = RowFilter(
        since=calendar.start_of(asked.first) if asked.first else None,
        before=calendar.start_of(asked.last, 1) if asked.last else None,
        label=asked.label,
        answer=asked.answer,
        reviewer=asked.reviewer,
        is_wrong=asked.only == "wrong",
        is_abstention=asked.only == "abstained",
    )
    if asked.column and asked.value:
        if asked.column == reader.header.key_column:
            wanted.key = asked.value.strip()
        else:
            wanted.cell = asked.column, asked.value
    return wanted


ENDPOINTS = [Page("GET", "/decisions", show)]
