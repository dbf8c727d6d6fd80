"""The `Service`: everything that the handlers of requests share."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from typing import Any, TypeVar

from demur.errors import StorageError
from demur.service.access import Access
from demur.service.alerts import Alerts
from demur.service.documents import Documents
from demur.service.load import Load
from demur.service.monitor import Monitor
from demur.service.queue import Queue
from demur.service.reader import Reader
from demur.service.writer import Writer
from demur.store.state import State

T = TypeVar("T")

_FOLLOW_SECONDS = 0.5  # So that no page has much to catch up with.


class Service:
    """The parts of a running service: its writer, readers, queue, counts and access control."""

    def __init__(self, path: str, state: State, token: str, hold: float, stack: ExitStack) -> None:
        self.path, self.writer, self.load = path, Writer(state), Load()
        self.uploads: dict[str, Any] = {}
        """The files of labels that have been previewed, by ticket."""
        self.reader, self._viewer, checker, lookup = (
            stack.enter_context(closing(Reader(path))) for _ in range(4)
        )
        self.documents = Documents(lookup, self.writer)
        self.access = Access(token, self.documents)
        self.queue = Queue(self._viewer.database, hold)
        self.monitor = stack.enter_context(closing(Monitor(Reader(path))))
        self._viewer.run_here(self._follow)
        self.alerts = Alerts(checker)

    async def view(self, work: Callable[[State], T]) -> T:
        """Read, in the one thread that may use `queue`, which is up to date."""
        return await self._viewer.run(lambda state: work(self._follow(state)))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the background tasks for as long as the context lasts."""
        self.writer.start()
        following = asyncio.create_task(self._keep_up())
        counting = asyncio.create_task(self.monitor.keep_up(_FOLLOW_SECONDS))
        try:
            yield
        finally:
            following.cancel()
            counting.cancel()
            await self.writer.stop()

    def _follow(self, state: State) -> State:
        self.queue.follow(state)
        return state

    async def _keep_up(self) -> None:
        while True:
            self.alerts.refresh()
            await asyncio.sleep(_FOLLOW_SECONDS)
            with suppress(StorageError):  # Requests report it.
                await self._viewer.run(self._follow)
