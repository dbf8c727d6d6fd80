"""The lines and tables that every summary is made of."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import UNSET
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from demur.errors import number_of
from demur.monitoring.summaries import (
    ColumnSummary,
    LabellingSummary,
    Metrics,
    Rate,
    StateCounts,
    TargetStatus,
)
from demur.monitoring.wording import (
    LISTED,
    blocked,
    listed,
    percent,
    plain,
    status_lines,
    unchecked,
)

Summary = dict[str, Any]
"""The JSON object of a command that has no type of its own."""
Line = tuple[str, str | Text]

_STATUSES = {
    "met": ("Target met", "bold green"),
    "missed": ("Target missed", "bold red"),
    "unknown": ("Target unknown", "bold yellow"),
    "never-appeared": ("Target unused", "bold yellow"),
}


def target_lines(targets: list[TargetStatus], when: str = "") -> Iterator[Text]:
    """A line on the status of each target, or of many that fared alike."""
    for status, detail in status_lines(targets):
        title, style = _STATUSES[status]
        yield Text.assemble((title + when, style), f": {detail}.")


def unchecked_lines(summary: Metrics | LabellingSummary, why: str = "") -> Iterator[Line]:
    """Lines on the answers without a label, and on the labels that were not asked for."""
    counts, hidden = summary.unchecked, summary.blocked if isinstance(summary, Metrics) else None
    if hidden:
        yield "Blocked", remarked(f"{hidden.rows:,}", f"rows show no outcome; {blocked(hidden)}")
    if awaited := counts.answers - (hidden.answers if hidden else 0):
        remark = f"answers {why or 'have no label'}{unchecked(counts)}"
        yield "Unchecked", remarked(f"{awaited:,}", remark)
    if unasked := summary.unasked:
        remark = f"labels, kept out of the estimate; {unasked.mistakes:,} show a wrong answer"
        yield "Not asked for", remarked(f"{unasked.labels:,}", remark)


def paragraphs(texts: Iterable[str]) -> Iterator[Text]:
    """Each text after a blank line."""
    return (Text(f"\n{text}") for text in texts)


def roles(columns: list[ColumnSummary]) -> Iterator[Line]:
    """The columns by role, and their missing cells."""
    for role in dict.fromkeys(column.role for column in columns):
        yield role.capitalize(), listed([c.name for c in columns if c.role == role])
    if missing := [f"{c.name} {c.missing:,}" for c in columns if c.missing]:
        yield "Missing cells", listed(missing)


def state_line(state: StateCounts) -> Line:
    """A saved state's path and counts."""
    expired = f", {state.expired:,} expired" if state.expired else ""
    pending = number_of(state.pending, "awaits a label", "await labels")
    remark = f"{number_of(state.rows, 'row')} decided, {pending}{expired}"
    if state.held_labels is not UNSET:
        remark += ", " + number_of(
            state.held_labels, "label awaits its row", "labels await their rows"
        )
    if state.keys is not UNSET:
        remark = f"{number_of(state.keys, 'key')}, {remark}"
    return "State", remarked(plain(state.path), remark)


def rate(measured: Rate | None, among: str) -> Text:
    """A rate with its counts and its interval."""
    if measured is None:
        return Text("unknown", "yellow")
    interval = f"95% interval {percent(measured.low)} to {percent(measured.high)}"
    remark = f"{measured.count:,} of {measured.of:,} {among}; {interval}"
    return remarked(percent(measured.rate), remark)


def lines_of(lines: Iterable[Line], gap: int = 1) -> RenderableType:
    """Titled lines, aligned, after `gap` blank lines."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="cyan", min_width=16, no_wrap=True)
    grid.add_column(overflow="fold")
    for line in lines:
        grid.add_row(*line)
    return Padding(grid, (gap, 0, 0, 2), expand=False)


def table_of(headers: list[str], rows: Sequence[Iterable[str]], gap: int = 1) -> RenderableType:
    """A table of the first few rows, after `gap` blank lines."""
    table = Table(box=None, header_style="cyan", pad_edge=False)
    table.add_column(headers[0], min_width=16)
    for header in headers[1:]:
        table.add_column(header, justify="right", min_width=6)
    for row in rows[:LISTED]:
        table.add_row(*row)
    if len(rows) > LISTED:
        table.add_row(f"{len(rows) - LISTED:,} more in --json")
    return Padding(table, (gap, 0, 0, 2), expand=False)


def remarked(figure: str, remark: str) -> Text:
    """A figure in bold, and a dim remark."""
    return Text.assemble((f"{figure:<6}", "bold"), "  ", (remark, "dim"))


def counted(counts: dict[str, int]) -> str:
    """Counts by name, as one phrase."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
