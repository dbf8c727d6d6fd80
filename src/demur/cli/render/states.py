"""What `demur label`, `demur check` and `demur inspect` say about a saved state."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType, group
from rich.padding import Padding
from rich.text import Text

from demur.cli.render.parts import (
    Line,
    Summary,
    counted,
    lines_of,
    paragraphs,
    rate,
    remarked,
    roles,
    state_line,
    table_of,
    target_lines,
    unchecked_lines,
)
from demur.errors import number_of
from demur.monitoring.summaries import LabellingSummary
from demur.monitoring.wording import OUTCOMES, json_value, key_name, listed, plain, settings

_MEANINGS = {
    "ledgers": "  one for each target; the balance is the mistakes that it still allows",
    "unchecked": "  answers that have no label",
    "unasked": "  labels that the feedback mode did not ask for, and the wrong answers they show",
    "staleness": "  rows decided since the latest one that has a label",
}
"""What follows the title of a learner's fact, where the title does not tell."""


@group()
def labelling(summary: LabellingSummary) -> Iterator[RenderableType]:
    """What became of a file's labels, and the targets' status since."""
    counts = summary.outcomes
    yield Text.assemble(
        (plain(summary.source), "bold"), (f"  {number_of(sum(counts.values()), 'row')}", "dim")
    )
    lines: list[Line] = []
    for outcome, meaning in OUTCOMES.items():
        if counts[outcome] or outcome == "learned":
            ids = summary.examples.get(outcome, [])
            remark = meaning and f"{meaning}: {listed(ids, counts[outcome])}"
            lines.append(
                (outcome.capitalize().replace("-", " "), remarked(f"{counts[outcome]:,}", remark))
            )
    yield lines_of(lines)
    error = "Error", rate(summary.error, "answers just labelled")
    if not summary.error and (wrong := summary.wrong_answers):
        error = "Wrong answers", remarked(f"{wrong:,}", "among those just labelled")
    yield lines_of([error, *unchecked_lines(summary), state_line(summary.state)])
    dry_run = ["A dry run: nothing was changed."] if summary.dry_run else []
    yield from paragraphs(summary.notes + summary.advice + dry_run)
    if summary.targets:
        yield ""
        yield from target_lines(summary.targets, " so far")


@group()
def checking(summary: Summary) -> Iterator[RenderableType]:
    """A line for each alert."""
    for alert in summary["alerts"]:
        title = alert["kind"].replace("-", " ").capitalize()
        yield Text.assemble((title, "bold red"), f": {alert['message']}")
    if not summary["alerts"]:
        yield Text.assemble((plain(summary["state"]["path"]), "bold"), "  no alerts")


@group()
def inspection(summary: Summary) -> Iterator[RenderableType]:
    """A state's counts, options, columns and keys, and its learner's own facts."""
    state = summary["state"]
    about = f"  {summary['learner']} learner"
    if "keys" in summary:
        about += f" for each of {number_of(state.keys, 'key')}; --key KEY shows one"
    elif summary["key"] is not None:
        about += f" of key {key_name(summary['key'])}"
    yield Text.assemble((plain(state.path), "bold"), (about, "dim"))
    cap = "no limit"
    if summary["max_pending"] is not None:
        cap = f"at most {summary['max_pending']:,}{' a key' if 'keys' in summary else ''}"
    keep = summary["keep"]
    keep = keep if isinstance(keep, str) else number_of(keep, "row")
    kept = f"{summary['remembered']:,} remembered, {summary['retained']:,} with cells; keeps {keep}"
    pending = f"{cap}; {state.expired:,} expired"
    yield lines_of(
        [
            ("Decided", remarked(number_of(state.rows, "row"), kept)),
            ("Pending", remarked(number_of(state.pending, "row"), pending)),
            ("Labels", listed(summary["labels"]) or "none yet"),
            ("Later labels", counted(summary["outcomes"]) or "none"),
            ("Options", ", ".join(settings(summary["run"] | summary["options"])) or "none"),
        ]
    )
    if summary["columns"]:
        yield lines_of(roles(summary["columns"]))
    if keys := sorted(summary.get("keys", ()), key=lambda key: -key["rows"]):
        counts = ("rows", "pending", "expired")
        rows = [[key_name(key["key"]), *(f"{key[count]:,}" for count in counts)] for key in keys]
        yield table_of(["Key", *map(_title, counts)], rows)
    for name, fact in summary["facts"].items():
        yield Text.assemble((f"\n{_title(name)}", "bold"), (_MEANINGS.get(name, ""), "dim"))
        yield _fact(fact)


def _fact(fact: Any) -> RenderableType:
    """A JSON value that a learner gives about itself, as a table or as lines."""
    if isinstance(fact, list) and fact and all(isinstance(item, dict) for item in fact):
        rows = [[json_value(item.get(key)) for key in fact[0]] for item in fact]
        return table_of([_title(key) for key in fact[0]], rows, gap=0)
    if isinstance(fact, dict):
        return lines_of([(plain(key), json_value(value)) for key, value in fact.items()], gap=0)
    return Padding(json_value(fact), (0, 0, 0, 2), expand=False)


def _title(key: str) -> str:
    return key.replace("_", " ").capitalize()
