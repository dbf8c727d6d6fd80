"""The commands that operate a saved state."""

from typing import Annotated, Literal

from cyclopts import App, Parameter

from demur.cli.options import ChangeFlags, File, Na, ReadingFlags, given
from demur.learners.flags import pairs

app = App()


@app.command(sort_key=3)
def label(
    file: File,
    /,
    *,
    state: str,
    id: str | None = None,
    label: str | None = None,
    key: str | None = None,
    label_time: str | None = None,
    time_format: str | None = None,
    source: Literal["outcome", "reviewer", "model", "assumed"] | None = None,
    correct: bool = False,
    dry_run: bool = False,
    force: bool = False,
    na: Na = None,
    json: bool = False,
    reading: ReadingFlags | None = None,
) -> None:
    """Teach a saved model the true labels of rows that it has decided, in any order.

    Parameters
    ----------
    file
        A table of ids and labels. Give - for standard input.
    state
        The saved model.
    id
        The column of ids. Default: the one named before.
    label
        The column of labels. Default: the one named before.
    key
        The column of keys, for a state with one model a key. Needed only if ids repeat across keys.
    label_time
        The column that says when each label became known.
    time_format
        How this file writes those times, if that is in doubt: dmy, mdy, seconds, spreadsheet or a
        pattern such as %Y%m%d.
    source
        Where the labels come from, from the most trusted to the least. A label replaces a less
        trusted one by itself. Default: outcome.
    correct
        Replace the labels that rows already have, and unlearn those.
    dry_run
        Report what would happen, and change nothing.
    force
        Learn the labels even if they look swapped.
    json
        Print the summary as JSON.
    """
    from demur.cli import terminal
    from demur.cli.render.states import labelling
    from demur.commands.changes import label_state
    from demur.commands.label import LabelOptions

    columns, flags = (id, label, key, label_time), (correct, force, dry_run)
    with terminal.working():
        summary = label_state(
            state, LabelOptions(file, *columns, given(reading), na, *flags, time_format, source)
        )
    terminal.show(summary, labelling, json)


@app.command(sort_key=3.5)
def reconsider(state: str, /, *, out: str | None = None, json: bool = False) -> None:
    """Decide the rows that wait for review again, with what the model has learned since.

    Parameters
    ----------
    state
        The saved model.
    out
        Write the new answers to this file, and then the waiting rows in the order of review.
    json
        Print the counts as JSON.
    """
    from demur.cli import terminal
    from demur.commands.reconsider import reconsider

    with terminal.working():
        counts = reconsider(state, out)
    sentence = "Answered now: {answered:,}, with {audits:,} to audit. Still waiting: {waiting:,}."
    terminal.show(counts, sentence.format_map, json, stderr=out == "-")


@app.command(sort_key=4)
def inspect(state: str, /, *, key: str | None = None, json: bool = False) -> None:
    """Show a saved model's options, ledger, pending rows and most influential features.

    Parameters
    ----------
    state
        The saved model.
    key
        Show the model of this key, in a state with one model a key.
    json
        Print as JSON.
    """
    from demur.cli import terminal
    from demur.cli.render.states import inspection
    from demur.commands.inspect import describe

    terminal.show(describe(state, key), inspection, json)


@app.command(sort_key=4.5)
def explain(state: str, id: File, /, *, key: str | None = None, json: bool = False) -> None:
    """Say why a row got its decision: the likeliest labels, the reasons, and similar rows.

    Parameters
    ----------
    state
        The saved model.
    id
        The row's id.
    key
        Its key, if several keys have that id.
    json
        Print as JSON.
    """
    from demur.cli import terminal
    from demur.cli.render.explanations import explanation
    from demur.commands.inspect import explain

    terminal.show(explain(state, id, key), explanation, json)


@app.command(sort_key=5)
def check(state: str, /, *, json: bool = False) -> None:
    """Exit with status 3 if a target is being missed, labels have stopped or columns have changed.

    Parameters
    ----------
    state
        The saved model. It is only read, and another program may be writing to it.
    json
        Print the alerts as JSON.
    """
    from demur.cli import terminal
    from demur.cli.render.states import checking
    from demur.commands.check import ALERTED, check

    alerts = check(state)
    terminal.show({"state": {"path": state}, "alerts": alerts}, checking, json)
    if alerts:
        raise SystemExit(ALERTED)


@app.command(sort_key=5)
def report(
    state: str, /, *, out: str | None = None, since: str | None = None, json: bool = False
) -> None:
    """Write a page, with charts, about the rows that a saved model has decided.

    Parameters
    ----------
    state
        The saved model.
    out
        The .html file to write. Without it, only the summary is printed.
    since
        Start at this batch of `demur log`, or a duration such as 30d ago.
    json
        Print the summary as JSON.
    """
    from demur.cli import terminal
    from demur.cli.render.runs import run_summary
    from demur.report import report_on_file

    terminal.show(report_on_file(state, out, since), run_summary, json)


@app.command(sort_key=6)
def log(state: str, /, *, json: bool = False) -> None:
    """List the batches of rows, labels and settings that a saved model has been given.

    Parameters
    ----------
    state
        The saved model.
    json
        Print as JSON.
    """
    from demur.cli import terminal
    from demur.cli.render.edits import batches
    from demur.commands.inspect import log

    terminal.show(log(state), batches, json)


@app.command(sort_key=7)
def undo(state: str, batch: int | None = None, /, *, json: bool = False) -> None:
    """Take back a batch, as if it had never come.

    Parameters
    ----------
    state
        The saved model.
    batch
        Its number in `demur log`. Default: the latest batch of labels.
    json
        Print the summary as JSON.
    """
    from demur.cli import terminal
    from demur.cli.render.edits import undoing
    from demur.commands.edit import undo

    with terminal.working():
        summary = undo(state, batch)
    terminal.show(summary, undoing, json)


@app.command(name="set", sort_key=8)
def change(state: str, /, *, changes: ChangeFlags | None = None, json: bool = False) -> None:
    """Change a saved model's targets, feedback, columns, roles, labels or retention, from now on.

    Parameters
    ----------
    state
        The saved model.
    json
        Print the summary as JSON.
    """
    from demur.cli import terminal
    from demur.cli.render.edits import changing
    from demur.commands.edit import change

    with terminal.working():
        summary = change(state, (changes or ChangeFlags()).changes())
    terminal.show(summary, changing, json)


@app.command(sort_key=9)
def forget(
    state: str,
    /,
    *,
    where: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    ids: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    id: str | None = None,
    json: bool = False,
    reading: ReadingFlags | None = None,
) -> None:
    """Remove rows from a saved model's file and from what it has learned. This cannot be undone.

    Parameters
    ----------
    state
        The saved model.
    where
        COLUMN=VALUE picks the rows with that value. Repeated, it picks those that meet all.
    ids
        A table or a plain list of the rows' ids.
    id
        That table's column of ids. Default: the one named before.
    json
        Print the summary as JSON.
    """
    from demur.cli import terminal
    from demur.cli.render.edits import forgetting
    from demur.commands.edit import forget

    conditions = pairs("--where", "COLUMN=VALUE, as in customer=c42", where or [])
    with terminal.working():
        summary = forget(state, conditions, ids, id, given(reading))
    terminal.show(summary, forgetting, json)


@app.command(sort_key=11)
def copy(source: str, destination: str, /, *, replace: bool = False, json: bool = False) -> None:
    """Copy a saved model whole: to back it up, to restore it, or to move it to or from PostgreSQL.

    Parameters
    ----------
    source
        A file or a postgresql:// address. It is only read, and may be in use.
    destination
        A file or a postgresql:// address.
    replace
        Replace the state that is already at the destination.
    json
        Print the summary as JSON.
    """
    from demur.cli import terminal
    from demur.runtime.copying import copy_state

    rows = copy_state(source, destination, replace)
    summary = {"source": source, "destination": destination, "rows": rows}
    terminal.show(summary, lambda _: f"Copied {rows:,} rows, with the model and its labels.", json)


@app.command(sort_key=10)
def export(state: str, /, *, out: File, json: bool = False) -> None:
    """Write the rows that a saved model has decided, with their decisions and labels.

    Parameters
    ----------
    state
        The saved model.
    out
        The table to write: .csv, .tsv, .jsonl, .parquet, .xlsx, or - for stdout.
    json
        Print the summary as JSON.
    """
    from demur.cli import terminal
    from demur.cli.render.edits import exporting
    from demur.commands.inspect import export

    terminal.show(export(state, out), exporting, json, stderr=out == "-")
