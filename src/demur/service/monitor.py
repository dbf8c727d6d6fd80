"""The service's running figures, which a thread of their own keeps up with the record."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from demur.monitoring.follower import Follower
from demur.monitoring.state import StateReader
from demur.runtime.background_reader import BackgroundReader
from demur.runtime.monitoring_view import MonitoringView
from demur.runtime.reader import RecordReader

T = TypeVar("T")


class Monitor:
    """A `Follower` of the served state. Its first count of a long record delays no decision."""

    def __init__(self, thread: BackgroundReader) -> None:
        self._thread, self._follower = thread, Follower()

    async def view(self, work: Callable[[Follower, StateReader], T]) -> T:
        """Run `work` in the one thread that may use the follower, once that is up to date."""

        def followed(reader: RecordReader) -> T:
            self._follower.follow(view := MonitoringView(reader))
            return work(self._follower, view)

        return await self._thread.run(followed)

    async def keep_up(self, pause: float) -> None:
        """Count what has changed every `pause` seconds, so that no page has much to count."""
        while True:
            # A request that needs the figures meets the same failure, and reports it.
            with suppress(Exception):
                await self.view(lambda follower, reader: None)
            await asyncio.sleep(pause)

    def close(self) -> None:
        """Stop the thread, and delete the follower's copy of the rows."""
        self._thread.close()
        self._follower.close()
