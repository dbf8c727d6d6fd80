"""What `demur explain` says."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType, group
from rich.text import Text

from demur.cli.render.parts import Line, Summary, lines_of, remarked
from demur.monitoring.wording import percent, plain

_COLUMNS, _WIDTH = 8, 60


@group()
def explanation(summary: Summary) -> Iterator[RenderableType]:
    """A decision with its row, its reasons and similar rows."""
    guess = plain(summary["guess"])
    if summary["reason"] is None:
        outcome = f"answered {guess}" + (", and picked for an audit" if summary["audit"] else "")
    else:
        outcome = f"sent to review: {summary['reason']}"
        outcome += "" if summary["guess"] is None else f", with the guess {guess}"
    yield Text.assemble((plain(summary["id"]), "bold"), f"  {outcome}")

    lines: list[Line] = [("Row", _cells(summary["cells"]))]
    if likeliest := summary["likeliest"]:
        shares = (f"{plain(x['label'])} {percent(x['probability'], 1)}" for x in likeliest)
        lines.append(("Likeliest", ", ".join(shares)))
    if summary["label"] is not None:
        lines.append(("Label", plain(summary["label"])))
    yield lines_of(lines)
    if reasons := [plain(reason["text"]) for reason in summary["reasons"]]:
        yield lines_of(_under("Because", reasons))
    if similar := summary["similar"]:
        rows = [
            remarked(f"{plain(x['id'])} {plain(x['label'])}", _cells(x["cells"])) for x in similar
        ]
        yield lines_of(_under("Similar rows", rows))


def _under(title: str, items: list[Any]) -> list[Line]:
    return [(title if index == 0 else "", item) for index, item in enumerate(items)]


def _cells(cells: dict[str, Any] | None) -> str:
    if cells is None:
        return "its cells are past the retention limit"
    shown = [f"{name}={_short(cell)}" for name, cell in cells.items() if cell not in (None, "")]
    return plain(", ".join(shown[:_COLUMNS] + (["..."] if len(shown) > _COLUMNS else [])))


def _short(cell: Any) -> str:
    return text if len(text := str(cell)) <= _WIDTH else text[: _WIDTH - 3] + "..."
