"""The one task that owns the model and writes to the state.

It takes all waiting requests at once, commits them together, and only then lets them reply. A few
rows are decided in the event loop itself: in a thread, passing the interpreter's lock back and
forth would double their cost. Whatever may take long, the commit included, goes to a thread.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, TypeVar

from demur.errors import StorageError
from demur.service import items
from demur.service.intake import Intake
from demur.service.messages import (
    DecideRequest,
    DecisionResponse,
    ErrorResponse,
    LabelRequest,
    LabelResponse,
)
from demur.store.state import State

T = TypeVar("T")

SOURCE = "the service"

_GROUP = 4000  # Items in a transaction, beyond which requests wait for the next.
_FEW = 100  # Items that hold up the event loop for no more than a few milliseconds.
_BATCH_SECONDS = 600  # How long a batch of `demur log` stays open, and so what `undo` takes back.
_CHECKPOINT_SECONDS = 300  # However few the events. An undo relearns from the checkpoint before.
_RETRY_SECONDS = 1.0  # After a failed write. Each try may cost a reload of the model.
_PAUSE = 0.005  # Between the turns of a checkpoint, while no request comes.

_DECIDE, _WITH_PROBABILITIES, _TEACH, _CORRECT, _ALONE = range(5)

_log = logging.getLogger("demur")


@dataclass(slots=True)
class _Job:
    kind: int
    work: Any
    """Items, or for a job that runs alone, a function of the state."""
    size: int
    source: str
    future: asyncio.Future[Any]
    result: Any = None


class Writer:
    def __init__(self, state: State) -> None:
        self._state, self.intake = state, Intake(state)
        state.gradual, state.recovers = True, False
        self.failure: StorageError | None = None
        """Why the latest write failed, if it did."""
        self._jobs, self._has_jobs, self._is_stopping = deque[_Job](), asyncio.Event(), False
        self._thread = ThreadPoolExecutor(1, "demur-writer")
        self._is_ahead = False  # Whether the model has seen events that were rolled back.
        self._retry_at, self._checkpoint_at = 0.0, time.monotonic() + _CHECKPOINT_SECONDS

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._task = self._loop.create_task(self._work())

    async def stop(self) -> None:
        """Once all that waits is done."""
        self._is_stopping = True
        self._has_jobs.set()
        await self._task

    def finish(self) -> None:
        """When the event loop has ended: leave nothing to replay."""
        self._thread.shutdown()
        self._is_ahead |= self._state.record.database.connection.in_transaction
        self._recover()
        self._state.finish()

    async def decide(
        self, some: Sequence[DecideRequest], probabilities: bool
    ) -> list[DecisionResponse | ErrorResponse]:
        return await self._submit(_WITH_PROBABILITIES if probabilities else _DECIDE, some, SOURCE)

    async def teach(
        self, some: Sequence[LabelRequest], source: str = SOURCE
    ) -> list[LabelResponse | ErrorResponse]:
        corrects = any(item.correct for item in some)
        return await self._submit(_CORRECT if corrects else _TEACH, some, source)

    async def run(self, work: Callable[[State], T]) -> T:
        """In a transaction of its own, which an error rolls back."""
        return await self._submit(_ALONE, work, SOURCE)

    def _submit(self, kind: int, work: Any, source: str) -> asyncio.Future[Any]:
        size = 1 if kind == _ALONE else len(work)
        self._jobs.append(job := _Job(kind, work, size, source, self._loop.create_future()))
        self._has_jobs.set()
        return job.future

    async def _work(self) -> None:
        while self._jobs or not self._is_stopping:
            jobs = await self._take()
            together = sorted((job for job in jobs if job.kind != _ALONE), key=lambda j: j.kind)
            if together or (not jobs and self._has_upkeep()):
                await self._settle(together)
            for job in jobs:
                if job.kind == _ALONE:
                    await self._settle([job])

    async def _take(self) -> list[_Job]:
        if not self._jobs:
            self._has_jobs.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    _PAUSE if self._state.upkeep and not self.failure else 1
                ):
                    await self._has_jobs.wait()
        jobs, size = [], 0
        while self._jobs and size < _GROUP:
            jobs.append(self._jobs.popleft())
            size += jobs[-1].size
        return jobs

    def _has_upkeep(self) -> bool:
        return bool(self._state.upkeep or self.failure or self._is_checkpoint_due())

    def _is_checkpoint_due(self) -> bool:
        state = self._state
        is_behind = state.record.header.event > state.checkpointed + 1
        return is_behind and time.monotonic() > self._checkpoint_at

    async def _settle(self, jobs: list[_Job]) -> None:
        is_resting = self.failure and time.monotonic() < self._retry_at
        error = self.failure if is_resting else await self._attempt(jobs)
        if error is None or isinstance(error, StorageError) or len(jobs) == 1:
            _reply(jobs, error)
        elif not jobs:
            _log.error("a checkpoint failed", exc_info=error)
        else:
            for job in jobs:  # So that only the one at fault fails.
                await self._settle([job])

    async def _attempt(self, jobs: list[_Job]) -> Exception | None:
        is_quick = sum(job.size if job.kind < _CORRECT else _FEW for job in jobs) < _FEW
        try:
            if is_quick and not self._is_ahead:
                self._prepare(jobs)
            else:
                await self._loop.run_in_executor(self._thread, self._prepare, jobs)
            self._is_ahead = True
            await self._loop.run_in_executor(self._thread, self._execute, "COMMIT")
            self._is_ahead = False
        except Exception as error:
            self._is_ahead |= self._state.touched
            if isinstance(error, StorageError):
                if self.failure is None:
                    _log.error("%s. Requests get 503 until that is mended", error)
                self.failure, self._retry_at = error, time.monotonic() + _RETRY_SECONDS
            return error
        self.failure = None
        return None

    def _prepare(self, jobs: list[_Job]) -> None:
        self._recover()
        with self._state.transaction(commits=False):
            self._do(jobs)
            if self._is_checkpoint_due():
                self._state.next_checkpoint = 0
                self._checkpoint_at = time.monotonic() + _CHECKPOINT_SECONDS

    def _execute(self, statement: str) -> None:
        self._state.record.database.execute(statement)

    def _recover(self) -> None:
        if self._is_ahead:
            if self._state.record.database.connection.in_transaction:
                self._execute("ROLLBACK")
            self._state.record.revert()
            self._state.reload()
            self._is_ahead = False

    def _do(self, jobs: list[_Job]) -> None:
        state = self._state
        for (kind, source), alike in groupby(jobs, lambda job: (job.kind, job.source)):
            some = list(alike)
            if kind == _ALONE:
                some[0].result = some[0].work(state)
                unknown, self.intake = self.intake.unknown, Intake(state)
                self.intake.unknown = unknown
                continue
            state.record.resume_batches(source, _BATCH_SECONDS)
            work = [item for job in some for item in job.work]
            results = iter(
                items.teach(state, work)
                if kind in (_TEACH, _CORRECT)
                else items.decide(state, self.intake, work, kind == _WITH_PROBABILITIES)
            )
            for job in some:
                job.result = list(islice(results, job.size))


def _reply(jobs: list[_Job], error: Exception | None) -> None:
    for job in jobs:
        if job.future.done():  # It was cancelled.
            continue
        if error is None:
            job.future.set_result(job.result)
        elif isinstance(error, StorageError):  # One instance would gather every traceback.
            job.future.set_exception(StorageError(str(error)))
        else:
            job.future.set_exception(error)
