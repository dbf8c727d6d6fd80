"""Summaries laid out for a terminal."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rich.console import RenderableType, group
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from demur.runs.wording import LISTED, listed, percent, plain, target_detail

Summary = dict[str, Any]
Line = tuple[str, str | Text]

_VERDICTS = {
    "met": ("Target met", "bold green"),
    "missed": ("Target missed", "bold red"),
    "unknown": ("Target unknown", "bold yellow"),
    "never-appeared": ("Target unused", "bold yellow"),
}
_OUTCOMES = {
    "learned": "",
    "repeated": "already had this label",
    "conflicting": "already had another label, which stands",
    "unknown": "no remembered row has the id",
    "expired": "had stopped waiting",
    "not-asked": "not taken under this feedback mode",
    "empty": "had no label, and still wait",
}


@group()
def run(summary: Summary) -> Iterator[RenderableType]:
    source = "standard input" if summary["source"] == "-" else Path(summary["source"]).name
    pace = f"{summary['rows']:,} rows, {summary['learner']} learner, {summary['seconds']:.1f} s"
    yield Text.assemble((plain(source), "bold"), "  ", (pace, "dim"))
    yield _lines(_roles(summary["columns"]))
    yield _lines(_figures(summary))
    if labels := [label for label in summary["labels"] if label["rows"] or label["answers"]]:
        yield _by_label(labels)
    if summary["attack"]:
        yield _by_origin(summary)
    if kept := list(_kept(summary)):
        yield _lines(kept)
    if closing := [*map(Text, summary["notes"]), *map(_verdict, summary["targets"])]:
        yield ""
        yield from closing


@group()
def labelling(summary: Summary) -> Iterator[RenderableType]:
    counts = summary["outcomes"]
    yield Text.assemble(
        (plain(summary["source"]), "bold"), (f"  {sum(counts.values()):,} rows", "dim")
    )
    lines: list[Line] = []
    for outcome, meaning in _OUTCOMES.items():
        if counts[outcome] or outcome == "learned":
            ids = summary["examples"].get(outcome, [])
            remark = meaning and f"{meaning}: {listed(ids, counts[outcome])}"
            lines.append(
                (outcome.capitalize().replace("-", " "), _remarked(f"{counts[outcome]:,}", remark))
            )
    yield _lines(lines)
    yield _lines(
        [("Error", _rate(summary["error"], "answers just labelled")), _state(summary["state"])]
    )


@group()
def inspection(summary: Summary) -> Iterator[RenderableType]:
    state = summary["state"]
    yield Text.assemble((plain(state["path"]), "bold"), (f"  {summary['learner']} learner", "dim"))
    options = {
        key: value
        for key, value in (summary["run"] | summary["options"]).items()
        if value not in (None, [], {})
    }
    yield _lines(
        [
            (
                "Decided",
                _remarked(f"{state['rows']:,} rows", f"{summary['remembered']:,} remembered"),
            ),
            (
                "Pending",
                _remarked(
                    f"{state['pending']:,} rows",
                    f"at most {summary['max_pending']:,}; {state['expired']:,} expired",
                ),
            ),
            ("Labels", listed(summary["labels"]) or "none yet"),
            ("Taught later", _counted(summary["outcomes"]) or "none"),
            ("Options", _value(options) or "none"),
        ]
    )
    if summary["columns"]:
        yield _lines(_roles(summary["columns"]))
    for name, fact in summary["facts"].items():
        yield Text(f"\n{_title(name)}", "bold")
        yield _fact(fact)


def _roles(columns: list[Summary]) -> Iterator[Line]:
    for role in dict.fromkeys(column["role"] for column in columns):
        yield role.capitalize(), listed([c["name"] for c in columns if c["role"] == role])
    if missing := [f"{c['name']} {c['missing']:,}" for c in columns if c["missing"]]:
        yield "Missing cells", listed(missing)


def _figures(summary: Summary) -> Iterator[Line]:
    rows, answered = summary["rows"], summary["answered"]
    yield "Answered", _remarked(percent(summary["answered_share"], 1), f"{answered:,} rows")
    if reasons := summary["abstentions"]:
        yield "Abstained", _remarked(percent(1 - answered / rows, 1), _counted(reasons))
    if summary["options"].get("feedback") == "reviewed":
        yield "Error, estimated", _rate(summary["audited_error"], "audited answers")
        yield "Error, true", _rate(summary["error"], "answers")
    else:
        yield "Error", _rate(summary["error"], "answers")
    if summary["worst_window"] is not None:
        worst = percent(summary["worst_window"], 1)
        yield "Worst window", _remarked(worst, "wrong in 1,000 answers in a row")
    if guesses := summary["guess_error"]:
        yield "Error of guess", _remarked(percent(guesses["rate"]), "had it never abstained")
    if summary["unverified"]:
        yield "Unverified", _remarked(f"{summary['unverified']:,}", "answers have no label")


def _by_label(labels: list[Summary]) -> RenderableType:
    commonest = sorted(labels, key=lambda label: -label["rows"])[:LISTED]
    rows = [
        (
            plain(label["label"]),
            f"{label['rows']:,}",
            percent(label["rows_answered"] / label["rows"] if label["rows"] else None, 1),
            percent(label["missed"] and label["missed"]["rate"]),
            f"{label['answers']:,}",
            percent(label["error"] and label["error"]["rate"]),
        )
        for label in commonest
    ]
    if len(labels) > LISTED:
        rows.append((f"{len(labels) - LISTED} more in --json", "", "", "", "", ""))
    return _table(["Label", "Rows", "Answered", "Mistaken", "Given as answer", "Wrongly"], rows)


def _by_origin(summary: Summary) -> RenderableType:
    rows = []
    for origin in ("clean", "injected"):
        part = summary[origin]
        error = part["error"] or part["audited_error"]
        shares = percent(part["answered_share"], 1), percent(error and error["rate"])
        rows.append((origin, f"{part['rows']:,}", *shares))
    return _table([f"Attack: {summary['attack']}", "Rows", "Answered", "Error"], rows)


def _kept(summary: Summary) -> Iterator[Line]:
    if summary["stopped"]:
        yield "Stopped", f"by {summary['stopped']}; the rows above are kept"
    if summary["out"] not in (None, "-"):
        yield "Decisions", plain(summary["out"])
    if report := summary.get("report"):
        for kind in ("drift", "attack"):
            spans = [
                f"{p['first']:,}-{p['last']:,}" for p in report["periods"] if p["kind"] == kind
            ]
            if spans:
                yield f"Possible {kind}", f"rows {listed(spans)}"
        yield "Report", plain(report["path"])
    if state := summary.get("state"):
        if state["decided_before"]:
            count, outcomes = f"{state['decided_before']:,} rows", _counted(state["outcomes"])
            remark = "keep their decisions" + (outcomes and f"; their labels: {outcomes}")
            yield "Seen before", _remarked(count, remark)
        yield _state(state)


def _state(state: Summary) -> Line:
    expired = f", {state['expired']:,} expired" if state["expired"] else ""
    remark = f"{state['rows']:,} rows decided, {state['pending']:,} await labels{expired}"
    return "State", _remarked(plain(state["path"]), remark)


def _verdict(target: Summary) -> Text:
    return Text.assemble(_VERDICTS[target["verdict"]], f": {target_detail(target)}.")


def _fact(fact: Any) -> RenderableType:
    """Whatever JSON value a learner tells about itself."""
    if isinstance(fact, list) and fact and all(isinstance(item, dict) for item in fact):
        rows = ([_value(item.get(key)) for key in fact[0]] for item in fact)
        return _table([_title(key) for key in fact[0]], rows, gap=0)
    if isinstance(fact, dict):
        return _lines([(plain(key), _value(value)) for key, value in fact.items()], gap=0)
    return Padding(_value(fact), (0, 0, 0, 2), expand=False)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{plain(key)}={_value(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else "-" if value is None else plain(value)


def _rate(measured: Summary | None, among: str) -> Text:
    if measured is None:
        return Text("unknown", "yellow")
    interval = f"95% interval {percent(measured['low'])} to {percent(measured['high'])}"
    remark = f"{measured['count']:,} of {measured['of']:,} {among}; {interval}"
    return _remarked(percent(measured["rate"]), remark)


def _lines(lines: Iterable[Line], gap: int = 1) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="cyan", min_width=16, no_wrap=True)
    grid.add_column(overflow="fold")
    for line in lines:
        grid.add_row(*line)
    return Padding(grid, (gap, 0, 0, 2), expand=False)


def _table(headers: list[str], rows: Iterable[Iterable[str]], gap: int = 1) -> RenderableType:
    table = Table(box=None, header_style="cyan", pad_edge=False)
    table.add_column(headers[0], min_width=16)
    for header in headers[1:]:
        table.add_column(header, justify="right", min_width=6)
    for row in rows:
        table.add_row(*row)
    return Padding(table, (gap, 0, 0, 2), expand=False)


def _remarked(figure: str, remark: str) -> Text:
    return Text.assemble((f"{figure:<6}", "bold"), "  ", (remark, "dim"))


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _title(key: str) -> str:
    return key.replace("_", " ").capitalize()
