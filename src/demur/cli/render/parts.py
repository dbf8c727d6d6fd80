"""The lines and tables that every summary is made of."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from demur.commands.wording import LISTED, listed, percent, plain, unchecked, verdict_lines

Summary = dict[str, Any]
Line = tuple[str, str | Text]

_VERDICTS = {
    "met": ("Target met", "bold green"),
    "missed": ("Target missed", "bold red"),
    "unknown": ("Target unknown", "bold yellow"),
    "never-appeared": ("Target unused", "bold yellow"),
}


def verdicts(targets: list[Summary], when: str = "") -> Iterator[Text]:
    for verdict, detail in verdict_lines(targets):
        title, style = _VERDICTS[verdict]
        yield Text.assemble((title + when, style), f": {detail}.")


def unchecked_lines(summary: Summary, why: str = "") -> Iterator[Line]:
    if (counts := summary["unchecked"])["answers"]:
        remark = f"answers {why or 'have no label'}{unchecked(counts)}"
        yield "Unverified", remarked(f"{counts['answers']:,}", remark)
    if unasked := summary["unasked"]:
        remark = f"labels, kept out of the estimate; {unasked['mistakes']:,} show a wrong answer"
        yield "Not asked for", remarked(f"{unasked['labels']:,}", remark)


def paragraphs(texts: Iterable[str]) -> Iterator[Text]:
    return (Text(f"\n{text}") for text in texts)


def roles(columns: list[Summary]) -> Iterator[Line]:
    for role in dict.fromkeys(column["role"] for column in columns):
        yield role.capitalize(), listed([c["name"] for c in columns if c["role"] == role])
    if missing := [f"{c['name']} {c['missing']:,}" for c in columns if c["missing"]]:
        yield "Missing cells", listed(missing)


def state_line(state: Summary) -> Line:
    expired = f", {state['expired']:,} expired" if state["expired"] else ""
    remark = f"{state['rows']:,} rows decided, {state['pending']:,} await labels{expired}"
    if "keys" in state:
        remark = f"{state['keys']:,} keys, {remark}"
    return "State", remarked(plain(state["path"]), remark)


def rate(measured: Summary | None, among: str) -> Text:
    if measured is None:
        return Text("unknown", "yellow")
    interval = f"95% interval {percent(measured['low'])} to {percent(measured['high'])}"
    remark = f"{measured['count']:,} of {measured['of']:,} {among}; {interval}"
    return remarked(percent(measured["rate"]), remark)


def lines_of(lines: Iterable[Line], gap: int = 1) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="cyan", min_width=16, no_wrap=True)
    grid.add_column(overflow="fold")
    for line in lines:
        grid.add_row(*line)
    return Padding(grid, (gap, 0, 0, 2), expand=False)


def table_of(headers: list[str], rows: Sequence[Iterable[str]], gap: int = 1) -> RenderableType:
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
    return Text.assemble((f"{figure:<6}", "bold"), "  ", (remark, "dim"))


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
