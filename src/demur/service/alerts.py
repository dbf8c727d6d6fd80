"""The alerts of `demur check`, looked for again now and then while the record grows."""

import asyncio
import logging
import time
from typing import Any

from demur.commands.check import alerts
from demur.service.reader import Reader
from demur.store.state import State

_PERIOD = 60.0  # Seconds between looks that no page asked for.
_REST = 20  # A page has it look again after this many times as long as the last look took.
_PATIENCE = 0.08  # Seconds that the page then waits.


class Alerts:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.found: list[dict[str, Any]] | None = None
        """None until the first look has ended."""
        self._event, self._looked_at, self._took = -1, -_PERIOD, 0.0
        self._looking: asyncio.Task[None] | None = None

    async def current(self) -> list[dict[str, Any]] | None:
        if looking := self.refresh(min(_REST * self._took, _PERIOD)):
            await asyncio.wait([looking], timeout=_PATIENCE)
        return self.found

    def refresh(self, rest: float = _PERIOD) -> asyncio.Task[None] | None:
        if self._looking is None and time.monotonic() >= self._looked_at + rest:
            self._looking = asyncio.create_task(self._look_aside())
        return self._looking

    async def _look_aside(self) -> None:
        try:
            await self._reader.run(self._look)
        except Exception:
            logging.getLogger("demur").exception("looking for alerts failed")
        self._looking, self._looked_at = None, time.monotonic()

    def _look(self, state: State) -> None:
        if (event := state.record.header.event) != self._event:
            started = time.thread_time()
            self.found, self._event = alerts(state.record), event
            self._took = time.thread_time() - started
