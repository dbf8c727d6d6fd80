"""Group commit: the one task that owns a served state and writes to it.

It takes all waiting requests at once, commits them together, and only then lets them reply. A few
rows are decided in the event loop itself: in a thread, passing the interpreter's lock back and
forth would double their cost. Whatever may take long, the commit included, goes to a thread.
While large groups of rows follow each other, each is decided while the one before is committed.
"""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from demur.core.decisions import ActionOutcome, Outcome
from demur.errors import InputError, StorageError
from demur.runtime import settings
from demur.runtime.isolating import Decided, given_ids
from demur.runtime.opening import NewState, open_locked, open_unlocked
from demur.runtime.requests import NewAction, NewLabel, NewRow
from demur.runtime.runtime import Runtime
from demur.runtime.swap_check import SwappedLabels
from demur.storage.connector import StateInUse
from demur.storage.locations import FileLocation, locate

T = TypeVar("T")

SOURCE = "the service"

# Items in a transaction, beyond which requests wait for the next. The event loop then parses and
# answers one group while the writer's thread is in the kernel or the database with another.
_GROUP_SIZE = 1500
_FEW = 100  # Items that hold up the event loop for no more than a few milliseconds.
_BATCH_SECONDS = 600  # How long a batch of `demur log` stays open, and so what `undo` takes back.
_RETRY_SECONDS = 1.0  # After a failed write. Each try may cost a reload of the model.
_TURN_SECONDS = 0.005  # For which a long change goes on before waiting rows are decided.
_LULL_SECONDS = 0.1  # Without a row, after which background threads need not hold back.
_CHECKPOINT_PAUSE = 0.005  # Between the steps of a checkpoint, while no request comes.

_log = logging.getLogger("demur")


class _Kind(IntEnum):
    """The kinds of job, in the order in which a transaction takes them."""

    DECIDE = 0
    DECIDE_WITH_PROBABILITIES = 1
    LABEL = 2
    CORRECT = 3  # These three may take long.
    ALONE = 4
    CHANGE = 5


@dataclass(slots=True)
class _Job:
    kind: _Kind
    work: Any
    """Rows to decide, or else a function of the runtime."""
    size: int
    source: str
    future: asyncio.Future[Any]
    result: Any = None
    is_taken: bool = False
    """Whether a long change has decided it, although it is still in the queue."""


class GroupCommitWriter:
    """Serialises the changes to one state. `stack` closes and unlocks it.

    A file is locked at once. In PostgreSQL the writer stands by until it is told to `lead`.
    """

    def __init__(self, stack: ExitStack, path: str, new: NewState) -> None:
        self.location = locate(path)
        self.is_leading = isinstance(self.location, FileLocation)
        """Whether it takes jobs."""
        if self.is_leading:
            self._state = open_locked(stack, self.location, new, incremental=True)
        else:
            self._state = open_unlocked(stack, self.location, new)
        self._connector: Any = self._state.record.repository.connector
        self.apply_options: Callable[[Runtime], Any] | None = None
        """A change to make, once, when it first leads."""
        self._working, self._turn_ends, self._last_row_at = asyncio.Lock(), 0.0, -math.inf
        self.runtime = Runtime(self._state, self.location)
        """Once the writer has started, change it only through the writer."""
        if isinstance(self.location, FileLocation):
            with self.runtime.transaction():
                self.runtime.reader().mailbox.clear()
            stack.enter_context(self.location.marked_as_served())
        self.failure: StorageError | None = None
        """Why the latest write failed, if it did."""
        self._jobs, self._has_jobs, self._is_stopping = deque[_Job](), asyncio.Event(), False
        self._thread, self._retry_at = ThreadPoolExecutor(1, "demur-writer"), 0.0
        self._committer = ThreadPoolExecutor(1, "demur-committer")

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
        self._committer.shutdown()
        if self._state.in_transaction:
            self._state.rollback()
        if self.is_leading:
            self._state.finish()

    @property
    def holds_lock(self) -> bool:
        """Whether its session with PostgreSQL has the lock, as far as it has been told."""
        return self._connector.holds_lock

    @property
    def lock_number(self) -> int:
        """What tells its state from the others of a PostgreSQL database."""
        return self._connector.lock_number

    async def follow(self) -> None:
        """While standing by, bring the learners up to date with the record."""
        await self._loop.run_in_executor(self._thread, self._follow)

    async def lead(self, take_lock: Callable[[Any], bool]) -> bool:
        """Begin to take jobs, if `take_lock` succeeds on the writer's connection."""

        def work() -> bool:
            self._connector.begin(write=False)  # It mends a broken connection.
            self._connector.rollback()
            if take_lock(self._connector):
                self._follow()
                self._state.begin_epoch()
                with self._state.transaction():
                    self.runtime.reader().mailbox.clear()
                    settings.draw_audit_seed(self._state)
                self._apply_options()
                self.failure, self.is_leading = None, True
            return self.is_leading

        return await self._loop.run_in_executor(self._thread, work)

    async def stand_by(self) -> None:
        """Finish the jobs that have begun, refuse all others, and free the lock."""
        self.is_leading = False
        async with self._working:
            self._state.is_stale, self.failure = True, None
            await self._loop.run_in_executor(self._thread, self._connector.unlock)

    async def decide(self, rows: Sequence[NewRow], probabilities: bool = False) -> Decided:
        """`Runtime.decide_each`, once it is committed."""
        kind = _Kind.DECIDE_WITH_PROBABILITIES if probabilities else _Kind.DECIDE
        self._last_row_at = time.monotonic()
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

    async def change(self, work: Callable[[Runtime], T]) -> T:
        """A change that may take long. It begins its own transactions, and may give way to rows."""
        return await self._submit(_Kind.CHANGE, work, 1, SOURCE)

    def is_deciding(self) -> bool:
        """Whether rows are coming. Any thread may ask."""
        return time.monotonic() < self._last_row_at + _LULL_SECONDS

    def are_due(self) -> bool:
        """For `State.give_way`, whether rows wait and a long change has had its turn."""
        return time.perf_counter() > self._turn_ends and bool(self._waiting_rows())

    def decide_waiting(self) -> Callable[[], Any]:
        """For `State.give_way`, decide the rows that wait. Gives what sends their replies."""
        self._do(jobs := sorted(self._waiting_rows(), key=lambda job: job.kind))

        def in_loop() -> None:
            self._jobs = deque(job for job in self._jobs if not job.is_taken)
            _reply(jobs, None)

        def reply() -> None:
            for job in jobs:
                job.is_taken = True
            self._loop.call_soon_threadsafe(in_loop)
            self._turn_ends = time.perf_counter() + _TURN_SECONDS

        return reply

    def _waiting_rows(self) -> list[_Job]:
        jobs = self._jobs.copy()  # The event loop adds to it meanwhile.
        return [job for job in jobs if job.kind < _Kind.LABEL and not job.is_taken]

    def _submit(self, kind: _Kind, work: Any, size: int, source: str) -> asyncio.Future[Any]:
        self._jobs.append(job := _Job(kind, work, size, source, self._loop.create_future()))
        self._has_jobs.set()
        return job.future

    async def _work(self) -> None:
        while self._jobs or not self._is_stopping:
            jobs = await self._take()
            if not self.is_leading:
                _reply(jobs, StorageError("this server has just stopped leading. Try again"))
                continue
            group = sorted((job for job in jobs if job.kind < _Kind.CORRECT), key=lambda j: j.kind)
            async with self._working:
                if group or (not jobs and self._needs_maintenance()):
                    await self._settle(group, go_on=len(group) == len(jobs) and not self.failure)
                # Corrections share one relearning, for which the rows above must not wait.
                if corrections := [job for job in jobs if job.kind == _Kind.CORRECT]:
                    await self._settle(corrections)
                for job in jobs:
                    if job.kind >= _Kind.ALONE:
                        await self._settle([job])

    def _apply_options(self) -> None:
        try:
            if self.apply_options:
                with self._state.transaction():
                    self.apply_options(self.runtime)
        except StorageError:
            raise
        except InputError as error:  # The state has changed since this server started.
            _log.warning("leading without this server's options: %s", error)
        self.apply_options = None

    def _follow(self) -> None:
        try:
            self._connector.begin(write=False)
            self._state.follow()
        except StorageError:
            self._state.is_stale = True  # The database may come back from a backup.
            raise
        finally:
            self._connector.rollback()

    async def _take(self) -> list[_Job]:
        if not self._jobs:
            self._has_jobs.clear()
            is_busy = self.is_leading and self._state.is_checkpointing and not self.failure
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECKPOINT_PAUSE if is_busy else 1):
                    await self._has_jobs.wait()
        await self._let_requests_in()
        return [self._jobs.popleft() for _ in _next_group(self._jobs)]

    async def _let_requests_in(self) -> None:
        """While the group is small, let the requests that have already arrived join it.

        A transaction costs as much as a dozen rows. The last group's replies go out meanwhile.
        """
        before = 0
        while before < (size := sum(job.size for job in self._jobs)) < _FEW:
            before = size
            for _ in range(2):  # One turn of the loop reads a request, and the next handles it.
                await asyncio.sleep(0)

    def _needs_maintenance(self) -> bool:
        state = self._state
        is_unfinished = state.is_checkpointing or state.relearn_from < math.inf
        return bool(self.failure) or is_unfinished or state.is_checkpoint_due()

    async def _settle(self, jobs: list[_Job], go_on: bool = False) -> None:
        """Do the jobs and reply. With `go_on`, large groups of rows that follow are done too."""
        is_resting = self.failure and time.monotonic() < self._retry_at
        error = self.failure if is_resting else await self._attempt(jobs, go_on)
        if error is None or isinstance(error, StorageError) or len(jobs) == 1:
            _reply(jobs, error)
        elif not jobs:
            _log.error("a checkpoint failed", exc_info=error)
        else:
            for job in jobs:  # So that only the one at fault fails.
                await self._settle([job])

    async def _attempt(self, jobs: list[_Job], go_on: bool) -> Exception | None:
        try:
            is_prepared = self._prepare_in_loop(jobs)
            rest = self._state.commit if is_prepared else partial(self._do_in_thread, jobs, go_on)
            await self._loop.run_in_executor(self._thread, rest)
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
        if size < _FEW and not self._state.is_stale and self._state.relearn_from == math.inf:
            with suppress(StateInUse), self._state.uncommitted(wait=False):
                self._do(jobs)
            return self._state.in_transaction
        return False

    def _do_in_thread(self, jobs: list[_Job], go_on: bool) -> None:
        if all(job.kind >= _Kind.LABEL for job in jobs):
            self._state.waiting_rows, go_on = self, False
        try:
            if jobs and jobs[0].kind == _Kind.CHANGE:
                jobs[0].result = jobs[0].work(self.runtime)
            else:
                with self._state.transaction():
                    self._do(jobs)
                    while go_on and (following := self._take_large_group()):
                        self._decide_while_committing(jobs, following)
        finally:
            self._state.waiting_rows = None

    def _take_large_group(self) -> list[_Job]:
        """The next group of jobs, if it has many rows and nothing else."""
        group = _next_group(self._jobs.copy())  # The event loop adds to it meanwhile.
        is_large = sum(job.size for job in group) >= _FEW
        if self.is_leading and is_large and all(job.kind == _Kind.DECIDE for job in group):
            return [self._jobs.popleft() for _ in group]
        return []

    def _decide_while_committing(self, jobs: list[_Job], following: list[_Job]) -> None:
        """Commit `jobs` and reply to them. `following` takes their place in that list."""
        done = jobs.copy()

        def reply(commit: Future[None]) -> None:
            self._loop.call_soon_threadsafe(_reply, done, commit.exception())

        jobs += following  # If the commit cannot begin, all have failed.
        ids = given_ids(row for job in following for row in job.work)
        with self._state.committing(self._committer, ids) as commit:
            jobs[:] = following
            commit.add_done_callback(reply)
            self._do(jobs)

    def _do(self, jobs: list[_Job]) -> None:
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
        results, start = self.runtime.decide_each(rows, probabilities), 0
        for job in jobs:
            job.result = results[start : (start := start + job.size)]


def _next_group(waiting: deque[_Job]) -> list[_Job]:
    """The first of these jobs, as many as share a transaction."""
    group, size = [], 0
    for job in waiting:
        if size >= _GROUP_SIZE:
            break
        group.append(job)
        size += job.size
    return group


def _reply(jobs: list[_Job], error: BaseException | None) -> None:
    for job in jobs:
        if job.future.done():  # It was cancelled.
            continue
        if error is None:
            job.future.set_result(job.result)
        elif isinstance(error, StorageError):  # One instance would gather every traceback.
            job.future.set_exception(StorageError(str(error)))
        else:
            job.future.set_exception(error)
