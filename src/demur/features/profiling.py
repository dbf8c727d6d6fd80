"""Column profiling: telling from the first rows which columns are row ids, and which are dense.

A column of customers looks like row ids until its values recur, so id columns are checked for
repeats from then on. Only hashes of their values are kept.
"""

import re
import struct
from collections.abc import Container, Iterable
from copy import deepcopy
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from demur.features.cells import Cell, as_text
from demur.features.codes import MAX_EXACT, Code
from demur.features.columns import parse_column
from demur.features.roles import parse_as

ROWS = 32
_FILLED = 0.9 * ROWS
_CODE = re.compile(r"(?=.*\d)[\w\-{}#:/+=]{1,130}")
_ID_NAME = re.compile(
    r"(.*[\W_]|row|user|order|record)?(id|idx|index|key|uuid|guid)|unnamed: 0|row"
)

_SAMPLED = 512  # Distinct values. Enough to estimate a share of 5% to within a fifth of it.
# Exports repeat a few rows by accident, so an id column must pass both limits to be used again.
_REPEATS, _REPEATED_SHARE = 3, 0.05
_MULTIPLIER = 0x9E3779B97F4A7C15


class RepeatEstimator:
    """Estimates the share of a column's cells that repeat an earlier one, in bounded memory.

    This is distinct sampling (Gibbons, VLDB 2001): count the values whose hash is under a bound,
    and halve the bound whenever there are too many.
    """

    def __init__(self, numeric: bool, bound: int, counts: Iterable[Iterable[int]]) -> None:
        self.numeric, self.bound = numeric, bound
        self.counts: dict[int, int] = dict(map(tuple, counts))  # type: ignore[arg-type]
        self._total = sum(self.counts.values())

    def recurs(self, hashed: int) -> bool:
        """Count a cell, and give whether the column has now shown that its values recur."""
        if hashed >= self.bound:
            return False
        self.counts[hashed] = self.counts.get(hashed, 0) + 1
        self._total += 1
        while len(self.counts) > _SAMPLED:
            self.bound //= 2
            self.counts = {key: count for key, count in self.counts.items() if key < self.bound}
            self._total = sum(self.counts.values())
        return self._total - len(self.counts) >= max(_REPEATS, _REPEATED_SHARE * self._total)


class Profile:
    """The profile of each column, by `name_key`, drawn from the first `ROWS` rows."""

    def __init__(self, roles: Container[str]) -> None:
        """The columns with given `roles` are never taken for ids."""
        self.rows_left = ROWS
        self.dense: set[str] = set()  # Columns with a number in nearly every row.
        self.ids: dict[str, RepeatEstimator] = {}
        self.frozen = False
        self._roles = roles
        self._summaries: dict[str, dict[str, Any]] = {}

    def observe(self, key: str, value: Any, cell: Cell | Code) -> None:
        """Note a value in one of the first rows, and what it was parsed as."""
        if not isinstance(cell, float | Code | str):
            return
        summary = self._summaries.setdefault(
            key,
            {"numbers": [], "codes": [], "other": False, "whole": True}
            | {"digits": 99, "last": None, "ups": 0, "downs": 0, "steps": 0},
        )
        if not isinstance(cell, str):
            _note_number(summary, cell)
        elif _CODE.fullmatch(cell):
            summary["codes"].append(_hash_text(as_text(value) or ""))
        else:
            summary["other"] = True

    def end_row(self) -> None:
        """Count one of the first rows. After the last of them, classify the columns."""
        self.rows_left -= not self.frozen
        if not self.rows_left:
            self._judge()

    def check_id(self, key: str, value: Any) -> None:
        """Count a later cell of an id column, which stops being one if its values recur."""
        watch, cell = self.ids[key], parse_as(None, value)
        if watch.numeric:
            hashed = _hash_number(cell) if isinstance(cell, float | Code) else None
        else:
            hashed = _hash_text(as_text(value) or "") if isinstance(cell, str) else None
        if hashed is not None and not self.frozen and watch.recurs(hashed):
            del self.ids[key]

    def check_ids(self, key: str, column: pa.ChunkedArray) -> int:
        """`check_id` for a column. Returns how many cells pass before it stops being an id."""
        watch = self.ids[key]
        if watch.numeric:
            numbers = parse_column(column).numbers
            hashes, long = _hash_numbers(numbers), np.flatnonzero(np.abs(numbers) >= MAX_EXACT)
            cells: list[Any] = [parse_as(None, value) for value in column.take(long).to_pylist()]
            hashes[long] = [*map(_hash_number, cells)]
        elif column.type == pa.string():
            encoded = pc.fill_null(column, "").cast(pa.binary()).to_pylist()
            hashes = np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64) >> np.uint64(32)
        else:  # Numbers or lists, in which there is next to no text.
            hashes = np.zeros(len(column), np.uint64)
        for row in np.flatnonzero(hashes < watch.bound).tolist():
            if hashes[row] < watch.bound:
                self.check_id(key, column[row].as_py())
                if key not in self.ids:
                    return row + 1
        return len(column)

    def forget(self, keys: set[str]) -> None:
        """Drop all that is known of these columns."""
        self.dense -= keys
        for key in keys:
            self.ids.pop(key, None)
            self._summaries.pop(key, None)

    def snapshot(self) -> dict[str, Any]:
        """Everything that `restore` needs, as plain JSON values."""
        ids = {
            key: [watch.numeric, watch.bound, sorted(map(list, watch.counts.items()))]
            for key, watch in self.ids.items()
        }
        summaries, dense = deepcopy(self._summaries), sorted(self.dense)
        return {"rows_left": self.rows_left, "summaries": summaries, "dense": dense, "ids": ids}

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Continue from a snapshot. A column that now has a role is no longer an id."""
        self.rows_left, self.dense = snapshot["rows_left"], set(snapshot["dense"])
        self._summaries = deepcopy(snapshot["summaries"])
        saved = snapshot["ids"].items()
        self.ids = {key: RepeatEstimator(*watch) for key, watch in saved if key not in self._roles}

    def restore_format1(self, snapshot: dict[str, Any]) -> None:
        """Continue from 0.1.0, which saved the values, with "" for text that is no code."""
        self.rows_left, self.dense = snapshot["rows_left"], set(snapshot["dense"])
        for key, values in snapshot["sample"].items():
            for value in values:
                self.observe(key, value, value)
        for key, values in snapshot["ids"].items():
            if key not in self._roles:
                numeric = not isinstance(values[0], str)
                self._watch(key, numeric, map(_hash_number if numeric else _hash_text, values))

    def _judge(self) -> None:
        for key, summary in self._summaries.items():
            numbers, codes = summary["numbers"], summary["codes"]
            if len(numbers) >= _FILLED:
                self.dense.add(key)
            distinct = len({*numbers, *codes}) >= max(len(numbers) + len(codes), _FILLED)
            if key in self._roles or summary["other"] or not distinct:
                continue
            if len(codes) > len(numbers) or (not codes and _are_serials(key, summary)):
                self._watch(key, not codes, codes or numbers)
        self._summaries = {}

    def _watch(self, key: str, numeric: bool, hashes: Iterable[int]) -> None:
        self.ids[key] = RepeatEstimator(numeric, 1 << 32, ((hashed, 1) for hashed in hashes))


def _note_number(summary: dict[str, Any], cell: float | Code) -> None:
    number = cell.number if isinstance(cell, Code) else cell
    rounded = float(f"{number:.5g}")  # Enough to tell an order, and too little to name anyone.
    summary["whole"] &= number.is_integer()
    if summary["numbers"] and summary["whole"]:  # Only whole numbers can be serials.
        neighbours = _hash_number(number - 1), _hash_number(number + 1)
        summary["steps"] += summary["numbers"][-1] in neighbours
        summary["ups"] += rounded > summary["last"]
        summary["downs"] += rounded < summary["last"]
    summary["numbers"].append(_hash_number(cell))
    summary["last"] = rounded
    summary["digits"] = min(summary["digits"], len(str(max(int(number), 0))))


def _are_serials(key: str, summary: dict[str, Any]) -> bool:
    """Whether distinct numbers are a counter, a timestamp or identifiers, not measurements."""
    ordered = not (summary["ups"] and summary["downs"])
    counting = ordered and 2 * summary["steps"] >= len(summary["numbers"])
    long = summary["digits"] >= (10 if ordered else 15)  # Seconds since 1970, or random ids.
    return summary["whole"] and (counting or long or bool(_ID_NAME.fullmatch(key)))


def _hash_text(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="replace")) >> 32


def _hash_number(cell: float | Code) -> int:
    number = cell.number if isinstance(cell, Code) else cell
    if isinstance(cell, Code) and abs(number) >= MAX_EXACT:
        return _hash_text(cell.text)
    return _mixed(int.from_bytes(struct.pack(">d", number + 0.0)))


def _hash_numbers(numbers: NDArray[np.float64]) -> NDArray[np.uint64]:
    return _mixed((numbers + 0.0).view(np.uint64))


def _mixed(bits: Any) -> Any:
    """A 32-bit multiply-xorshift hash of 64 bits, for an int or an array alike."""
    for _ in range(2):
        bits = (bits ^ bits >> 32) * _MULTIPLIER & 0xFFFFFFFFFFFFFFFF
    return bits >> 32
