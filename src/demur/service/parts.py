"""The `Service`: everything that the handlers of requests share."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, closing, nullcontext, suppress
from typing import TYPE_CHECKING, TypeVar

from demur.errors import StorageError
from demur.runtime.background_reader import BackgroundReader
from demur.runtime.reader import RecordReader
from demur.runtime.review_queue import ReviewQueue
from demur.runtime.writer import GroupCommitWriter
from demur.service.access import Access
from demur.service.alerts import Alerts
from demur.service.documents import Documents
from demur.service.live_queue import AutomaticReviewer, LiveQueue
from demur.service.load import Load
from demur.service.monitor import Monitor
from demur.service.single_sign_on import SingleSignOn
from demur.service.uploads import Upload

if TYPE_CHECKING:
    from demur.service.cluster import Cluster

T = TypeVar("T")

_FOLLOW_SECONDS = 0.5  # So that no page has much to catch up with.
_HANDOVER_SECONDS = 1.0  # By then every standby has stopped forwarding to the old leader.


class Service:
    """The parts of a running service: its writer, readers, queue, counts and access control."""

    def __init__(
        self, path: str, writer: GroupCommitWriter, token: str, hold: float, stack: ExitStack
    ) -> None:
        self.path, self.writer, self.load = path, writer, Load()
        self.cluster: Cluster | None = None
        """None for a state in a file, which has a single server."""
        self.sign_on: SingleSignOn | None = None
        self.changing = asyncio.Lock()
        """Held while a command's change is made."""
        self.is_leaving = False
        """Whether it has been told to stop."""
        self.uploads: dict[str, Upload] = {}
        """The files of labels that wait to be learned, by ticket."""
        # Each has a thread of its own, so that a long search holds up no review or sign-in.
        self.reader, self.searcher, self._viewer, checker, lookup = (
            stack.enter_context(closing(BackgroundReader(path, writer.is_deciding)))
            for _ in range(5)
        )
        self.documents = Documents(lookup, self.writer)
        self.access = Access(token, self.documents)
        self.queue = ReviewQueue(self._viewer, hold)
        self.live = LiveQueue(writer, self.queue, self.view)
        self.reviewer: AutomaticReviewer | None = None
        """It is set before the service runs, under `--ask`."""
        self.monitor = Monitor(BackgroundReader(path, writer.is_deciding))
        stack.enter_context(closing(self.monitor))
        self._viewer.run_here(self._follow)
        self.alerts = Alerts(checker)

    async def view(self, work: Callable[[RecordReader], T]) -> T:
        """Read, in the one thread that may use `queue`, which is up to date."""
        return await self._viewer.run(lambda reader: work(self._follow(reader)))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the background tasks for as long as the context lasts."""
        self.writer.start()
        following = asyncio.create_task(self._keep_up())
        counting = asyncio.create_task(self.monitor.keep_up(_FOLLOW_SECONDS))
        try:
            async with self.cluster.running() if self.cluster else nullcontext():
                yield
        finally:
            following.cancel()
            counting.cancel()
            await self.writer.stop()

    def obstacle(self) -> str | None:
        """Why no request should be sent to this server, or None if it is ready."""
        if self.is_leaving:
            return "this server is stopping"
        if self.writer.failure:
            return "the state cannot be written"
        if self.cluster and not self.cluster.has_leader:
            return "no leader can be found"
        return None

    async def leave(self, seconds: float) -> None:
        """Report not ready and hand over, but serve for as long as a load balancer needs."""
        self.is_leaving = True
        async with self.changing:  # Its command waits for the reply.
            pass
        if self.cluster and await self.cluster.leave():
            seconds = max(seconds, _HANDOVER_SECONDS)
        await asyncio.sleep(seconds)

    def _follow(self, reader: RecordReader) -> RecordReader:
        self.queue.follow(reader)
        return reader

    async def _keep_up(self) -> None:
        while True:
            self.alerts.refresh()
            await asyncio.sleep(_FOLLOW_SECONDS)
            with suppress(StorageError):  # Requests report it.
                await self._viewer.run(self._follow)
