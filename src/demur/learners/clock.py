"""What a row's cells say besides its features: its time and weight, and when its label comes."""

import math
import time
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.batch import plan_of
from demur.core.contract import Floats, Records
from demur.core.pending import NEVER
from demur.errors import InputError, whole_number
from demur.features.cells import as_text, name_key, parse
from demur.features.columns import parse_column, simplified
from demur.features.dicts import flattened
from demur.features.frames import SPARSE, as_column, dicts_of
from demur.features.labels import label_key
from demur.features.times import DAY, BadTime, Times, seconds_in, shown

MAX_ROWS = 2**52  # Added to a row's number, it is still exact as a float.

Wait = int | str
"""A count of rows, or a duration such as "7d"."""

_UNTIMED = math.nan, 1.0


class Clock:
    """Reads the options `time`, `time_format`, `weight`, `assume`, `after` and `review_delay`."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.column, self.weight = options.get("time"), options.get("weight")
        self.times = Times(options.get("time_format"))
        self.by_wall = False
        """Whether rows need a time even if no column gives one."""
        self.assumes = options.get("assume") is not None
        self.reviews = options.get("review_delay") is not None
        if self.assumes != (options.get("after") is not None):
            raise InputError("assume and after go together, as in --assume ok --after 30d")
        if options.get("time_format") and self.column is None:
            raise InputError("time_format needs a clock: name its column with --time")
        for name in ("after", "review_delay"):
            if options.get(name) is not None:
                options[name] = self.checked(name, options[name], rows=name != "after")
        self.after = seconds_in(options["after"]) if self.assumes else NEVER
        self.review_delay: Wait | None = options.get("review_delay")

    def checked(self, name: str, wait: Any, rows: bool = True) -> Wait:
        """A wait as a JSON value."""
        if isinstance(wait, str) and wait.strip().removeprefix("-").isdecimal() and rows:
            wait = int(wait)
        if rows and (isinstance(wait, Integral | float) or wait is None):
            return whole_number(name, wait, 0, MAX_ROWS)
        seconds = seconds_in(wait, name)
        if self.column is None:
            raise InputError(
                f"{name} is a duration, which needs a clock: name its column with --time"
            )
        unit = next(
            u
            for u in ((DAY, "d"), (3600, "h"), (60, "m"), (1, "s"))
            if u[0] == 1 or seconds % u[0] == 0
        )
        return f"{seconds / unit[0]:f}".rstrip("0").rstrip(".") + unit[1]

    def of_row(self, row: Mapping[Any, Any]) -> tuple[float, float]:
        """Its time and weight. A live row without a time gets the wall clock's."""
        if self.column is None and self.weight is None:
            return (time.time(), 1.0) if self.by_wall else _UNTIMED
        now, weight = math.nan, 1.0
        if self.column is not None:
            now = self.time_of(_cell(row, self.column), f"the column {self.column!r}")
        if self.weight is not None:
            weight = _weight(_cell(row, self.weight), f"the column {self.weight!r}")
        timed = self.column is not None or self.by_wall
        return time.time() if timed and now != now else now, weight

    def time_of(self, cell: Any, place: str) -> float:
        try:
            return self.times.of_cell(cell)
        except BadTime as error:
            raise InputError(f"{place}: {error}") from None

    def times_of(self, column: Any, what: str, first: int) -> Floats:
        try:
            return self.times.of_column(column)
        except BadTime as error:
            raise InputError(f"row {first + error.index:,}, {what}: {error}") from None

    def plan(
        self,
        table: pa.Table,
        delay: Wait = 0,
        label_times: Any = None,
        labels: pa.Array | None = None,
        live: bool = False,
        first: int = 1,
    ) -> Records:
        """All but the labels. `live` rows may lack their time, and `first` is a row's number."""
        plan, labelled = plan_of(len(table), volunteered=self.assumes), bool(labels)
        if self.column is not None and len(table):
            cells, what = _column(table, self.column, live), f"column {self.column!r}"
            plan["time"] = self.times_of(cells, what, first)
            for index in np.flatnonzero(np.isnan(plan["time"]) & (not live))[:1].tolist():
                raise InputError(f"row {first + index:,}, {what}: the time is missing")
        elif self.by_wall and labelled and not live and len(table):
            raise InputError("a budget for each day needs a clock: name its column with --time")
        if self.column is not None or self.by_wall:
            plan["time"][np.isnan(plan["time"])] = time.time()
        if self.weight is not None and len(table):
            plan["sample_weight"] = self._weights(_column(table, self.weight, False), table, first)

        _wait(plan, "delay", "due_time", delay)
        if labelled and self.review_delay is not None:
            _wait(plan, "review_delay", "review_time", self.review_delay)
        if label_times is not None:
            known = self.label_times(label_times, plan["time"], first)
            dated = ~np.isnan(known)
            plan["delay"][dated], plan["due_time"][dated] = NEVER, known[dated]
            plan["volunteered"] |= dated
            if not delay and labels:
                self._leave_undated(plan, np.flatnonzero(~dated), labels, first)
        return plan

    def label_times(self, column: Any, row_times: Floats, first: int) -> Floats:
        """When labels became known, which cannot be before their rows."""
        if self.column is None:
            raise InputError("the labels' times need a clock: name its column with --time")
        known = self.times_of(column, "the label's time", first)
        # A date alone may be the row's own day.
        for index in np.flatnonzero(known + DAY * (known % DAY == 0) * (1 - 1e-9) < row_times)[:1]:
            raise InputError(
                f"row {first + index:,}: its label is dated {shown(known[index])}, "
                f"before the row itself at {shown(row_times[index])}"
            )
        return np.where(known < row_times, row_times, known)

    def _leave_undated(self, plan: Records, undated: Any, labels: pa.Array, first: int) -> None:
        """Nobody reported a label without a time. Given at once, it would tell of the future."""
        if self.assumes:
            plan["delay"][undated] = NEVER
            return
        given = labels.take(undated)
        if named := next(filter(label_key, map(as_text, given.unique().to_pylist())), None):
            index = undated[list(map(as_text, given.to_pylist())).index(named)]
            raise InputError(
                f"row {first + index:,} has a label but not its time. Say when such labels come "
                "with --delay, or with --assume and --after"
            )

    def _weights(self, cells: Any, table: pa.Table, first: int) -> Floats:
        fields = [f for f in table.schema if name_key(f.name) == name_key(self.weight)]
        alone = pa.table([cells], schema=pa.schema(fields)) if fields else pa.table({"": cells})
        numbers = parse_column(simplified(alone).column(0)).numbers
        for index in np.flatnonzero(~(numbers >= 0))[:1].tolist():
            _weight(cells[index].as_py(), f"row {first + index:,}, column {self.weight!r}")
        return numbers


def _wait(plan: Records, in_rows: str, in_time: str, wait: Wait) -> None:
    if isinstance(wait, str):
        plan[in_time] = plan["time"] + seconds_in(wait)
    else:
        plan[in_rows] = wait


def _weight(cell: Any, place: str) -> float:
    weight = parse(cell)
    if weight is None:
        raise InputError(f"{place}: the weight is missing")
    if not isinstance(weight, float) or weight < 0:
        raise InputError(f"{place}: a weight must be a number, at least 0, not {str(cell)[:40]!r}")
    return weight + 0.0


def _cell(row: Mapping[Any, Any], column: str) -> Any:
    if column in row:
        return row[column]
    found = (cell for name, cell in flattened(row).items() if name_key(name) == name_key(column))
    return next(found, None)


def _column(table: pa.Table, column: str, optional: bool) -> Any:
    for name in table.column_names:
        if name_key(name) == name_key(column):
            return table[name]
    hidden = SPARSE in table.column_names or any(map(pa.types.is_struct, table.schema.types))
    if not (hidden or optional):
        raise InputError(f"the rows have no column {column!r}")
    return as_column([_cell(row, column) for row in dicts_of(table)])
