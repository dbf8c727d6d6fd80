"""The commands."""

from typing import Annotated

from cyclopts import App, Parameter

from demur.cli import simulate
from demur.cli.options import Jobs, Learning, Na, Reading, Scheduler, given, share
from demur.commands.settings import STANDARD_STREAM, Settings

app = App(
    name="demur",
    help="Classify a stream that cannot be trusted, and abstain to hold an error target.",
    default_parameter=Parameter(negative=(), show_default=False),
)

File = Annotated[str, Parameter(allow_leading_hyphen=True)]
Output = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


@app.command(sort_key=1)
def demo(
    *,
    save: str | None = None,
    out: Output = None,
    report: str = "demur-demo.html",
    json: bool = False,
) -> None:
    """See demur triage generated payments that drift, have noisy labels and come under attack.

    Parameters
    ----------
    save
        Only write the payments to this file, to try other commands on.
    out
        Write the decisions to this file.
    report
        Write the report to this file. Default: demur-demo.html.
    json
        Print the summary as JSON.
    """
    from demur.cli import terminal
    from demur.commands import demo as payments

    if save:
        payments.save(save)
        terminal.say(f"Wrote {save}. Try: demur run {save} --label label --id id")
        return
    terminal.say(payments.STORY + "\n")
    with payments.settings(out, report) as settings:
        terminal.run(settings, json)
    terminal.say(
        "\nNext: demur run YOUR_FILE --label COLUMN --out decisions.csv --report report.html"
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
    delay: int | None = None,
    out: Output = None,
    report: str | None = None,
    state: str | None = None,
    json: bool = False,
    seed: int | None = None,
    inject: Annotated[str | None, Parameter(group="Attacks")] = None,
    inject_rate: Annotated[str | None, Parameter(group="Attacks")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    learning: Learning | None = None,
    reading: Reading | None = None,
) -> None:
    """Decide each row of a table in order, before seeing its label, and say how it went.

    Parameters
    ----------
    file
        CSV, TSV, JSON Lines, Parquet, Arrow, xlsx, ARFF or libsvm. Give - for standard input.
    label
        The column of true labels. A row whose label is empty is decided but not learned from.
    id
        The column that names each row. It is copied to the output and never learned from.
    key
        Keep one model for each value of this column.
    ignore
        A column to leave out. Repeatable.
    delay
        Learn each label only after this many more rows. Default: 0.
    out
        Write one decision for each row: .csv, .tsv, .jsonl, .parquet, .xlsx, or - for stdout.
    report
        Write a page about the run, with charts, to this .html file.
    state
        Resume the model saved in this file, or start one, and save it at the end.
    json
        Print the summary as JSON.
    seed
        Fixes every random choice. Default: 0.
    inject
        Mix an attack into the stream: junk, replay, copies, flood or adaptive.
    inject_rate
        The share of rows that are injected. Default: 0.5.
    """
    from demur.cli import terminal

    learning = learning or Learning()
    settings = Settings(
        file,
        label=label,
        id=id,
        key=key,
        ignore=tuple(ignore or ()),
        na=na,
        delay=delay,
        reading=given(reading),
        learner=learning.learner,
        options=learning.options(),
        seed=seed,
        inject=inject,
        inject_rate=None if inject_rate is None else share("--inject-rate", inject_rate),
        out=STANDARD_STREAM if out is None and file == STANDARD_STREAM else out,
        state=state,
        report=report,
        jobs=jobs,
        scheduler=scheduler,
    )
    terminal.run(settings, json)


@app.command(sort_key=3)
def label(
    file: File,
    /,
    *,
    state: str,
    id: str | None = None,
    label: str | None = None,
    key: str | None = None,
    na: Na = None,
    json: bool = False,
    reading: Reading | None = None,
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
    json
        Print the summary as JSON.
    """
    from demur.cli import terminal
    from demur.cli.render.states import labelling
    from demur.commands.label import teach

    with terminal.working():
        summary = teach(file, state, {"id": id, "label": label, "key": key}, given(reading), na)
    terminal.show(summary, labelling, json)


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

    with terminal.working():
        description = describe(state, key)
    terminal.show(description, inspection, json)


app.command(simulate.app)
