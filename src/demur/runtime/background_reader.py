"""A thread that reads a served state over a connection of its own, so that no decision waits."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from demur.runtime.reader import RecordReader
from demur.runtime.record import Record
from demur.storage.locations import Location, locate
from demur.storage.repository import Repository
from demur.storage.sqlite import Place

T = TypeVar("T")


class BackgroundReader:
    """Runs functions of a `RecordReader`, one at a time."""

    def __init__(self, place: Place | Location) -> None:
        connector = locate(place).connect(write=False, check=False)
        connector.commit()
        self.repository = Repository(connector)
        self._thread = ThreadPoolExecutor(1, "demur-reader")

    async def run(self, work: Callable[[RecordReader], T]) -> T:
        """`work` sees all that was committed before the call, and nothing that follows."""
        return await asyncio.wrap_future(self._thread.submit(self.run_here, work))

    def run_here(self, work: Callable[[RecordReader], T]) -> T:
        """`run` in the calling thread."""
        self.repository.connector.begin(write=False)
        try:
            return work(RecordReader(Record.of(self.repository)))
        finally:
            self.repository.connector.rollback()

    def close(self) -> None:
        """End the thread and the connection."""
        self._thread.shutdown()
        self.repository.connector.close()
