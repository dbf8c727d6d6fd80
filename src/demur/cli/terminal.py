"""What goes to which stream: progress and remarks to stderr, results to stdout."""

import json
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType

from demur.cli.render.parts import Summary
from demur.cli.render.runs import run_summary
from demur.commands.settings import STANDARD_STREAM, Settings


def say(remark: str) -> None:
    _console(stderr=True).print(remark, style="dim")


def show(
    summary: Summary,
    layout: Callable[[Summary], RenderableType],
    as_json: bool,
    stderr: bool = False,
) -> None:
    if as_json:
        print(json.dumps(summary, indent=2, default=str), file=sys.stderr if stderr else sys.stdout)
    else:
        console = _console(stderr)
        with console.capture() as captured:
            console.print(layout(summary))
        print(
            *map(str.rstrip, captured.get().splitlines()), sep="\n", file=console.file, flush=True
        )


def run(settings: Settings, as_json: bool) -> None:
    decisions_on_stdout = settings.out == STANDARD_STREAM
    with working(bar=not (decisions_on_stdout and sys.stdout.isatty())) as progress:
        if settings.report:
            from demur.report import run_with_report

            summary = run_with_report(settings, progress)
        else:
            from demur.commands.run import run

            summary = run(settings, progress)
    if summary["stopped"] == "closed-pipe":
        raise BrokenPipeError
    show(summary, run_summary, as_json, stderr=decisions_on_stdout)
    if summary["stopped"]:
        sys.exit(128 + signal.Signals[summary["stopped"]])


@contextmanager
def working(bar: bool = False) -> Iterator[Callable[[int, float | None], None]]:
    """Announce any compiling. With `bar`, a terminal also shows the progress reported."""
    from demur.core.jit import on_first_compile

    with on_first_compile(lambda: say("Compiling. This happens once; later runs start at once.")):
        if not (bar and sys.stderr.isatty()):
            yield lambda rows, share: None
            return
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

        columns = BarColumn(), TaskProgressColumn(), "{task.description}", TimeElapsedColumn()
        console = Console(stderr=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bars:
            task = bars.add_task("", total=None)
            yield lambda rows, share: bars.update(
                task, description=f"{rows:,} rows", completed=share, total=share and 1
            )


def _console(stderr: bool) -> Console:
    """Labels and column names are users' text, so nothing is read as markup."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    console.width = min(console.width, 100) if console.is_terminal else 100
    return console
