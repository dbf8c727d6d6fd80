"""The background tasks that work on the review queue: sweeps, and an automatic reviewer."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from demur.commands.chat import ChatReviewer
from demur.commands.settings import Asking
from demur.features.serialization import cells_from
from demur.runtime import model_reviews, reconsidering
from demur.runtime.reader import RecordReader
from demur.runtime.reconsidering import HEAD, Sweep
from demur.runtime.review_queue import ReviewQueue
from demur.runtime.runtime import Runtime
from demur.runtime.writer import GroupCommitWriter
from demur.storage.records import StoredRow

T = TypeVar("T")

_POLL_SECONDS = 0.25
_REST_SECONDS = 30.0  # After a failure.

_log = logging.getLogger("demur")


class LiveQueue:
    """Sweeps the queue whenever the model has learned. `view` reads in the queue's own thread."""

    def __init__(
        self,
        writer: GroupCommitWriter,
        queue: ReviewQueue,
        view: Callable[[Callable[[RecordReader], Any]], Awaitable[Any]],
    ) -> None:
        self.writer, self.queue, self.view = writer, queue, view
        self._swept = 0  # The event of the last change that a sweep has followed.
        self._lock, self._step_lock = asyncio.Lock(), asyncio.Lock()

    async def claim(self, work: Callable[[RecordReader], T]) -> T:
        """`view` for work that claims rows. It waits for a step that might be answering them."""
        async with self._step_lock:
            return await self.view(work)

    async def keep_up(self) -> None:
        """Sweep for as long as the service runs."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self.catch_up()
            except Exception as error:
                _log.error("waiting rows could not be decided again: %s", error)
                await asyncio.sleep(_REST_SECONDS)

    async def catch_up(self) -> None:
        """Sweep the rows from before the model's latest change, unless that has been done."""
        async with self._lock:
            changed = await self.view(lambda reader: reconsidering.last_change(reader.record))
            if changed in (0, self._swept) or not self.writer.is_leading:
                return
            sweep: Sweep = await self.view(lambda reader: Sweep(reader.record, changed))
            while not sweep.is_done:
                async with self._step_lock:  # Requests are served between two steps.
                    claimed = await self.view(lambda _: self.queue.claimed())
                    step = partial(Runtime.continue_sweep, sweep=sweep, claimed=claimed)
                    await self.writer.run(step)
            await self.view(lambda _: self.queue.rerank(sweep.ranks))
            self._swept = changed


class AutomaticReviewer:
    """Takes rows from the queue as a person would, and asks a chat endpoint about them."""

    def __init__(self, asking: Asking, options: Mapping[str, Any]) -> None:
        model_reviews.require_reviewed(options)
        self.name, self._asking, self._ask = asking.model, asking, ChatReviewer(asking, options)
        self._threads = ThreadPoolExecutor(asking.concurrency, "demur-ask")
        self._resting_until, self._since_sweep = 0.0, 0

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
        if self._since_sweep >= HEAD:  # Do not pay for rows that the model may now answer.
            await live.catch_up()
            self._since_sweep = 0
        rows = await live.claim(partial(self._claim, live.queue, most))
        self._since_sweep += len(rows)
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
            await live.writer.run(record)
        except Exception as error:
            self._rest(error)
        finally:
            await live.view(lambda _: live.queue.release_row(row.event))

    def _rest(self, error: Exception) -> None:
        if time.monotonic() >= self._resting_until:
            _log.error("%s. The automatic reviewer tries again in %g seconds", error, _REST_SECONDS)
        self._resting_until = time.monotonic() + _REST_SECONDS
