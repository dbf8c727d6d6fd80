"""`demur demo --serve`: a trained model, a filled queue, and a trickle of generated payments."""

import asyncio
import heapq
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from demur.commands.demo import OPTIONS
from demur.commands.settings import STANDARD_STREAM, Settings
from demur.core.decisions import Decision
from demur.errors import StorageError
from demur.models.classifier import Classifier
from demur.service.messages import DecideRequest, LabelRequest
from demur.service.parts import Service
from demur.service.server import Ready, Serving, serve
from demur.simulate.demo import DAYS, ROWS, payments

_REVIEWED, _DECIDED = (day * ROWS // DAYS for day in (54, 60))  # The rows between fill the queue.
_PAUSE = 0.25  # Seconds between payments. They last for about an hour.

STORY = (
    "demur has learned from 54 days of generated card payments, and nobody has reviewed the six "
    "days since. More payments and their chargebacks trickle in while you review. Ctrl-C ends the "
    "demo, and nothing is kept."
)


def serve_demo(port: int | None, announce: Callable[[Ready], None]) -> None:
    """Train a model on generated payments, and serve it from a temporary folder."""
    table = payments(all_columns=True)
    ids, rows = table["id"], table.drop_columns(["id", "label", "reported", "action"])
    model, past = Classifier(**OPTIONS), table[:_REVIEWED]
    given = {"ids": past["id"], "label_time": past["reported"], "actions": past["action"]}
    model.replay(rows[:_REVIEWED], past["label"], **given)
    waiting = model.replay(rows[_REVIEWED:_DECIDED], ids=ids[_REVIEWED:_DECIDED])
    declined = {decision.id for decision in waiting if decision.answer == "fraud"}
    later = table[_REVIEWED:].drop_columns("action").to_pylist()
    with TemporaryDirectory() as folder:
        model.save(path := str(Path(folder, "demo.demur")))
        serving = Serving(
            path, Settings(STANDARD_STREAM, "label", "id"), port=port, log_level="warning"
        )
        serve(serving, announce, lambda service: _trickle(service, later, declined))


async def _trickle(service: Service, later: list[dict[str, Any]], declined: set[str]) -> None:
    """Each chargeback comes when the payments' own clock reaches it. None follows a decline."""
    reports = sorted((row.pop("reported") or "never", row["id"]) for row in later)
    for row in later[_DECIDED - _REVIEWED :]:
        due = []
        while reports[0][0] <= row["time"]:
            if (id := heapq.heappop(reports)[1]) not in declined:
                due.append(LabelRequest(id, "fraud"))
        with suppress(StorageError):
            for decision in await service.writer.decide([DecideRequest(row)]):
                if isinstance(decision, Decision) and decision.answer == "fraud":
                    declined.add(decision.id)
            if due:
                await service.writer.label(due)
        await asyncio.sleep(_PAUSE)
