"""The application that parses the command line, with the commands `demo` and `run`."""

from contextlib import ExitStack
from typing import Annotated

from cyclopts import App, Parameter

from demur.cli import operate, serve, simulate, tokens
from demur.cli.options import AskFlags, File, Jobs, LearnerFlags, Na, ReadingFlags, Scheduler, given
from demur.commands.settings import STANDARD_STREAM, Settings
from demur.errors import InputError
from demur.learners.flags import share

app = App(
    name="demur",
    help="Classify a stream that cannot be trusted, and abstain to hold an error target.",
    default_parameter=Parameter(negative=(), show_default=False),
)

Output = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


@app.command(sort_key=1)
def demo(
    *,
    save: str | None = None,
    all_columns: bool = False,
    serves: Annotated[bool, Parameter(name="--serve")] = False,
    port: int | None = None,
    out: Output = None,
    report: str = "demur-demo.html",
    json: bool = False,
) -> None:
    """See demur triage generated card payments: rare fraud, late chargebacks, few reviewers.

    It runs 80 days of payments: 28 of history under an older system's rules, a shadow period until
    day 40, and then a closed loop in which the outcome of a decline stays unknown unless it is
    audited. On day 45 the thieves change their ways. From day 68 to 73 a bot mixes in small
    payments and disputes a fifth of them.

    Parameters
    ----------
    save
        Only write the payments to this file, to try other commands on.
    all_columns
        With --save, add each payment's time, card and merchant, when it was charged back, and the
        older system's action.
    serves
        Serve a trained model while payments trickle in, and review them in a browser.
    port
        With --serve, the port to listen on. Default: 8000, or any other if that is taken.
    out
        Write the decisions to this file.
    report
        Write the report to this file. Default: demur-demo.html.
    json
        Print the summary as JSON.
    """
    from demur.cli import terminal
    from demur.commands import demo as payments

    if serves and (save or out or json):
        raise InputError("--serve cannot go with --save, --out or --json")
    if serves:
        serve.demo(port)
        return
    if port is not None:
        raise InputError("--port needs --serve")
    if all_columns and not save:
        raise InputError("--all-columns needs --save")
    if save:
        payments.save(save, all_columns)
        terminal.suggest(f"Wrote {save}. Try:", payments.command(save, all_columns))
        return
    terminal.say(payments.STORY + "\n")
    with ExitStack() as stack:
        with terminal.working():  # The first run, on the history, is the one that compiles.
            settings = stack.enter_context(payments.settings(out, report))
        terminal.run(settings, json, shows_state=False)
    terminal.suggest(
        "\nNext:", "demur run YOUR_FILE --label COLUMN --out decisions.csv --report report.html"
    )


@app.command(sort_key=2)
def run(
    file: File,
    /,
    *,
    label: str | None = None,
    id: str | None = None,
    key: str | None = None,
    ignore: list[str] | None = None,
    na: Na = None,
    delay: str | None = None,
    label_time: str | None = None,
    action: str | None = None,
    out: Output = None,
    probabilities: bool = False,
    explain: bool = False,
    report: str | None = None,
    state: str | None = None,
    json: bool = False,
    inject: Annotated[str | None, Parameter(group="Attacks")] = None,
    inject_rate: Annotated[str | None, Parameter(group="Attacks")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    learning: LearnerFlags | None = None,
    reading: ReadingFlags | None = None,
    asking: AskFlags | None = None,
) -> None:
    """Decide each row of a table in order, before seeing its label, and say how it went.

    With --state, a run is all or nothing, and the state remembers its options and columns. An
    option that differs from the saved one is an error, as is a missing column. A new column is
    ignored until `demur set --add-column` adds it, since it could be the label under another name.

    Running a file twice gives the same decisions, and learns nothing twice. With --id, rows are
    known by their ids. Without, a file is known if it begins with the whole of one of the last
    1,000 runs, and any other that mostly repeats recent rows is refused.

    From standard input, each decision is committed and then printed as its row arrives. A line with
    only an id and a label teaches the model, and prints nothing. A bad line is reported and left
    out, and the command then ends with status 1.

    Parameters
    ----------
    file
        CSV, TSV, JSON Lines, Parquet, Arrow, xlsx, ARFF or libsvm. Give - for standard input.
    label
        The column of true labels. A row whose label is empty is decided but not learned from.
    id
        The column that names each row. It is copied to the output and never learned from. Ids are
        compared as text, and must be unique over a state's life, or within each key. A state
        cannot be given this option later.
    key
        Keep one model for each value of this column, up to 20,000. They share their options, learn
        nothing from each other, and each hold the targets apart. Keys are compared as text, so fr
        is not FR.
    ignore
        A column to leave out. It is neither learned nor stored. Repeatable.
    delay
        Learn each label only after this many more rows or, with --time, a duration such as 7d.
        Default: 0.
    label_time
        The column that says when each label became known. It needs --time. Where it is blank,
        --delay applies.
    action
        The column that says what was really done with each row: a label, or review. Where it is
        empty, the decision is the action.
    out
        Write one decision for each row: .csv, .tsv, .jsonl, .parquet, .xlsx, or - for stdout.
    probabilities
        Add a column p_LABEL to the output for each label.
    explain
        Add a column to the output that says what moved each decision.
    report
        Write a page about the run, with charts, to this .html file.
    state
        Resume the model saved in this file, or start one, and record the rows in it.
    json
        Print the summary as JSON.
    inject
        Mix an attack into the stream: junk, replay, copies, flood or adaptive. The summary reports
        clean and injected rows apart, and --out holds only yours. It cannot go with --state or
        --key.
    inject_rate
        The share of rows that are injected, after the first 500. Default: 0.5.
    """
    from demur.cli import terminal

    settings = Settings(
        file,
        label=label,
        id=id,
        key=key,
        ignore=tuple(ignore or ()),
        na=na,
        delay=delay,
        label_time=label_time,
        action=action,
        probabilities=probabilities,
        explain=explain,
        reading=given(reading),
        inject=inject,
        inject_rate=None if inject_rate is None else share("--inject-rate", inject_rate),
        out=STANDARD_STREAM if out is None and file == STANDARD_STREAM else out,
        state=state,
        report=report,
        jobs=jobs,
        scheduler=scheduler,
        asking=(asking or AskFlags()).asking(),
        **(learning or LearnerFlags()).settings(),
    )
    terminal.run(settings, json)


app.update(operate.app)
app.update(serve.app)
app.command(simulate.app)
app.command(tokens.app)
