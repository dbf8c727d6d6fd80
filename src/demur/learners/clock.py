"""What a row's cells say besides its features: its time and weight, and when its label comes."""

import math
import time
from collections.abc import Iterable, Mapping
from copy import deepcopy
from datetime import datetime
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.batch import plan_of
from demur.core.clock import CONFIRMING_ROWS, MIN_REACH, StreamClock
from demur.core.contract import Floats, Records
from demur.core.pending import NEVER
from demur.errors import InputError, whole_number
from demur.features.cells import as_text, name_key, parse
from demur.features.columns import parse_column, simplified
from demur.features.dicts import flattened
from demur.features.frames import SPARSE, as_column, dicts_of
from demur.features.labels import label_key
from demur.features.times import ORDERS, UNITS, BadTime, TimeParser, seconds_in, zone_in
from demur.features.timestamps import MAX_TIMESTAMP, Time
from demur.features.zones import DAY, UTC, Zone, zone_named
from demur.learners.weights import Weights

MAX_ROWS = 2**52  # Added to a row's number, it is still exact as a float.

Wait = int | str
"""A count of rows, or a duration such as "7d"."""

_UNTIMED = math.nan, 1.0
_DURATION_UNITS = {"d": DAY, "h": 3600, "m": 60}


class Clock:
    """Reads rows' times and weights, and schedules their labels.

    It takes the options `time`, `time_format`, `timezone`, `weight`, `assume`, `after` and
    `review_delay`. A state has one for all its keys. What the options leave open, the first rows
    settle, and `snapshot` gives all of that.
    """

    def __init__(self, options: dict[str, Any]) -> None:
        self.column, self.weight = options.get("time"), options.get("weight")
        self._time_format = options.get("time_format")
        self.times, self.weights = TimeParser(self._time_format), Weights()
        self.by_wall = False
        """Whether rows need a time even if no column gives one."""
        self.assumes = options.get("assume") is not None
        self.reviews = options.get("review_delay") is not None
        if self.assumes != (options.get("after") is not None):
            raise InputError("assume and after go together, as in --assume ok --after 30d")
        if self._time_format and self.column is None:
            raise InputError("time_format needs a clock: name its column with --time")
        for name in ("after", "review_delay"):
            if options.get(name) is not None:
                options[name] = self.checked(name, options[name], rows=name != "after")
        self.after = seconds_in(options["after"]) if self.assumes else NEVER
        self.review_delay: Wait | None = options.get("review_delay")

        self._zone_is_given = options.get("timezone") is not None
        self.zone = zone_named(options["timezone"]) if self._zone_is_given else UTC
        """The state's zone: that of its dates, its budget's days and times that name no zone."""
        self.feature_zone = self.zone
        """That of the hour and weekday features. It differs only after `restore_format2`."""
        if self._zone_is_given:
            options["timezone"] = self.zone.name
        self._zone_is_settled = self._zone_is_given
        self._keeps_utc_days = False  # As a state of 0.1.0 or 0.2.0 does.
        self._follows_wall = False  # Whether the latest row was given the wall clock's time.

    @property
    def reads_rows(self) -> bool:
        """Whether rows have times or weights."""
        return self.column is not None or self.weight is not None or self.by_wall

    def snapshot(self) -> dict[str, Any]:
        """All that rows have settled, as JSON values."""
        zones = [self.zone.name, self.feature_zone.name]
        return {
            "order": self.times.order,
            "unit": self.times.unit,
            "zones": zones if self._zone_is_settled else None,
            "keeps_utc_days": self._keeps_utc_days,
            "follows_wall": self._follows_wall,
            "weights": self.weights.snapshot(),
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Go back to a snapshot. An option that is given overrules it."""
        self.times = TimeParser(self._time_format)
        self.times.order = self.times.order or saved["order"]
        self.times.unit = self.times.unit or saved["unit"]
        if not self._zone_is_given:
            self._zone_is_settled = saved["zones"] is not None
            self.zone, self.feature_zone = map(zone_named, saved["zones"] or ["UTC", "UTC"])
        self._keeps_utc_days, self._follows_wall = saved["keeps_utc_days"], saved["follows_wall"]
        self.weights.restore(saved["weights"])

    def restore_format2(self, time_format: str | None, rows: Iterable[Mapping[Any, Any]]) -> None:
        """Go on from a state of 0.1.0 or 0.2.0, given its settled format and its oldest rows.

        Such a state counted days in UTC, and learned hours as they were written. Both stay so.
        If it retains no row, the next row gives that of the hours.
        """
        written = [self._zone_written_in(row) for row in rows]
        zone = next(filter(None, written), UTC if written else None)
        settled = {
            "order": time_format if time_format in ORDERS else None,
            "unit": time_format if time_format in UNITS else None,
            "zones": zone and [UTC.name, zone.name],
            "keeps_utc_days": True,
        }
        self.restore(self.snapshot() | settled)

    def notes(self) -> list[str]:
        """Sentences that a summary of the rows read so far should carry."""
        return self.weights.notes(self.weight)

    def checked(self, name: str, wait: Any, rows: bool = True) -> Wait:
        """Validate the option `name`, a wait, and give it as a JSON value.

        Without `rows`, it must be a duration.
        """
        if isinstance(wait, str) and wait.strip().removeprefix("-").isdecimal() and rows:
            wait = int(wait)
        if rows and (isinstance(wait, Integral | float) or wait is None):
            return whole_number(name, wait, 0, MAX_ROWS)
        seconds = seconds_in(wait, name)
        if self.column is None:
            raise InputError(
                f"{name} is a duration, which needs a clock: name its column with --time"
            )
        for unit, length in _DURATION_UNITS.items():
            if seconds % length == 0:
                return f"{seconds / length:.0f}{unit}"
        return f"{seconds:f}".rstrip("0").rstrip(".") + "s"

    def of_row(self, row: Mapping[Any, Any], now: float = math.nan) -> tuple[float, float]:
        """A live row's time and weight. `now` is the state's clock, or NaN if it has none yet."""
        if self.column is None:
            if not self._zone_is_settled:
                self._settle_zone(self._zone_written_in(row))
            if self.weight is None and not self.by_wall:
                return _UNTIMED
            instant = time.time() if self.by_wall else math.nan
        else:
            cell = _cell(row, self.column)
            zone = self.zone if self._zone_is_settled else self._day_zone(zone_in(cell))
            try:
                instant = self._or_live_time(self.times.of_cell(cell, zone), now)
            except BadTime as error:
                raise InputError(f"the column {self.column!r}: {error}") from None
            if not self._zone_is_settled:
                self._settle_zone(zone_in(cell))
        if self.weight is None:
            return instant, 1.0
        amount = parse(_cell(row, self.weight))
        return instant, self.weights.of_amount(amount if isinstance(amount, float) else math.nan)

    def plan(
        self,
        table: pa.Table,
        delay: Wait = 0,
        label_times: Any = None,
        labels: pa.Array | None = None,
        live: bool = False,
        first: int = 1,
        *,
        now: float = math.nan,
        label_parser: TimeParser | None = None,
    ) -> Records:
        """The rows' times, weights and label schedule: a whole plan but for the labels themselves.

        `live` rows may lack their time, and `now` is then the state's clock. Errors number the rows
        from `first`. Give one `label_parser` for all the tables of a file.
        """
        plan = plan_of(len(table), volunteered=self.assumes, backtest=True)
        if not len(table):
            return plan
        if self.column is not None:
            plan["time"] = self._row_times(table, live, first, now)
        elif self.by_wall:
            if labels and not live:
                raise InputError("a budget for each day needs a clock: name its column with --time")
            plan["time"] = time.time()
        if not self._zone_is_settled:
            self._settle_zone(self._zone_written_in(next(dicts_of(table[:1]), {})))
        if self.weight is not None:
            plan["sample_weight"] = self.weights.of_amounts(_amounts(table, self.weight, live))

        _wait(plan, "delay", "due_time", delay)
        if not labels:
            mark_live(plan)
        elif self.review_delay is not None:
            _wait(plan, "review_delay", "review_time", self.review_delay)
        if label_times is not None:
            # These labels stand in the rows' own file, and so share its date order.
            parser = label_parser or TimeParser(self._time_format)
            parser.order = parser.order or self.times.order
            known = self.label_times(label_times, plan["time"], first, parser)
            dated = ~np.isnan(known)
            plan["delay"][dated], plan["due_time"][dated] = NEVER, known[dated]
            plan["volunteered"] |= dated
            if not delay and labels:
                self._leave_undated(plan, np.flatnonzero(~dated), labels, first)
        return plan

    def preview_plan(self, table: pa.Table, now: float = math.nan) -> Records:
        """The plan for live rows that are only previewed or checked, and so settle nothing."""
        return deepcopy(self).plan(table, live=True, now=now)

    def label_parser(self, time_format: str | None = None) -> TimeParser:
        """A new parser for the times in one file of labels, with that file's `--time-format`.

        Labels come from other systems than rows do, so it does not take the rows' date order.
        """
        inherited = self._time_format if self._time_format in UNITS else None
        return TimeParser(time_format or inherited)

    def label_times(
        self, column: Any, row_times: Floats, first: int, parser: TimeParser | None = None
    ) -> Floats:
        """When labels became known, which cannot be before their rows. NaN where a cell is blank.

        Without a `parser`, as for one request, the cells are read by the option `time_format`.
        """
        if self.column is None:
            raise InputError("the labels' times need a clock: name its column with --time")
        parser = parser or TimeParser(self._time_format)
        known = _instants(parser, column, self.zone, "the label's time", first)
        # A date alone may be the row's own day.
        is_date = (known + self.zone.offsets(known)) % DAY == 0
        early = np.where(
            is_date, self.zone.days(known) < self.zone.days(row_times), known < row_times
        )
        if early.any():
            index = int(early.argmax())
            raise InputError(
                f"row {first + index:,}: its label is dated {self.zone.shown(known[index])}, "
                f"before the row itself at {self.zone.shown(row_times[index])}"
            )
        return np.where(known < row_times, row_times, known)

    def _row_times(self, table: pa.Table, live: bool, first: int, now: float) -> Floats:
        cells, what = _column(table, str(self.column), live), f"column {self.column!r}"
        written = None if self._zone_is_settled else zone_in(cells[0].as_py())
        zone = self.zone if self._zone_is_settled else self._day_zone(written)
        times = _instants(self.times, cells, zone, what, first)
        if not (blank := np.isnan(times)).any():
            self._follows_wall = False
        elif live:
            clock = StreamClock()
            rows_before = 0 if math.isnan(now) else CONFIRMING_ROWS
            clock.restore(clock.snapshot() | {"now": now, "timed_rows": rows_before})
            for index, instant in enumerate(times.tolist()):
                times[index] = self._or_live_time(instant, clock.now)
                clock.tick(times[index])
        else:
            raise InputError(f"row {first + blank.argmax():,}, {what}: the time is missing")
        if not self._zone_is_settled:
            self._settle_zone(written)
        return times

    def _or_live_time(self, instant: float, now: float) -> float:
        """A row's own time or, if that is NaN, the wall clock's or the state's.

        The wall clock would make a state that is replaying old rows jump. A state that already
        follows the wall clock goes on doing so, however long it has been idle.
        """
        if not math.isnan(instant):
            self._follows_wall = False
            return instant
        wall = time.time()
        self._follows_wall |= math.isnan(now) or abs(wall - now) <= MIN_REACH
        return wall if self._follows_wall else now

    def _day_zone(self, written: Zone | None) -> Zone:
        """What `zone` becomes if the first row names this zone, or none."""
        return UTC if written is None or self._keeps_utc_days else written

    def _settle_zone(self, written: Zone | None) -> None:
        """The first row alone settles the zone, so how rows are cut into tables cannot matter."""
        self.zone, self.feature_zone = self._day_zone(written), written or UTC
        self._zone_is_settled = True

    def _zone_written_in(self, row: Mapping[Any, Any]) -> Zone | None:
        """The zone that a row's time names or, failing that, its first other timestamp by name."""
        cells = {name_key(name): cell for name, cell in flattened(row).items()}
        if self.column is not None:
            own = cells.get(name_key(self.column))
            if zone := UTC if isinstance(parse(own), float) else zone_in(own):
                return zone
        times = (cells[key] for key in sorted(cells) if _is_timestamp(cells[key]))
        return next(filter(None, map(zone_in, times)), None)

    def _leave_undated(self, plan: Records, undated: Any, labels: pa.Array, first: int) -> None:
        """Withhold the labels that have no time, or refuse them.

        Delivering them at once would leak the future into a backtest.
        """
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


def mark_live(plan: Records) -> None:
    """Mark rows that come without labels: they are no backtest, so no reviewer is simulated."""
    plan["backtest"], plan["review_delay"], plan["review_time"] = False, NEVER, NEVER


def _is_timestamp(cell: Any) -> bool:
    return isinstance(cell, datetime) or (
        isinstance(cell, str) and len(cell) <= MAX_TIMESTAMP and isinstance(parse(cell), Time)
    )


def _instants(parser: TimeParser, column: Any, zone: Zone, what: str, first: int) -> Floats:
    try:
        return parser.of_column(column, zone)
    except BadTime as error:
        raise InputError(f"row {first + error.index:,}, {what}: {error}") from None


def _amounts(table: pa.Table, column: str, optional: bool) -> Floats:
    """A column's numbers, with NaN for its other cells."""
    cells = _column(table, column, optional)
    # The column's field says whether its numbers have decimal commas.
    fields = [field for field in table.schema if name_key(field.name) == name_key(column)]
    alone = pa.table([cells], schema=pa.schema(fields)) if fields else pa.table({"": cells})
    return parse_column(simplified(alone).column(0)).numbers


def _wait(plan: Records, in_rows: str, in_time: str, wait: Wait) -> None:
    if isinstance(wait, str):
        plan[in_time] = plan["time"] + seconds_in(wait)
    else:
        plan[in_rows] = wait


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
