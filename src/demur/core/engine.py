"""The engine: a learner's state and its pending rows, driven from Python through one kernel."""

import math
import struct
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core import contract, driver
from demur.core import pending as log
from demur.core.batch import BLANK_PLAN, Batch, batch_of, plan_of
from demur.core.contract import AS_DECIDED, Records, Rows, is_compiled
from demur.core.driver import DECIDE, DONE, FULL, NOT_PENDING, PAUSED, PREVIEW, RECORDED
from demur.core.jit import kernel_for
from demur.core.pending import Entries, Pending

_SPARE_CELLS = 1 << 18  # The log's room for a long batch, in numbers.
_FIND = -2  # In place of a slot: look the row up by its number.
_SAVED = ("state", "pending", "width", "memo_size")
_NO_LABEL = (0, -1, 0, 0.0, False)  # The last arguments of `_drive`, when it delivers none.

_Call = Callable[..., tuple[Any, ...]]


class _Work(NamedTuple):
    """The kernel's arguments other than the learner's state."""

    pending: Pending
    batch: Batch


class Engine:
    """Runs rows and labels through a learner.

    It checks shapes and reserves memory, which the kernel never does.
    """

    def __init__(self, state: Any, pending: Pending, width: int, memo_size: int) -> None:
        """Start with the counters of `pending`, but none of its entries. `admit` adds those."""
        blank = log.log_of(pending.cursor, [], width, memo_size, 1, 0)
        self.__setstate__(dict(zip(_SAVED, (state, blank, width, memo_size), strict=True)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SAVED}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.state, self.width, self.memo_size = saved["state"], saved["width"], saved["memo_size"]
        self.pending: Pending = saved["pending"]
        self.jobs: dict[str, Any] = {}
        self._table: Any = None  # The headers of the state's arrays.
        self.single = self._single(0, 0, 0)
        """The batch that `decide` fills."""
        self.wanted, self.planned = (0, 0), False
        self._call: _Call | None = None  # The kernel, bound to `single`.

    @property
    def rows(self) -> int:
        """Rows decided so far."""
        return int(self.pending.cursor[0]["rows"])

    def replay(self, rows: Rows, labels: NDArray[np.int16], delay: int) -> Records:
        """Predict rows whose labels come `delay` rows late, or never if they are NO_LABEL."""
        batch = batch_of(rows, plan_of(len(labels), label=labels, delay=delay, lasting=False))
        self.run(batch)
        return batch.predictions

    def preview(self, rows: Rows) -> Records:
        """Predict each row as if it came next, and change nothing."""
        batch = batch_of(rows, plan_of(len(rows.numbers)))
        self.run(batch, PREVIEW)
        return batch.predictions

    def run(self, batch: Batch, mode: int = DECIDE) -> None:
        """Process a batch's rows in order, and fill in its predictions."""
        count = len(batch.plan)
        shapes = batch.rows.numbers.shape, batch.rows.starts.shape, batch.predictions.shape
        if shapes != ((count, self.width), (count + 1,), (count,)):
            raise ValueError(f"rows of shape {shapes[0]} do not fit {(count, self.width)}")
        call = self._bound(batch)
        self._finish(call, batch, mode, count, call(mode, 0, count, *_NO_LABEL))

    def decide(
        self,
        numbers: Sequence[float],
        tokens: Sequence[int],
        weights: Sequence[float],
        mode: int = DECIDE,
    ) -> tuple[Any, ...]:
        """Decide one row and keep it pending. Returns its number, then the prediction's fields."""
        if len(tokens) or self._starts[1]:
            self._write_tokens(tokens, weights)
        try:
            self._write_numbers(*numbers)
        except struct.error:
            raise ValueError("the row's numbers do not fit the learner") from None
        call = self._call or self._bound(self.single)
        result = call(mode, 0, 1, 0, -1, 0, 0.0, False)
        if result[0] != DONE:
            result = self._finish(call, self.single, mode, 1, result)
        return result[2:]

    def want(self, labels: int, evidence: int, tokens: int = 0) -> Rows:
        """Size the buffers in which `decide` returns probabilities and evidence."""
        old, self.wanted, self._call = self.single, (labels, evidence), None
        self.single = self._single(labels, evidence, max(tokens, len(old.rows.tokens)))
        self.single.plan[:], self.single.predictions[:] = old.plan, old.predictions
        return self.single.rows

    def plan(self, time: float, sample_weight: float, action: int = AS_DECIDED) -> None:
        """Set the time, the sample weight and the action for the next `decide`."""
        cell = self.single.plan[0]
        cell["time"], cell["sample_weight"], cell["action"] = time, sample_weight, action
        self.planned = time == time or sample_weight != 1 or action != AS_DECIDED

    def redecide(self, numbers: Any, tokens: Any, weights: Any, plan: Any, prediction: Any) -> None:
        """Replay one recorded decision, with the prediction that was given at the time."""
        self.single.plan[0], self.single.predictions[0] = plan, prediction
        try:
            self.decide(numbers, tokens, weights, RECORDED)
        finally:
            self.single.plan[:] = BLANK_PLAN

    def deliver(
        self, row_number: int, label: int, time: float = math.nan, reviewed: bool = False
    ) -> bool:
        """Give a row its label code, now or at a later `time`. False if the log lacks the row."""
        call = self._call or self._bound(self.single)
        result = call(DECIDE, 0, 0, row_number, _FIND, label, time, reviewed)
        if result[0] == PAUSED:
            self._finish(call, self.single, DECIDE, 0, result)
        return result[0] != NOT_PENDING

    def deliver_to(self, one: Entries, label: int, reviewed: bool) -> None:
        """Give a label now to a row that `release` returned. It costs less than `admit`."""
        if not log.has_room(self.pending, len(one.tokens)):
            self._make_room([], 1, len(one.tokens))
        slot, call = log.append(self.pending, one), self._call or self._bound(self.single)
        result = call(DECIDE, 0, 0, 0, slot, label, math.nan, reviewed)
        self._finish(call, self.single, DECIDE, 0, result)

    def release(self) -> Entries:
        """Remove and return the pending entries. They still count as awaiting labels."""
        entries = log.open_entries(self.pending)
        self.pending = log.log_of(self.pending.cursor, [], self.width, self.memo_size, 1, 0)
        self._call = None
        return entries

    def admit(self, parts: Sequence[Entries], rows: int = 0, tokens: int = 0) -> None:
        """Put back entries that `release` returned, and leave room for more rows and tokens."""
        if rows or any(len(part.entries) for part in parts):
            self._make_room(parts, rows + 1, tokens)

    def _finish(self, call: _Call, batch: Batch, mode: int, count: int, result: Any) -> Any:
        """Grow the log or run maintenance whenever the kernel pauses, until it is done."""
        while result[0] != DONE:
            status, index = result[:2]
            if status == FULL:
                rows = min(count - index, 1 + _SPARE_CELLS // (self.width + self.memo_size + 8))
                self._make_room(
                    [], rows, batch.rows.starts[index + rows] - batch.rows.starts[index]
                )
                call = self._bound(batch)
            elif (state := contract.maintenance(self.state, self.jobs)) is not self.state:
                self.state, self._call = state, None
                call = self._bound(batch)
            result = call(mode, index, count, *_NO_LABEL)
        return result

    def _make_room(self, more: Sequence[Entries], rows: int, tokens: int) -> None:
        # Room in proportion to what is kept makes compaction cost O(1) a row.
        parts = [*more, self.release()]  # First, so that two full logs are never held at once.
        kept = sum(len(part.entries) for part in parts)
        kept_tokens = sum(len(part.tokens) for part in parts)
        spare = kept // 2 + 256
        tokens = 2 * tokens + spare * kept_tokens // max(kept, 1)
        sizes = self.width, self.memo_size, rows + spare, tokens
        self.pending, self._call = log.log_of(self.pending.cursor, parts, *sizes), None

    def _single(self, labels: int, evidence: int, tokens: int) -> Batch:
        room = np.zeros(tokens, np.uint32), np.zeros(tokens, np.float32)
        rows = Rows(np.zeros((1, self.width)), np.zeros(2, np.int64), *room)
        self._write_numbers = partial(_packer(self.width, "d"), rows.numbers.data, 0)
        self._starts, self._tokens, self._weights = (array.data for array in rows[1:])
        return batch_of(rows, plan_of(1), labels, evidence)

    def _write_tokens(self, tokens: Sequence[int], weights: Sequence[float]) -> None:
        count, rows = len(tokens), self.single.rows
        if count != len(weights):
            raise ValueError("the row's weights do not fit its tokens")
        if count > len(rows.tokens):
            rows = self.want(*self.wanted, 2 * count)
        if type(tokens) is memoryview:
            rows.tokens[:count], rows.weights[:count] = tokens, weights
        else:
            _packer(count, "I")(self._tokens, 0, *tokens)
            _packer(count, "f")(self._weights, 0, *weights)
        self._starts[1] = count

    def _bound(self, batch: Batch) -> _Call:
        """The kernel, bound to the present state and log and to a batch."""
        call = self._bind(batch)
        if batch is self.single:
            self._call = call
        return call

    def _bind(self, batch: Batch) -> _Call:
        state, pending = self.state, self.pending
        if not is_compiled(state):
            return lambda *arguments: _plain(_drive(state, _Work(pending, batch), *arguments))
        from demur.core._numba.references import HeaderTable

        learner = self._table = HeaderTable(state, self._table)
        work = HeaderTable(_Work(pending, batch))
        code = _machine_code(state.__class__, learner.type, work.type)
        # Not a partial: River measures a model by walking into those, and would walk all of Numba.
        return lambda mode, index, stop, row, slot, label, time, reviewed: code(
            learner.address, work.address, mode, index, stop, row, slot, label, time, reviewed
        )


@lru_cache(maxsize=1024)
def _packer(count: int, code: str) -> Callable[..., None]:
    """A function that writes so many values to a buffer, thrice as quickly as NumPy would."""
    return struct.Struct(f"{count}{code}").pack_into


def _plain(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(value.item() if isinstance(value, np.generic) else value for value in values)


@cache
def _machine_code(state_class: type, *references: Any) -> Callable[..., Any]:
    from demur.core._numba.compiler import machine_code

    return machine_code(kernel_for(_drive, state_class), *references, 0, 0, 0, *_NO_LABEL)


def _drive(
    state: Any,
    work: _Work,
    mode: int,
    index: int,
    stop: int,
    row_number: int,
    slot: int,
    label: int,
    time: float,
    reviewed: bool,
) -> tuple[Any, ...]:
    """Deliver a label, if a row number or slot is given, and then decide rows."""
    status, pending, batch = DONE, work.pending, work.batch
    if slot == _FIND:
        slot = log.find(pending, row_number)
        status = DONE if slot >= 0 else NOT_PENDING
    if slot >= 0:
        slot = driver.announce(pending, slot, label, time, reviewed)
    if status == DONE:
        status, index = driver.drive(state, pending, batch, mode, index, stop, slot)
    if not len(batch.predictions):
        return status, index, 0, 0, 0.0, 0, False, 0.0, 0.0
    guess, risk, reason, audit, priority, audited = contract.read_prediction(batch.predictions[0])
    return status, index, pending.cursor[0]["rows"], guess, risk, reason, audit, priority, audited
