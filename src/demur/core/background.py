"""Waiting for a learner's background thread, without holding up the caller's other work."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_POLL_SECONDS = 0.001

_other_work = ContextVar[Callable[[], Any] | None]("other_work", default=None)


@contextmanager
def while_waiting(work: Callable[[], Any]) -> Iterator[None]:
    """Have `work` called again and again while a learner waits. It must not use that learner."""
    token = _other_work.set(work)
    try:
        yield
    finally:
        _other_work.reset(token)


def wait_for(thread: threading.Thread) -> None:
    """Wait until a thread has ended."""
    while (work := _other_work.get()) and thread.is_alive():
        work()
        thread.join(_POLL_SECONDS)
    thread.join()
