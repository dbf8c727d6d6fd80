"""The service's running figures, which a thread of their own keeps up with the record."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from demur.monitoring.follower import Follower
from demur.monitoring.state import StateReader
from demur.service.reader import Reader
from demur.store.monitoring_reader import RecordReader
from demur.store.state import State

T = TypeVar("T")


class Monitor:
    """A `Follower` of the served state. Its first count of a long record delays no decision."""

    def __init__(self, thread: Reader) -> None:
        self._thread, self._follower = thread, Follower()
        self._reader: StateReader | None = None

    async def view(self, work: Callable[[Follower, StateReader], T]) -> T:
        """Run `work` in the one thread that may use the follower, once that is up to date."""

        def followed(state: State) -> T:
            self._reader = self._reader or RecordReader(state.record)
            self._follower.follow(self._reader)
            return work(self._follower, self._reader)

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
