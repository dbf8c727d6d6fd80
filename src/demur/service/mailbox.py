"""Making the changes that commands leave for a served state's leader."""

import asyncio
import logging
from contextlib import suppress

from demur.commands import changes
from demur.errors import InputError, StorageError
from demur.service.parts import Service

_POLL_SECONDS = 0.2

_log = logging.getLogger("demur")


async def serve_commands(service: Service) -> None:
    """Take one request after another, until cancelled."""
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        if service.writer.is_leading and not service.is_leaving:
            with suppress(StorageError):  # The writer reports it.
                if found := await service.reader.run(lambda reader: reader.mailbox.oldest()):
                    async with service.changing:
                        await _answer(service, *found)


async def _answer(service: Service, number: int, request: bytes) -> None:
    writer = service.writer
    if not await writer.run(lambda runtime: runtime.reader().mailbox.take(number)):
        return None
    try:
        reply = await service.live.following(writer.change(changes.decoded(request)))
        _log.info("made a command's change")
    except InputError as error:
        reply = changes.refusal(str(error))
    except Exception:
        _log.exception("a command's change failed")
        reply = changes.refusal("the server failed. Its log says why")
    while writer.is_leading:  # The command waits for as long as this server leads.
        with suppress(StorageError):
            return await writer.run(lambda runtime: runtime.reader().mailbox.answer(number, reply))
        await asyncio.sleep(_POLL_SECONDS)
    return None
