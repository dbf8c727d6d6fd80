"""Covariate shift: columns whose latest cells differ grossly from their earlier ones.

Real streams have days, seasons and trends, so a test that takes rows to be independent would
always fire. Instead, blocks of consecutive earlier rows show how far each statistic of a column
swings in this stream, and the latest rows must lie well outside that.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from demur.core.contract import Floats
from demur.features.cells import HUGE, name_key, parse
from demur.monitoring.state import StateReader, StateSummary
from demur.monitoring.summaries import Alert, AlertKind
from demur.monitoring.wording import listed, percent, short

_BLOCK, _BLOCKS = 50, 60
_FEWEST_BLOCKS = 4
_LATEST = 200  # Rows that are always looked at, since a server's batch may be weeks long.
_DESCRIBED = 3  # Columns in a message.
# The usual range leaves out this share of blocks at each end, so that one old fault hides no new.
_OUTLYING = 0.05
# How far beyond the usual range a statistic must lie. A quarter of a block is 3.5 standard errors.
_SHARE = 0.25
_FACTOR = 4.0  # Under 10, the smallest common change of unit, with room for a block's noise.
_NEARLY_ALL = 0.95
_FEWEST_NUMBERS = 3

Rows = list[dict[str, Any]]


class Cells(NamedTuple):
    """One column in some rows."""

    numbers: Floats
    values: list[Any]  # Of the cells that are not blank. Numbers, times and lists are their type.
    rows: int


def find(reader: StateReader, state: StateSummary) -> list[Alert]:
    """The alerts for columns that have gone blank, and for those that have changed."""
    options, (windows, start) = state.options, _recent(reader, state)
    blocks = _blocks(reader, state.cleared + 1, start - 1, _BLOCKS)
    if len(blocks) < _FEWEST_BLOCKS:
        return []
    ignored = {name_key(n) for n, role in (options.get("roles") or {}).items() if role == "ignore"}
    names = {name_key(name): name for rows in blocks for row in rows for name in row}
    earlier, latest = list(map(_columns, blocks)), list(map(_columns, windows))
    blank, changed = {}, {}
    for key, name in names.items():
        if key in ignored:
            continue
        before = [_cells(c[key], len(rows)) for c, rows in zip(earlier, blocks, strict=True)]
        after = [_cells(c[key], len(rows)) for c, rows in zip(latest, windows, strict=True)]
        if said := next(_gone_blank(before, after), None):
            blank[name] = said
        elif key != name_key(options.get("time") or "") and (
            said := next(_changed(before, after), None)
        ):
            changed[name] = said
    return [
        *_alert("columns-blank", "Columns have gone blank in the latest rows", blank),
        *_alert("columns-changed", "The latest rows differ from earlier ones", changed),
    ]


def _alert(kind: AlertKind, opening: str, columns: dict[str, str]) -> list[Alert]:
    described = [f"{short(name)} {said}" for name, said in columns.items()][:_DESCRIBED]
    message = f"{opening}: {'; '.join(described)}."
    if others := list(columns)[_DESCRIBED:]:
        message += f" Also: {listed(others)}."
    return [Alert(kind, message, list(columns))] if columns else []


def _recent(reader: StateReader, state: StateSummary) -> tuple[list[Rows], int]:
    """The last rows and a sample of their batch, and the event at which those begin."""
    if not (last := reader.stored_rows(state.cleared, state.event, _LATEST, newest=True)):
        return [], 0
    own = [row for row in last if row.batch == last[0].batch]
    last = own if len(own) >= _BLOCK else last[:_BLOCK]
    windows, enough = [[row.cells for row in last]], _FEWEST_BLOCKS * _BLOCK
    if len(own) == _LATEST:
        before = reader.event_before(last[0].batch)
        if reader.count_rows(state.cleared, before, enough) == enough:
            sample = _blocks(reader, before + 1, last[0].event, _BLOCKS // 3)
            return [[row for rows in sample for row in rows], *windows], before + 1
    return windows, last[-1].event


def _blocks(reader: StateReader, first: int, last: int, count: int) -> list[Rows]:
    """Up to so many blocks of consecutive rows, spread evenly between two events."""
    # Most events may be labels. Golden-ratio steps avoid aliasing with any period of the stream.
    spread = np.arange(1, 8 * count) * (math.sqrt(5) - 1) / 2 % 1
    probes = dict.fromkeys(
        (first + spread * (last - first) // _BLOCK * _BLOCK).astype(int).tolist()
    )
    blocks: list[Rows] = []
    for event in probes if first < last else ():
        if len(blocks) < count and reader.count_rows(event - 1, event, 1):
            rows = reader.stored_rows(event - 1, last, _BLOCK, newest=False)
            if len(rows) == _BLOCK:
                blocks.append([row.cells for row in rows])
    return blocks


def _columns(rows: Rows) -> dict[str, list[Any]]:
    columns = defaultdict(list)
    for row in rows:
        for name, cell in row.items():
            columns[name_key(name)].append(cell)
    return columns


def _cells(cells: list[Any], rows: int) -> Cells:
    with suppress(TypeError, ValueError, OverflowError):
        if (numbers := np.array(cells, float)).ndim == 1:
            numbers = numbers[np.abs(numbers) < HUGE]
            return Cells(numbers, [float] * len(numbers), rows)
    parsed = [cell for cell in map(parse, cells) if cell is not None]
    numbers = np.array([cell for cell in parsed if type(cell) is float])
    return Cells(numbers, [cell if type(cell) is str else type(cell) for cell in parsed], rows)


def _gone_blank(before: list[Cells], after: list[Cells]) -> Iterator[str]:
    usual = [1 - len(cells.values) / cells.rows for cells in before]
    most = _usual_range(usual)[1]
    for cells in after:
        share = 1 - len(cells.values) / cells.rows
        if share > most + _SHARE or (share == 1 and most < _NEARLY_ALL):
            yield f"is blank in {percent(share, 0)} of them, up from {percent(fmean(usual), 0)}"


def _changed(before: list[Cells], after: list[Cells]) -> Iterator[str]:
    numbers, in_steps = [cells.numbers for cells in before], _moves_in_steps(before)
    for cells in after:
        yield from _rescaled(numbers, cells.numbers)
        if not in_steps:
            yield from _stuck(before, cells)
            yield from _moved(numbers, cells.numbers)
            yield from _unfamiliar(before, cells)


def _moves_in_steps(blocks: list[Cells]) -> bool:
    """Whether a column is constant within most blocks but has changed before, as a month is."""
    sole = [next(iter(counts)) for cells in blocks if len(counts := _counted(cells)) == 1]
    return 2 * len(sole) > len(blocks) and len(set(sole)) > 1


def _counted(cells: Cells) -> Counter[Any]:
    return Counter([*cells.numbers.tolist(), *(v for v in cells.values if type(v) is str)])


def _rescaled(before: list[Floats], after: Floats) -> Iterator[str]:
    """Tests for a change of unit, by the median size of the numbers that are not 0."""
    sizes = [np.abs(numbers[numbers != 0]) for numbers in (*before, after)]
    if usual := _each(np.median, sizes[:-1]):
        low, high = _usual_range(usual)
        size = np.median(sizes[-1]) if len(sizes[-1]) >= 3 * _FEWEST_NUMBERS else math.nan
        if size > _FACTOR * high or size < low / _FACTOR:
            factor = size / np.median(usual)
            times = f"{float(f'{max(factor, 1 / factor):.2g}'):,g} times"
            yield f"is about {times} {'larger' if factor > 1 else 'smaller'} than before"


def _moved(before: list[Floats], after: Floats) -> Iterator[str]:
    """Tests for a shift, by the numbers' mean rank among the earlier ones."""
    pool = np.sort(np.concatenate(before))

    def rank(numbers: Floats) -> float:
        ends = np.searchsorted(pool, numbers, "left") + np.searchsorted(pool, numbers, "right")
        return ends.mean() / (2 * len(pool))

    if len(after) >= _BLOCK / 2 and (usual := _each(rank, before)):
        low, high = _usual_range(usual)
        if not low - _SHARE <= rank(after) <= high + _SHARE:
            yield f"has a median of {np.median(after):,.6g}, and had {np.median(pool):,.6g}"


def _stuck(before: list[Cells], after: Cells) -> Iterator[str]:
    """Tests for a default that fills a column, by the share of the commonest value."""

    def commonest(cells: Cells) -> float:
        return max(_counted(cells).values(), default=0) / cells.rows

    share = commonest(after)
    if share >= _NEARLY_ALL and share > _usual_range(list(map(commonest, before)))[1] + _SHARE:
        yield f"has one value in {percent(share, 0)} of them"


def _unfamiliar(before: list[Cells], after: Cells) -> Iterator[str]:
    """Tests for new categories or types, by the share of cells that no other block has."""
    blocks = Counter(value for cells in before for value in set(cells.values))
    usual = [sum(blocks[value] == 1 for value in cells.values) / cells.rows for cells in before]
    share = sum(value not in blocks for value in after.values) / after.rows
    if (
        len(before) <= 2 * sum(bool(c.values) for c in before)
        and share > _usual_range(usual)[1] + _SHARE
    ):
        yield f"has unfamiliar values in {percent(share, 0)} of them"


def _each(statistic: Callable[[Floats], Any], blocks: Sequence[Floats]) -> list[float]:
    """A statistic of each block that has enough numbers, if enough blocks do."""
    values = [statistic(numbers) for numbers in blocks if len(numbers) >= _FEWEST_NUMBERS]
    return values if len(values) >= _FEWEST_BLOCKS else []


def _usual_range(values: Sequence[float]) -> tuple[float, float]:
    ordered, skipped = sorted(values), int(_OUTLYING * len(values))
    return ordered[skipped], ordered[-1 - skipped]
