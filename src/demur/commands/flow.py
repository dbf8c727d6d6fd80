"""Moving batches along: joining them, reading ahead, writing behind, and stopping between two."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")


def gathered(tables: Iterable[pa.Table], size: Callable[[pa.Table], int]) -> Iterator[pa.Table]:
    """Neighbours with the same columns joined, up to the bytes that `size` says of the first."""
    waiting: list[pa.Table] = []
    room = 0
    for table in tables:
        if waiting and (room <= 0 or not table.schema.equals(waiting[0].schema, True)):
            yield _joined(waiting)
        room = (room if waiting else size(table)) - table.nbytes
        waiting.append(table)
    if waiting:
        yield _joined(waiting)


def _joined(tables: list[pa.Table]) -> pa.Table:
    """Empties the list, so that the pieces are freed."""
    whole = pa.concat_tables(tables)
    tables.clear()
    return whole.combine_chunks()


@contextmanager
def read_ahead(items: Iterable[T]) -> Iterator[Iterator[T]]:
    """The same items, each fetched by a thread while the one before it is in use."""
    remaining = iter(items)

    def fetched(thread: ThreadPoolExecutor) -> Iterator[T]:
        coming = thread.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, remaining, None)
            yield item

    with ThreadPoolExecutor(1) as thread:
        yield fetched(thread)


@contextmanager
def write_behind(sink: Callable[[T], None]) -> Iterator[Callable[[T], None]]:
    """The same sink, run by a thread. Its errors surface at the next call, or at the end."""
    busy: list[Future[None]] = []

    def hand_over(item: T) -> None:
        if busy:
            busy.pop().result()
        busy.append(thread.submit(sink, item))

    with ThreadPoolExecutor(1) as thread:
        yield hand_over
        if busy:
            busy.pop().result()


@contextmanager
def deferred_signals(stop: Callable[[], None]) -> Iterator[list[str]]:
    """Turn Ctrl-C and SIGTERM into a call of `stop`, and list their names. A second one aborts."""
    received: list[str] = []

    def receive(number: int, _: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(signal.Signals(number).name)
        stop()

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, receive) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
