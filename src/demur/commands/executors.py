"""Where tasks run: in this process, in local processes, or on a Dask cluster.

A task whose worker dies is run again, so a task must depend on its arguments alone.
"""

import logging
import multiprocessing
import os
import pkgutil
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from demur.errors import InputError

CONNECT_SECONDS = 3
ATTEMPTS = 4
WORKERLESS_SECONDS = 30.0  # Long enough for a cluster to restart a worker that died.
_CHECKS = 10  # For workers, in that time.


@contextmanager
def open_executor(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Executor]:
    """`jobs` local processes (one means this process), or the cluster at the address `scheduler`.

    Local workers are spawned, so a script that asks for them needs Python's `__main__` guard.
    """
    _check(jobs, scheduler)
    if scheduler is not None:
        with _cluster(scheduler) as (executor, _):
            yield executor
    elif jobs is None or jobs == 1:
        yield InProcess()
    else:
        with Processes(jobs) as executor:
            yield executor


@contextmanager
def open_workers(jobs: int | None, scheduler: str | None) -> Iterator[list[Callable[..., Any]]]:
    """The same workers one by one: for each, a function that submits a task to it."""
    _check(jobs, scheduler)
    with ExitStack() as stack:
        if scheduler is None:
            yield [stack.enter_context(Processes(1)).submit for _ in range(jobs or 1)]
            return
        executor, client = stack.enter_context(_cluster(scheduler))

        def submit(worker: int, task: Callable[[], Any]) -> Future[Any]:
            threads = [at for at, count in sorted(client.nthreads().items()) for _ in range(count)]
            pinned = (
                {"workers": threads[worker % len(threads)], "allow_other_workers": True}
                if threads
                else {}
            )
            return executor.submit(task, **pinned)

        yield [partial(submit, worker) for worker in range(sum(client.nthreads().values()) or 1)]


def _check(jobs: int | None, scheduler: str | None) -> None:
    if jobs is not None and scheduler is not None:
        raise InputError("--jobs cannot go with --scheduler: the cluster has its own workers")
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be 1 or more, not {jobs}")


class InProcess(Executor):
    """Runs each task as it is submitted."""

    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        done: Future[Any] = Future()
        done.set_result(task(*args, **kwargs))
        return done


class Processes(Executor):
    """A process pool that starts afresh, with its unfinished tasks, when a worker dies."""

    def __init__(self, jobs: int) -> None:
        self._context = multiprocessing.get_context("spawn")
        # Workers live as long as this pipe is open, so that none outlives a killed parent.
        lifeline, self._lifeline = self._context.Pipe(duplex=False)
        self._new_pool = partial(ProcessPoolExecutor, jobs, self._context, _serve, (lifeline,))
        self._pool, self._lock = self._new_pool(), threading.Lock()

    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        outcome: Future[Any] = Future()
        outcome.set_running_or_notify_cancel()
        self._attempt(partial(task, *args, **kwargs), outcome, ATTEMPTS)
        return outcome

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Ends the workers at once, with any task whose result nobody waited for."""
        with self._lock:
            self._lifeline.close()
        self._pool.shutdown(wait)

    def _attempt(self, task: Callable[[], Any], outcome: Future[Any], attempts: int) -> None:
        def settle(tried: Future[Any]) -> None:
            if (error := tried.exception()) is None:
                outcome.set_result(tried.result())
            elif not isinstance(error, BrokenProcessPool):
                outcome.set_exception(error)
            elif attempts == 1:
                died = f"a worker died {ATTEMPTS} times on one task. Is memory short?"
                outcome.set_exception(InputError(died))
            else:  # In a thread, because the broken pool holds its lock while it calls this.
                threading.Thread(target=self._attempt, args=(task, outcome, attempts - 1)).start()

        with self._lock:
            if self._lifeline.closed:
                return
            try:
                tried = self._pool.submit(task)
            except BrokenProcessPool:
                self._pool = self._new_pool()
                tried = self._pool.submit(task)
        tried.add_done_callback(settle)


def _serve(lifeline: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.

    def end_with_parent() -> None:
        lifeline.poll(None)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, Any]]:
    from demur.core.extras import require_extra  # Slow, and workers must start quickly.

    if not address.strip():
        raise InputError("--scheduler is empty. It takes an address such as tcp://HOST:8786")
    distributed = require_extra("distributed", "dask")
    for name in ("distributed", "distributed.client"):  # They log tracebacks of what we report.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address!r} ({error})") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(f"the Dask scheduler at {address!r} has no workers") from None
        try:
            for everywhere in (client.run_on_scheduler, client.run):
                everywhere(pkgutil.resolve_name, "demur:__name__")
        except ImportError:
            raise InputError("install demur on the Dask scheduler and on every worker") from None
        warnings.filterwarnings("ignore", "Sending large graph")  # The rows are the task.
        try:
            with _needing_workers(client, address) as executor:
                yield executor, client
        except CancelledError:
            raise InputError(f"lost the Dask scheduler at {address!r}") from None
        except distributed.KilledWorker:
            raise InputError("workers kept dying on one task. Is memory short?") from None


@contextmanager
def _needing_workers(client: Any, address: str) -> Iterator[Executor]:
    """An executor that gives up on tasks with no worker, for which Dask would wait for ever."""
    executor = client.get_executor(pure=False)
    finished, deserted = threading.Event(), threading.Event()

    def watch() -> None:
        misses = 0
        with suppress(Exception):  # A lost scheduler cancels the tasks by itself.
            while misses < _CHECKS:
                if finished.wait(WORKERLESS_SECONDS / _CHECKS):
                    return
                misses = misses + 1 if client.futures and not client.nthreads() else 0
            deserted.set()
            executor.shutdown(wait=False)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield executor
    except (CancelledError, RuntimeError):
        if not deserted.is_set():
            raise
        raise InputError(
            f"the Dask scheduler at {address!r} has had no workers for {WORKERLESS_SECONDS:g} s"
        ) from None
    finally:
        finished.set()
