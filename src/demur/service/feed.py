"""The feed of verdicts, as `GET /verdicts` and the webhooks read it."""

from demur.runtime.runtime import Runtime
from demur.runtime.verdicts import has_timeouts
from demur.service import responses
from demur.service.messages import VerdictResponse
from demur.service.parts import Service


async def verdicts_after(service: Service, cursor: int, limit: int) -> list[VerdictResponse]:
    """The first verdicts after a cursor, once rows that have waited too long have theirs."""
    while await service.reader.run(lambda reader: has_timeouts(reader.record)):
        await service.writer.run(Runtime.announce_timeouts)
    return await service.reader.run(lambda reader: responses.verdicts(reader, cursor, limit))
