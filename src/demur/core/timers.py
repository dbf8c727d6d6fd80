"""A binary heap of due dates. The earliest comes first, and of equal ones the oldest row."""

import numpy as np

from demur.core.contract import Floats
from demur.core.steps import step

# A heap is an array of these three columns. Its first line holds the number of timers.
DUE, ROW, SLOT = range(3)


def init(timers: Floats, capacity: int) -> Floats:
    """A heap of these timers, with room for `capacity` in all."""
    timers = timers[np.isfinite(timers[:, DUE])]
    heap = np.zeros((1 + capacity, 3))
    heap[0, 0] = len(timers)
    heap[1 : 1 + len(timers)] = timers[np.lexsort((timers[:, ROW], timers[:, DUE]))]
    return heap


@step
def clear(heap: Floats) -> None:
    """Remove every timer."""
    heap[0, 0] = 0


@step
def is_due(heap: Floats, now: float) -> bool:
    """Whether the first timer is due by `now`."""
    return heap[0, 0] > 0 and heap[1, DUE] <= now


@step
def push(heap: Floats, due: float, row: float, slot: float) -> None:
    """Add a timer, unless it is never due. The heap must have room."""
    if due == np.inf:
        return
    heap[0, 0] += 1
    at = int(heap[0, 0])
    while at > 1 and _precedes(due, row, heap, at // 2):
        _move(heap, at // 2, at)
        at //= 2
    heap[at, DUE], heap[at, ROW], heap[at, SLOT] = due, row, slot


@step
def pop(heap: Floats) -> tuple[float, int]:
    """Remove the first timer, and give its due date and slot."""
    first, last, at = (heap[1, DUE], int(heap[1, SLOT])), int(heap[0, 0]), 1
    heap[0, 0] -= 1
    while 2 * at < last:
        child = 2 * at
        if child + 1 < last and _precedes(heap[child + 1, DUE], heap[child + 1, ROW], heap, child):
            child += 1
        if _precedes(heap[last, DUE], heap[last, ROW], heap, child):
            break
        _move(heap, child, at)
        at = child
    _move(heap, last, at)
    return first


@step
def cancel(heap: Floats, slot: int) -> None:
    """Remove the timers of one slot. It takes time in proportion to the whole heap."""
    count = int(heap[0, 0])
    clear(heap)
    for at in range(1, count + 1):
        if heap[at, SLOT] != slot:
            push(heap, heap[at, DUE], heap[at, ROW], heap[at, SLOT])


@step
def _precedes(due: float, row: float, heap: Floats, at: int) -> bool:
    return due < heap[at, DUE] or (due == heap[at, DUE] and row < heap[at, ROW])


@step
def _move(heap: Floats, source: int, target: int) -> None:
    for column in range(3):
        heap[target, column] = heap[source, column]
