"""Group commit: the one task that owns a served state and writes to it.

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
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from enum import IntEnum
from itertools import groupby, islice
from typing import Any, TypeVar

from demur.core.decisions import ActionOutcome, Decision, Outcome
from demur.errors import InputError, StorageError
from demur.runtime.opening import NewState, open_locked
from demur.runtime.requests import NewAction, NewLabel, NewRow
from demur.runtime.runtime import Runtime
from demur.runtime.swap_check import SwappedLabels
from demur.storage.connector import StateInUse
from demur.storage.locations import locate

T = TypeVar("T")

SOURCE = "the service"

_GROUP_SIZE = 4000  # Items in a transaction, beyond which requests wait for the next.
_FEW = 100  # Items that hold up the event loop for no more than a few milliseconds.
_BATCH_SECONDS = 600  # How long a batch of `demur log` stays open, and so what `undo` takes back.
_RETRY_SECONDS = 1.0  # After a failed write. Each try may cost a reload of the model.
_CHECKPOINT_PAUSE = 0.005  # Between the steps of a checkpoint, while no request comes.

_log = logging.getLogger("demur")


class _Kind(IntEnum):
    """The kinds of job, in the order in which a transaction takes them."""

    DECIDE = 0
    DECIDE_WITH_PROBABILITIES = 1
    LABEL = 2
    CORRECT = 3  # These two may take long.
    ALONE = 4


@dataclass(slots=True)
class _Job:
    kind: _Kind
    work: Any
    """Rows to decide, or else a function of the runtime."""
    size: int
    source: str
    future: asyncio.Future[Any]
    result: Any = None


class GroupCommitWriter:
    """Serialises the changes to one state. `stack` closes and unlocks its file."""

    def __init__(self, stack: ExitStack, path: str, new: NewState | None) -> None:
        self.location = locate(path)
        self._state = open_locked(stack, self.location, new, incremental=True)
        self.runtime = Runtime(self._state, self.location)
        """Once the writer has started, change it only through the writer."""
        self.failure: StorageError | None = None
        """Why the latest write failed, if it did."""
        self._jobs, self._has_jobs, self._is_stopping = deque[_Job](), asyncio.Event(), False
        self._thread, self._retry_at = ThreadPoolExecutor(1, "demur-writer"), 0.0

    def start(self) -> None:
        """Begin to take jobs, in the running event loop."""
        self._loop = asyncio.get_running_loop()
        self._task = self._loop.create_task(self._work())

    async def stop(self) -> None:
        """End once all waiting jobs are done."""
        self._is_stopping = True
        self._has_jobs.set()
        await self._task

    def finish(self) -> None:
        """Leave nothing to replay. Call it when the event loop has ended."""
        self._thread.shutdown()
        if self._state.in_transaction:
            self._state.rollback()
        self._state.finish()

    async def decide(
        self, rows: Sequence[NewRow], probabilities: bool = False
    ) -> list[Decision | InputError]:
        """`Runtime.decide_each`, once it is committed."""
        kind = _Kind.DECIDE_WITH_PROBABILITIES if probabilities else _Kind.DECIDE
        return await self._submit(kind, rows, len(rows), SOURCE)

    async def label(
        self, labels: Sequence[NewLabel], source: str = SOURCE, force: bool = False
    ) -> list[Outcome | InputError]:
        """`Runtime.label_each`, once it is committed."""

        def work(runtime: Runtime) -> Any:
            try:
                return runtime.label_each(labels, force)
            except SwappedLabels as error:  # It changed nothing, so the other jobs go on.
                return error

        kind = _Kind.CORRECT if any(new.correct for new in labels) else _Kind.LABEL
        if isinstance(result := await self._submit(kind, work, len(labels), source), Exception):
            raise result
        return result

    async def record_actions(self, done: Sequence[NewAction]) -> list[ActionOutcome | InputError]:
        """`Runtime.record_actions`, once it is committed."""
        return await self._submit(
            _Kind.LABEL, lambda runtime: runtime.record_actions(done), len(done), SOURCE
        )

    async def run(self, work: Callable[[Runtime], T]) -> T:
        """Any other change, in a transaction of its own, which an error rolls back."""
        return await self._submit(_Kind.ALONE, work, 1, SOURCE)

    def _submit(self, kind: _Kind, work: Any, size: int, source: str) -> asyncio.Future[Any]:
        self._jobs.append(job := _Job(kind, work, size, source, self._loop.create_future()))
        self._has_jobs.set()
        return job.future

    async def _work(self) -> None:
        while self._jobs or not self._is_stopping:
            jobs = await self._take()
            group = sorted((job for job in jobs if job.kind != _Kind.ALONE), key=lambda j: j.kind)
            if group or (not jobs and self._needs_maintenance()):
                await self._settle(group)
            for job in jobs:
                if job.kind == _Kind.ALONE:
                    await self._settle([job])

    async def _take(self) -> list[_Job]:
        if not self._jobs:
            self._has_jobs.clear()
            is_busy = self._state.is_checkpointing and not self.failure
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECKPOINT_PAUSE if is_busy else 1):
                    await self._has_jobs.wait()
        jobs, size = [], 0
        while self._jobs and size < _GROUP_SIZE:
            jobs.append(self._jobs.popleft())
            size += jobs[-1].size
        return jobs

    def _needs_maintenance(self) -> bool:
        return bool(self.failure) or self._state.is_checkpointing or self._state.is_checkpoint_due()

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
        try:
            if not self._prepare_in_loop(jobs):
                await self._loop.run_in_executor(self._thread, self._prepare, jobs, True)
            await self._loop.run_in_executor(self._thread, self._state.commit)
        except StorageError as error:
            if self.failure is None:
                _log.error("%s. Requests get 503 until that is mended", error)
            self.failure, self._retry_at = error, time.monotonic() + _RETRY_SECONDS
            return error
        except Exception as error:
            return error
        self.failure = None
        return None

    def _prepare_in_loop(self, jobs: list[_Job]) -> bool:
        """Do the jobs here if that is quick. It is not while another program holds the lock."""
        size = sum(job.size if job.kind < _Kind.CORRECT else _FEW for job in jobs)
        if size < _FEW and not self._state.is_stale:
            with suppress(StateInUse):
                self._prepare(jobs, wait=False)
                return True
        return False

    def _prepare(self, jobs: list[_Job], wait: bool) -> None:
        with self._state.uncommitted(wait):
            for (kind, source), alike in groupby(jobs, lambda job: (job.kind, job.source)):
                if kind != _Kind.ALONE:
                    self._state.record.resume_batches(source, _BATCH_SECONDS)
                if kind >= _Kind.LABEL:
                    for job in alike:
                        job.result = job.work(self.runtime)
                else:
                    self._decide(list(alike), kind == _Kind.DECIDE_WITH_PROBABILITIES)

    def _decide(self, jobs: list[_Job], probabilities: bool) -> None:
        rows = [row for job in jobs for row in job.work]
        results = iter(self.runtime.decide_each(rows, probabilities))
        for job in jobs:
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
