"""The one thread that owns the model and writes to the state.

It takes all waiting requests at once, commits them together, and only then lets them reply.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from demur.errors import StorageError
from demur.service import items
from demur.service.intake import Intake
from demur.service.messages import Decided, Fault, Taught, ToDecide, ToLabel
from demur.store.state import State

T = TypeVar("T")

SOURCE = "the service"

_GROUP = 4000  # Items in a transaction, beyond which requests wait for the next.
_BATCH_SECONDS = 600  # How long a batch of `demur log` stays open, and so what `undo` takes back.
_CHECKPOINT_SECONDS = 300  # However few the events. An undo relearns from the checkpoint before.
_RETRY_SECONDS = 1.0  # After a failed write. Each try may cost a reload of the model.
_PAUSE = 0.005  # Between the turns of a checkpoint, while no request comes.

_DECIDE, _WITH_PROBABILITIES, _TEACH, _ALONE = range(4)

_log = logging.getLogger("demur")


@dataclass(slots=True)
class _Job:
    kind: int
    work: Any
    """Items, or for a job that runs alone, a function of the state."""
    source: str
    future: asyncio.Future[Any]
    result: Any = None


class Writer:
    def __init__(self, state: State) -> None:
        self._state, self.intake = state, Intake(state)
        state.gradual, state.recovers = True, False
        self.failure: StorageError | None = None
        """Why the latest write failed, if it did."""
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._thread = Thread(target=self._work, name="demur-writer", daemon=True)
        self._is_ahead = False  # Whether the model has seen events that were rolled back.
        self._retry_at, self._checkpoint_at = 0.0, time.monotonic() + _CHECKPOINT_SECONDS

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread.start()

    def stop(self) -> None:
        """Once all that waits is done."""
        self._jobs.put(None)
        self._thread.join()

    def finish(self) -> None:
        """After `stop`: leave nothing to replay."""
        self._recover()
        self._state.finish()

    async def decide(self, some: Sequence[ToDecide], probabilities: bool) -> list[Decided | Fault]:
        return await self._submit(_WITH_PROBABILITIES if probabilities else _DECIDE, some, SOURCE)

    async def teach(self, some: Sequence[ToLabel], source: str = SOURCE) -> list[Taught | Fault]:
        return await self._submit(_TEACH, some, source)

    async def run(self, work: Callable[[State], T]) -> T:
        """In a transaction of its own, which an error rolls back."""
        return await self._submit(_ALONE, work, SOURCE)

    def _submit(self, kind: int, work: Any, source: str) -> asyncio.Future[Any]:
        self._jobs.put(job := _Job(kind, work, source, self._loop.create_future()))
        return job.future

    def _work(self) -> None:
        goes_on = True
        while goes_on:
            jobs, goes_on = self._take()
            together = sorted((job for job in jobs if job.kind != _ALONE), key=lambda j: j.kind)
            if together or (not jobs and self._has_upkeep()):
                self._commit(together)
            for job in jobs:
                if job.kind == _ALONE:
                    self._commit([job])

    def _take(self) -> tuple[list[_Job], bool]:
        jobs, size = [], 0
        try:
            job = self._jobs.get(timeout=_PAUSE if self._state.upkeep and not self.failure else 1)
            while job is not None:
                jobs.append(job)
                size += 1 if job.kind == _ALONE else len(job.work)
                if size >= _GROUP:
                    return jobs, True
                job = self._jobs.get_nowait()
        except Empty:
            return jobs, True
        return jobs, False

    def _has_upkeep(self) -> bool:
        return bool(self._state.upkeep or self.failure or self._is_checkpoint_due())

    def _is_checkpoint_due(self) -> bool:
        state = self._state
        is_behind = state.record.header.event > state.checkpointed + 1
        return is_behind and time.monotonic() > self._checkpoint_at

    def _commit(self, jobs: list[_Job]) -> None:
        error: Exception | None = self.failure if time.monotonic() < self._retry_at else None
        if error is None:
            error = self._attempt(jobs)
        if error and len(jobs) > 1 and not isinstance(error, StorageError):
            for job in jobs:  # So that only the one at fault fails.
                self._commit([job])
        elif jobs:
            self._loop.call_soon_threadsafe(_reply, jobs, error)
        elif error and not isinstance(error, StorageError):
            _log.error("a checkpoint failed", exc_info=error)

    def _attempt(self, jobs: list[_Job]) -> Exception | None:
        state = self._state
        try:
            self._recover()
            with state.transaction():
                self._do(jobs)
                if self._is_checkpoint_due():
                    state.next_checkpoint = 0
                    self._checkpoint_at = time.monotonic() + _CHECKPOINT_SECONDS
        except Exception as error:
            self._is_ahead |= state.touched
            if isinstance(error, StorageError):
                if self.failure is None:
                    _log.error("%s. Requests get 503 until that is mended", error)
                self.failure, self._retry_at = error, time.monotonic() + _RETRY_SECONDS
            return error
        self.failure = None
        return None

    def _recover(self) -> None:
        if self._is_ahead:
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
                if kind == _TEACH
                else items.decide(state, self.intake, work, kind == _WITH_PROBABILITIES)
            )
            for job in some:
                job.result = list(islice(results, len(job.work)))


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
