"""The summary of `demur run`."""

from collections.abc import Iterator

from rich.console import RenderableType, group
from rich.text import Text

from demur.cli.render.parts import (
    Line,
    Summary,
    counted,
    lines_of,
    rate,
    remarked,
    roles,
    state_line,
    table_of,
)
from demur.commands.wording import (
    key_name,
    listed,
    percent,
    plain,
    source_name,
    target_detail,
    worst_first,
)

_VERDICTS = {
    "met": ("Target met", "bold green"),
    "missed": ("Target missed", "bold red"),
    "unknown": ("Target unknown", "bold yellow"),
    "never-appeared": ("Target unused", "bold yellow"),
}


@group()
def run_summary(summary: Summary) -> Iterator[RenderableType]:
    source = source_name(summary["source"])
    pace = f"{summary['rows']:,} rows, {summary['learner']} learner"
    pace += "" if summary["seconds"] is None else f", {summary['seconds']:.1f} s"
    yield Text.assemble((plain(source), "bold"), "  ", (pace, "dim"))
    yield lines_of(roles(summary["columns"]))
    yield lines_of(_figures(summary))
    if labels := [label for label in summary["labels"] if label["rows"] or label["answers"]]:
        yield _by_label(labels)
    if "keys" in summary:
        yield _by_key(summary["keys"])
    if summary["attack"]:
        yield _by_origin(summary)
    if kept := list(_kept(summary)):
        yield lines_of(kept)
    if closing := [*map(Text, summary["notes"]), *map(_verdict, summary["targets"])]:
        yield ""
        yield from closing


def _figures(summary: Summary) -> Iterator[Line]:
    rows, answered = summary["rows"], summary["answered"]
    yield "Answered", remarked(percent(summary["answered_share"], 1), f"{answered:,} rows")
    if reasons := summary["abstentions"]:
        yield "Abstained", remarked(percent(1 - answered / rows, 1), counted(reasons))
    if summary["options"].get("feedback") == "reviewed":
        yield "Error, estimated", rate(summary["audited_error"], "audited answers")
        if summary["error"]:
            yield "Error, true", rate(summary["error"], "answers")
    else:
        yield "Error", rate(summary["error"], "answers")
    if summary["worst_window"] is not None:
        worst = percent(summary["worst_window"], 1)
        yield "Worst window", remarked(worst, "wrong in 1,000 answers in a row")
    if guesses := summary["guess_error"]:
        yield "Error of guess", remarked(percent(guesses["rate"]), "had it never abstained")
    if summary["unverified"]:
        yield "Unverified", remarked(f"{summary['unverified']:,}", "answers have no label")


def _by_label(labels: list[Summary]) -> RenderableType:
    commonest = sorted(labels, key=lambda label: -label["rows"])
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
    if not commonest[0]["rows"]:  # No row had a label.
        return table_of(["Label", "Given as answer"], [(row[0], row[4]) for row in rows])
    return table_of(["Label", "Rows", "Answered", "Mistaken", "Given as answer", "Wrongly"], rows)


def _by_key(keys: list[Summary]) -> RenderableType:
    rows = [
        (
            key_name(key["key"]),
            f"{key['rows']:,}",
            percent(key["answered"] / key["rows"], 1),
            percent(key["error"] and key["error"]["rate"]),
        )
        for key in worst_first(keys)
    ]
    return table_of(["Key, worst first", "Rows", "Answered", "Error"], rows)


def _by_origin(summary: Summary) -> RenderableType:
    rows = []
    for origin in ("clean", "injected"):
        part = summary[origin]
        error = part["error"] or part["audited_error"]
        shares = percent(part["answered_share"], 1), percent(error and error["rate"])
        rows.append((origin, f"{part['rows']:,}", *shares))
    return table_of([f"Attack: {summary['attack']}", "Rows", "Answered", "Error"], rows)


def _kept(summary: Summary) -> Iterator[Line]:
    if summary["stopped"]:
        yield "Stopped", f"by {summary['stopped']}; the rows above are kept"
    if summary["bad_lines"]:
        yield "Bad lines", remarked(f"{summary['bad_lines']:,}", "were reported and left out")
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
            count, outcomes = f"{state['decided_before']:,} rows", counted(state["outcomes"])
            remark = "keep their decisions" + (outcomes and f"; their labels: {outcomes}")
            yield "Seen before", remarked(count, remark)
        yield state_line(state)


def _verdict(target: Summary) -> Text:
    return Text.assemble(_VERDICTS[target["verdict"]], f": {target_detail(target)}.")
