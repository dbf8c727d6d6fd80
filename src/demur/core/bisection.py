"""Binary search for compiled code."""

from demur.core.contract import Integers
from demur.core.steps import step


@step
def bisect_left(ascending: Integers, value: int, count: int) -> int:
    """The first of `count` places whose number is at least `value`, or `count` if there is none.

    It also runs as plain Python, where `numpy.searchsorted` would copy a field of records.
    """
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low
