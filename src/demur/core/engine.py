"""A learner's state and its pending rows, driven from Python through the right kernel."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core import driver
from demur.core import pending as log
from demur.core.contract import Floats, Records, Row, Rows, Singles, is_compiled
from demur.core.jit import bind, box, kernel_for, step
from demur.core.pending import UNSCHEDULED, Pending

_SLICE_CELLS = 1 << 18  # Numbers replayed at a time, which bounds the log's spare room.
_NO_TOKENS, _NO_WEIGHTS = np.empty(0, np.uint32), np.empty(0, np.float32)
_NO_ROOM = -2


class Engine:
    """Checks shapes and reserves memory, which the kernels never do."""

    def __init__(self, state: Any, pending: Pending, width: int, memo_size: int) -> None:
        self.state, self.width, self.memo_size = state, width, memo_size
        self.pending = log.compacted(pending, width, memo_size, rows=1, tokens=0)

    @property
    def rows(self) -> int:
        """Rows decided so far."""
        return int(self.pending.cursor[0]["rows"])

    def replay(self, rows: Rows, labels: NDArray[np.int16], delay: int) -> Records:
        """Decide the rows in order. Each label is a code, NO_LABEL or UNSCHEDULED."""
        self._check(rows.numbers.shape, (len(labels), self.width))
        out = np.empty(len(labels), driver.VERDICT)
        run = self._kernel(_replay) if is_compiled(self.state) else driver.replay
        length = 1 + _SLICE_CELLS // (self.width + self.memo_size + 8)
        for start in range(0, len(out), length):
            part = slice(start, start + length)
            starts = rows.starts[start : part.stop + 1]
            self._reserve(len(starts) - 1, starts[-1] - starts[0])
            some = Rows(rows.numbers[part], starts, rows.tokens, rows.weights)
            run(self.state, self.pending, some, labels[part], delay, out[part])
        return out

    def preview(self, rows: Rows) -> Records:
        self._check(rows.numbers.shape[1:], (self.width,))
        self._reserve(1, 0)
        out = np.empty(len(rows.numbers), driver.VERDICT)
        run = self._kernel(_preview) if is_compiled(self.state) else driver.preview
        run(self.state, self.pending, rows, out)
        return out

    def decide(
        self, numbers: Sequence[float], tokens: Sequence[int], weights: Sequence[float]
    ) -> tuple[int, int, float, int, bool]:
        """Decide one row and keep it pending. Gives the row's number, then the verdict's fields."""
        if len(numbers) != self.width or len(tokens) != len(weights):
            raise ValueError("the row does not fit the learner")
        row = (
            np.array(numbers, np.float64),
            np.array(tokens, np.uint32) if tokens else _NO_TOKENS,
            np.array(weights, np.float32) if tokens else _NO_WEIGHTS,
        )
        result = self._decide(*row)
        if result[0] == _NO_ROOM:
            self._reserve(1, len(tokens))
            return self._decide(*row)
        return result

    @cached_property
    def deliver(self) -> Callable[[int, int], bool]:
        """Give a row number its label code now. False if the row awaits none."""
        if is_compiled(self.state):
            return self._bound(_deliver, 0, 0)
        return partial(driver.deliver, self.state, self.pending)

    @cached_property
    def _decide(self) -> Callable[..., Any]:
        if is_compiled(self.state):
            return self._bound(_decide, np.empty(0), _NO_TOKENS, _NO_WEIGHTS)
        return lambda *row: _decide_if_room(self.state, self.pending, Row(*row))

    def _bound(self, function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
        boxed = self._kernel(box)((self.state, self.pending))
        code = bind(self._kernel(function), boxed, *example)
        # Not a partial: River measures a model by walking into those, and would walk all of Numba.
        return lambda *arguments: code(boxed, *arguments)

    def _kernel(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return kernel_for(function, self.state.__class__)

    def _reserve(self, rows: int, tokens: int) -> None:
        if log.has_room(self.pending, rows, tokens):
            return
        # Room in proportion to what is kept makes compaction cost O(1) a row.
        kept = self.pending.entries[: self.pending.cursor[0]["used"]]
        kept = kept[kept["open"]]
        rows += len(kept) // 2 + 64
        tokens = 2 * tokens + int(kept["token_count"].sum()) // 2
        self.pending = log.compacted(self.pending, self.width, self.memo_size, rows, tokens)
        self.__dict__ = self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        """Everything but the bindings to the current arrays."""
        return {name: getattr(self, name) for name in ("state", "pending", "width", "memo_size")}

    @staticmethod
    def _check(shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
        if shape != expected:
            raise ValueError(f"rows of shape {shape} do not fit {expected}")


@step
def _decide_if_room(state: Any, pending: Pending, row: Row) -> tuple[int, int, float, int, bool]:
    cursor = pending.cursor[0]
    tokens_fit = cursor["tokens_used"] + len(row.tokens) <= len(pending.tokens)
    if cursor["used"] == len(pending.entries) or not tokens_fit:
        return _NO_ROOM, 0, 0.0, 0, False
    guess, risk, reason, audit = driver.advance(state, pending, row, np.int64(UNSCHEDULED), 0)
    return int(cursor["rows"]), guess, risk, reason, audit


def _decide(boxed: Any, numbers: Floats, tokens: NDArray[np.uint32], weights: Singles) -> Any:
    state, pending = boxed.contents
    return _decide_if_room(state, pending, Row(numbers, tokens, weights))


def _deliver(boxed: Any, row_number: int, label: int) -> bool:
    state, pending = boxed.contents
    return driver.deliver(state, pending, row_number, label)


def _replay(
    state: Any, pending: Pending, rows: Rows, labels: NDArray[np.int16], delay: int, out: Records
) -> None:
    driver.replay(state, pending, rows, labels, delay, out)


def _preview(state: Any, pending: Pending, rows: Rows, out: Records) -> None:
    driver.preview(state, pending, rows, out)
