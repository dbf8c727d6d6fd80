"""The alerts of `demur check`, looked for again now and then while the record grows."""

import asyncio
import logging
import time

from demur.errors import StorageError
from demur.monitoring import alerts
from demur.monitoring.summaries import Alert
from demur.runtime.background_reader import BackgroundReader
from demur.runtime.monitoring_view import MonitoringView
from demur.runtime.reader import RecordReader

_PERIOD = 60.0  # Seconds between looks that no page asked for.
_REST = 20  # A page has it look again after this many times as long as the last look took.
_PATIENCE = 0.08  # Seconds that the page then waits.


class Alerts:
    """The latest alerts. A thread of their own looks for them, so that no request waits."""

    def __init__(self, reader: BackgroundReader) -> None:
        self._reader = reader
        self.found: list[Alert] | None = None
        """None until the first look has ended."""
        self._event, self._looked_at, self._took = -1, -_PERIOD, 0.0
        self._looking: asyncio.Task[None] | None = None

    async def current(self) -> list[Alert] | None:
        """The alerts for a page, which waits a moment for a new look if one is due."""
        if looking := self.refresh(min(_REST * self._took, _PERIOD)):
            await asyncio.wait([looking], timeout=_PATIENCE)
        return self.found

    def refresh(self, rest: float = _PERIOD) -> asyncio.Task[None] | None:
        """Start a look if the last ended `rest` seconds ago. Gives the one under way, if any."""
        if self._looking is None and time.monotonic() >= self._looked_at + rest:
            self._looking = asyncio.create_task(self._look_aside())
        return self._looking

    async def _look_aside(self) -> None:
        try:
            await self._reader.run(self._look)
        except StorageError:  # The writer reports it.
            pass
        except Exception:
            logging.getLogger("demur").exception("looking for alerts failed")
        self._looking, self._looked_at = None, time.monotonic()

    def _look(self, reader: RecordReader) -> None:
        if (event := reader.header.event) != self._event:
            started = time.thread_time()
            self.found, self._event = alerts.find(MonitoringView(reader)), event
            self._took = time.thread_time() - started
