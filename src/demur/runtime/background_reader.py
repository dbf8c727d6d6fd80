"""A thread that reads a served state over a connection of its own, so that no decision waits."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from demur.runtime.reader import RecordReader
from demur.runtime.record import Record
from demur.storage.locations import FileLocation, Location, locate
from demur.storage.repository import Repository
from demur.storage.sqlite import Place

T = TypeVar("T")

_PAGE_ROWS = 2048  # They take a few milliseconds to read and count.
_SLICE_SECONDS = 0.002  # Of work, after which the thread rests,
_REST_PER_SECOND = 2  # for so many times as long.


class BackgroundReader:
    """Runs functions of a `RecordReader`, one at a time.

    While `is_deciding`, long work rests between its queries. A decision gives the GIL up at each of
    its own statements, and beside a busy thread it would wait each time to get it back.
    """

    def __init__(self, place: Place | Location, is_deciding: Callable[[], bool]) -> None:
        location = locate(place)
        connector = location.connect(write=False, check=False)
        connector.commit()
        connector.page_rows, connector.before_query = _PAGE_ROWS, self._rest
        # PostgreSQL works in another process, and competes there with the writer's commits.
        self._clock = time.thread_time if isinstance(location, FileLocation) else time.perf_counter
        self._is_deciding, self._slice_began = is_deciding, self._clock()
        self.repository = Repository(connector)
        self._thread = ThreadPoolExecutor(1, "demur-reader")

    async def run(self, work: Callable[[RecordReader], T]) -> T:
        """`work` sees all that was committed before the call, and nothing that follows."""
        return await asyncio.wrap_future(self._thread.submit(self.run_here, work))

    def run_here(self, work: Callable[[RecordReader], T]) -> T:
        """`run` in the calling thread."""
        self._slice_began = self._clock()
        self.repository.connector.begin(write=False)
        try:
            return work(RecordReader(Record.of(self.repository)))
        finally:
            self.repository.connector.rollback()

    def close(self) -> None:
        """End the thread and the connection."""
        self._thread.shutdown()
        self.repository.connector.close()

    def _rest(self) -> None:
        if (worked := self._clock() - self._slice_began) > _SLICE_SECONDS:
            if self._is_deciding():
                time.sleep(_REST_PER_SECOND * worked)
            self._slice_began = self._clock()
