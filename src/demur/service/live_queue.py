"""The tasks that work on the review queue: sweeps, and an automatic reviewer."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from demur.commands.chat import ChatReviewer
from demur.commands.settings import Asking
from demur.core.decisions import Outcome
from demur.errors import StorageError
from demur.features.serialization import cells_from
from demur.runtime import model_reviews, reconsidering
from demur.runtime.reader import RecordReader
from demur.runtime.reconsidering import MOST_ROWS, Sweep
from demur.runtime.review_queue import ReviewQueue
from demur.runtime.runtime import Runtime
from demur.runtime.writer import GroupCommitWriter
from demur.storage.records import StoredRow

T = TypeVar("T")

# A sweep is due after so many labels for so many waiting rows, which bounds its cost per label. Of
# a longer queue it takes seconds, and so the request does not wait for it.
_LABELS, _ROWS = 10, 1000
_POLL_SECONDS = 0.25
_REST_SECONDS = 30.0  # After a failure.

_log = logging.getLogger("demur")


class LiveQueue:
    """Sweeps the queue as labels come. `view` reads in the queue's own thread.

    The count of labels says when a sweep is due, and never the clock. The request that brings it
    about waits for it, so one client's requests always give the same decisions. Other requests are
    served between two of its steps.
    """

    def __init__(
        self,
        writer: GroupCommitWriter,
        queue: ReviewQueue,
        view: Callable[[Callable[[RecordReader], Any]], Awaitable[Any]],
    ) -> None:
        self.writer, self.queue, self.view = writer, queue, view
        self.is_enabled = True
        """Whether it sweeps at all."""
        self._latest: asyncio.Task[StorageError | None] | None = None
        self._new_labels = 0  # Those that it is to follow, or 0 once it has begun.
        self._sweep_lock, self._step_lock = asyncio.Lock(), asyncio.Lock()

    async def claim(self, work: Callable[[RecordReader], T]) -> T:
        """`view` for work that claims rows. It waits for a step that might be answering them."""
        async with self._step_lock:
            return await self.view(work)

    async def following(self, change: Awaitable[T]) -> T:
        """Await a change, and then sweep if the labels that came meanwhile make that due.

        Repeated labels count too, so a request that is retried after a failover gets its sweep.
        """
        given = self._count(Outcome.LEARNED, Outcome.REPEATED)
        result = await change
        after = self._count(Outcome.LEARNED)
        before = after - (self._count(Outcome.LEARNED, Outcome.REPEATED) - given)
        if self.is_enabled and after // _LABELS > before // _LABELS:
            waiting = await self.view(self._waiting)
            spacing = _LABELS * math.ceil(min(waiting, MOST_ROWS) / _ROWS)
            if waiting and after // spacing > before // spacing:
                if not (self._latest and self._new_labels):
                    self._latest = asyncio.create_task(self._sweep())
                self._new_labels += after - before + spacing
                if waiting <= _ROWS and (failure := await asyncio.shield(self._latest)):
                    raise failure
        return result

    async def settled(self) -> None:
        """Wait for the sweeps that are due, so that nobody pays for a row that they answer."""
        if self._latest:
            await asyncio.shield(self._latest)

    async def stop(self) -> None:
        """Give up any sweep after its present step."""
        self.is_enabled = False
        await self.settled()

    def _count(self, *outcomes: Outcome) -> int:
        counts = self.writer.runtime.header.outcomes
        return sum(counts.get(outcome, 0) for outcome in outcomes)

    def _waiting(self, reader: RecordReader) -> int:
        return len(self.queue) if reconsidering.applies(reader.options) else 0

    async def _sweep(self) -> StorageError | None:
        """Do one sweep. Gives any failure to write, for which a request is worth retrying."""
        async with self._sweep_lock:
            labels, self._new_labels = self._new_labels, 0
            try:
                sweep: Sweep = await self.view(lambda reader: Sweep(reader.record, labels))
                while self.is_enabled and not sweep.is_done:
                    async with self._step_lock:
                        claimed = await self.view(lambda _: self.queue.claimed())
                        step = partial(Runtime.continue_sweep, sweep=sweep, claimed=claimed)
                        await self.writer.run(step)
                await self.view(lambda _: self.queue.rerank(sweep.ranks))
            except StorageError as error:
                return error
            except Exception as error:  # The labels are safe, and the next sweep tries again.
                _log.error("waiting rows could not be decided again: %s", error)
            return None


class AutomaticReviewer:
    """Takes rows from the queue as a person would, and asks a chat endpoint about them."""

    def __init__(self, asking: Asking, options: Mapping[str, Any]) -> None:
        model_reviews.require_reviewed(options)
        self.name, self._asking, self._ask = asking.model, asking, ChatReviewer(asking, options)
        self._threads = ThreadPoolExecutor(asking.concurrency, "demur-ask")
        self._resting_until = 0.0

    async def work(self, live: LiveQueue) -> None:
        """Review until cancelled. The calls that are then under way are still recorded."""
        calls: set[asyncio.Task[None]] = set()
        try:
            while True:
                try:
                    calls |= await self._begin(live, self._asking.concurrency - len(calls))
                except Exception as error:
                    self._rest(error)
                if calls:
                    _, calls = await asyncio.wait(
                        calls, timeout=_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED
                    )
                else:
                    await asyncio.sleep(_POLL_SECONDS)
        finally:
            await asyncio.gather(*calls)

    async def _begin(self, live: LiveQueue, most: int) -> set[asyncio.Task[None]]:
        if not (most and live.writer.is_leading and time.monotonic() >= self._resting_until):
            return set()
        await live.settled()
        rows = await live.claim(partial(self._claim, live.queue, most))
        return {asyncio.create_task(self._review(live, row)) for row in rows}

    def _claim(self, queue: ReviewQueue, count: int, reader: RecordReader) -> list[StoredRow]:
        entries = queue.claim_first(reader, count, float("inf"), self.name)
        return reader.rows_at([entry.event for entry in entries])

    async def _review(self, live: LiveQueue, row: StoredRow) -> None:
        def record(runtime: Runtime) -> None:
            model_reviews.record_reply(runtime, row, reply, self.name, self._asking.check)

        try:
            self._ask.follow(await live.view(lambda reader: reader.options))
            cells, loop = cells_from(row.cells or "{}"), asyncio.get_running_loop()
            reply = await loop.run_in_executor(self._threads, self._ask, cells)
            await live.following(live.writer.run(record))
        except Exception as error:
            self._rest(error)
        finally:
            await live.view(lambda _: live.queue.release_row(row.event))

    def _rest(self, error: Exception) -> None:
        if time.monotonic() >= self._resting_until:
            _log.error("%s. The automatic reviewer tries again in %g seconds", error, _REST_SECONDS)
        self._resting_until = time.monotonic() + _REST_SECONDS
