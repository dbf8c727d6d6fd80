"""What `demur log`, `undo`, `set`, `forget` and `export` say."""

from collections.abc import Iterator

from rich.console import RenderableType, group
from rich.table import Table
from rich.text import Text

from demur.cli.render.parts import Line, Summary, lines_of, remarked, state_line
from demur.errors import number_of
from demur.monitoring.wording import listed, plain, setting

_UNITS = {"run": "row", "label": "label", "correct": "label", "forget": "row", "migrate": "row"}


def batches(summary: Summary) -> RenderableType:
    """The table of `demur log`."""
    if not summary["batches"]:
        return Text(f"{plain(summary['state']['path'])} has been given nothing yet.")
    table = Table(box=None, header_style="cyan", pad_edge=False)
    table.add_column("Batch", justify="right")
    for header in ("When (UTC)", "Kind", "What"):
        table.add_column(header)
    for batch in summary["batches"]:
        when = batch["at"][:19].replace("T", " ")
        what = _contents(batch) + (" (undone)" if batch["undone"] else "")
        table.add_row(
            str(batch["batch"]), when, batch["kind"], what, style="dim" if batch["undone"] else ""
        )
    return table


def undoing(summary: Summary) -> RenderableType:
    """The batch that was undone."""
    batch = summary["undone"]
    undone = remarked(f"batch {batch['batch']}", _contents(batch))
    return lines_of([("Undone", undone), state_line(summary["state"])], gap=0)


@group()
def changing(summary: Summary) -> Iterator[RenderableType]:
    """The settings that were changed, with their old values."""
    lines: list[Line] = []
    for name, change in summary["changes"].items():
        if name in ("added", "dropped"):
            lines.append((name.capitalize(), listed(change)))
        elif name in ("renamed", "merged"):
            lines.append((name.capitalize(), listed([f"{old} to {new}" for old, new in change])))
        else:
            lines.append(
                (name, remarked(setting(name, change[1]), f"was {setting(name, change[0])}"))
            )
    unchanged = [("Unchanged", "the state already had these settings")]
    yield lines_of([*(lines or unchanged), state_line(summary["state"])], gap=0)
    if summary["changes"].keys() & {"max_error", "max_miss"}:
        yield Text("\nEach new target counts the answers from now on.")


@group()
def forgetting(summary: Summary) -> Iterator[RenderableType]:
    """The rows that were forgotten."""
    remark = "removed from the file and from what was learned" if summary["rows"] else "matched"
    if summary["rows"] and summary["notes"]:
        remark = "removed"
    forgotten = remarked(number_of(summary["rows"], "row"), remark)
    yield lines_of([("Forgotten", forgotten), state_line(summary["state"])], gap=0)
    for note in summary["notes"]:
        yield Text(f"\n{note}")


def exporting(summary: Summary) -> RenderableType:
    """The rows that were exported."""
    bare = summary["without_cells"]
    remark = number_of(summary["rows"], "row") + (
        f", {bare:,} of them without their cells" if bare else ""
    )
    return lines_of([("Exported", remarked(plain(summary["out"]), remark))], gap=0)


def _contents(batch: Summary) -> str:
    if "changes" in batch:
        return ", ".join(f"{name}={setting(name, new)}" for name, new in batch["changes"].items())
    if batch["kind"] not in _UNITS:
        return plain(batch["source"])
    count = number_of(batch["count"], _UNITS[batch["kind"]])
    return count + (f" from {plain(batch['source'])}" if batch["source"] else "")
