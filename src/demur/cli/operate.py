"""The commands that operate a saved state."""

from typing import Annotated, Literal

from cyclopts import App, Parameter

from demur.cli.options import ChangeFlags, File, Na, ReadingFlags, given
from demur.errors import number_of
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

    Each label is scored against the decision that its row got. The summary counts what became of
    the labels, and names any label that is new to the model, since it may be mistyped.

    A file is refused as probably swapped if it contradicts 80% of at least 20 answers that the
    model was sure of. Reports of one label scattered among many rows, such as chargebacks, pass.

    Parameters
    ----------
    file
        A table of ids and labels. Give - for standard input.
    state
        The saved model.
    id
        The column of ids. Default: the one named before, or else id.
    label
        The column of labels. Default: the one named before, or else label.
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

    options = LabelOptions(
        file,
        id=id,
        label=label,
        key=key,
        label_time=label_time,
        reading=given(reading),
        na=na,
        correct=correct,
        force=force,
        dry_run=dry_run,
        time_format=time_format,
        label_source=source,
    )
    with terminal.working():
        summary = label_state(state, options)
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

    The features are the heaviest weights of the additive model that never forgets. Words and
    categories are named from the retained rows, leaving out any with an @ or four digits.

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

    It takes no longer on a long record than on a short one. These are the alerts:

    - `target-missed`: the whole 95% interval is above a limit, since the target was set or in the
      latest seven days that have labels. Or it is above 1.5 times the limit in the latest 1,000 or
      10,000 rows that have labels.
    - `labels-stopped`: at least 50 rows have asked for a label since the last one came, and the
      pause is 2.5 times the longest recent one. Until a label has come late, the pause allowed is
      1.5 times --after, --delay or a week.
    - `answers-unchecked`: abstentions get labels, but the last 1,000 answers or 50 audits have
      none. Or no recent audit of a blocking answer has one.
    - `suspect-rows`: the guard suspects a quarter of the latest 500 rows. The alert names three.
    - `columns-blank`: a column is blank far more often in the latest rows than before.
    - `columns-changed`: a column's numbers are in another unit or have moved, it is stuck at one
      value, or its values are unfamiliar.

    The tests of columns need 200 earlier rows, and no labels. They find broken columns and not mild
    drift, since the latest rows must lie well outside the column's usual swing. A lasting change
    becomes the usual once it fills a twentieth of the retained rows.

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

    It judges each target only on the rows since that target, or the feedback mode, was set. The
    page has no script and fetches nothing. It holds counts, dates, total values and the names of
    the file, columns, labels and keys, but no id and no row.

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

    The model learns its record again, which takes about as long as deciding the rows since.
    Decisions that were already made stand. A batch from before the oldest snapshot cannot be
    undone.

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

    A new target counts only the answers from then on. The learner, the id, key, time and weight
    columns, --delay and --assume are fixed for a state's life.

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

    The summary says what could not be removed: rows past the retention limit cannot be searched,
    and rows from before the oldest snapshot cannot be unlearned. In a state without ids, an 8-byte
    digest of each row stays, by which a file that is run again is known.

    Parameters
    ----------
    state
        The saved model.
    where
        COLUMN=VALUE picks the rows with that value. Repeated, it picks those that meet all.
        Values are compared as text, without regard to case.
    ids
        A table or a plain list of the rows' ids. If several keys use one of them, give the key with
        --where.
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

    It reads one moment of the source and verifies every checksum. It never replaces a state that is
    in use.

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
    copied = f"Copied {number_of(rows, 'row')}, with the model and its labels."
    terminal.show(summary, lambda _: copied, json)


@app.command(sort_key=10)
def export(state: str, /, *, out: File, json: bool = False) -> None:
    """Write the rows that a saved model has decided, with their decisions and labels.

    In a table of over 200 columns, those that under 1% of the rows have go in the JSON column
    other_cells.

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
