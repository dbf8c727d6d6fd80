"""The reviewers' page: their links and figures, and blind second reviews."""

import time
from typing import Annotated

from msgspec import Meta
from starlette.responses import Response

from demur.features.times import DAY
from demur.runtime.reader import RecordReader
from demur.runtime.reviewer_figures import MOST_LABELS, reviewer_figures
from demur.service.endpoints import Call, converted
from demur.service.limits import Refusal
from demur.service.pages.cells import short
from demur.service.pages.rendering import Page, go_to, page
from demur.service.parts import Service

_DAYS = 90  # That the figures cover: long enough for late outcomes to have come.
_DISPUTES = 100
_SECOND_REVIEWS = "second_reviews"  # A document with the `share` of rows that get one.

Percentage = Annotated[float, Meta(ge=0, le=100)]


async def show(call: Call) -> Response:
    """List the reviewers with their figures, and the disagreements that are not settled."""
    service = call.service
    invited, share = await service.access.reviewers(), await second_review_share(service)

    def work(reader: RecordReader) -> Response:
        figures = reviewer_figures(reader, time.time() - _DAYS * DAY)
        disputes = reader.reviews.disputes(_DISPUTES)
        rows = reader.rows_at([second.row for second in disputes])
        return page(
            call,
            "reviewers",
            invited=invited,
            names=sorted({*invited, *figures}, key=str.casefold),
            figures=figures,
            days=_DAYS,
            most=MOST_LABELS,
            assumed=reader.options.get("assume"),
            keyed=reader.header.key_column is not None,
            share=share,
            wanted=len(reader.reviews.second_wanted()),
            disputes=[
                (row, reader.labels_of(row)[0], x) for row, x in zip(rows, disputes, strict=True)
            ],
        )

    return await service.searcher.run(work)


async def second_review_share(service: Service) -> float:
    """The share of reviewed rows that go to a second reviewer."""
    return (await service.documents.get(_SECOND_REVIEWS)).get("share", 0.0)


async def set_second_review_share(call: Call) -> Response:
    """Set that share."""
    percent = converted("share", call.form.get("share"), Percentage)
    await call.service.documents.update(_SECOND_REVIEWS, lambda _: {"share": percent / 100})
    return go_to("reviewers", f"From now on, {percent:g}% of reviewed rows get a second reviewer.")


async def invite(call: Call) -> Response:
    """Add a reviewer. Their token goes back in the fragment, which is neither sent nor logged."""
    name = call.form.get("name", "").strip()
    token = await call.service.access.invite(name)
    return go_to(f"reviewers?invited#invitation={token}", f"{short(name)} now has a link.")


async def confirm_revoking(call: Call) -> Response:
    """Ask before a link is revoked."""
    return page(call, "revoke", name=await _reviewer(call, call.query("name", str, "")))


async def revoke(call: Call) -> Response:
    """Revoke a reviewer's link, and free the rows that they hold."""
    service, name = call.service, await _reviewer(call, call.form.get("name", ""))
    await service.access.revoke(name)
    await service.view(lambda _: service.queue.release_all(name))
    return go_to("reviewers", f"The link of {short(name)} no longer works.")


async def _reviewer(call: Call, name: str) -> str:
    if name not in await call.service.access.reviewers():
        raise Refusal(404, f"no reviewer called “{short(name)}” has a link")
    return name


ENDPOINTS = [
    Page("GET", "/reviewers", show),
    Page("POST", "/reviewers", invite),
    Page("GET", "/revoke", confirm_revoking),
    Page("POST", "/revoke", revoke),
    Page("POST", "/second", set_second_review_share),
]
