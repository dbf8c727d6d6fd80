"""Printing for the commands: results go to standard output, and progress to standard error."""

import json
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from msgspec import UNSET, Struct
from msgspec.structs import asdict
from rich.console import Console, RenderableType

from demur.cli.render.runs import run_summary
from demur.commands.settings import STANDARD_STREAM, Settings
from demur.errors import without_controls
from demur.monitoring import summaries

T = TypeVar("T")

_COMPILING_ONCE = "Compiling this learner. The result is kept, so later runs start at once."
_COMPILING_ALWAYS = (
    "Compiling this learner. No cache folder is writable, so every run will have to. "
    "Set NUMBA_CACHE_DIR to a folder in which to keep the result."
)


def say(remark: str) -> None:
    """Print a remark on standard error."""
    _console(stderr=True).print(without_controls(remark), style="dim")


def suggest(remark: str, command: str) -> None:
    """Print a remark, and a command that stays on one line so that it can be copied."""
    line = without_controls(f"{remark} {command}")
    _console(stderr=True).print(line, style="dim", soft_wrap=True)


def show(
    summary: T,
    layout: Callable[[T], RenderableType],
    as_json: bool,
    stderr: bool = False,
) -> None:
    """Print a command's summary, either as JSON or as `layout` renders it."""
    if as_json:
        print(
            json.dumps(summary, indent=2, default=summaries.as_json),
            file=sys.stderr if stderr else sys.stdout,
        )
    else:
        console = _console(stderr)
        with console.capture() as captured:
            console.print(layout(_escaped(summary)))
        print(
            *map(str.rstrip, captured.get().splitlines()), sep="\n", file=console.file, flush=True
        )


def run(settings: Settings, as_json: bool, shows_state: bool = True) -> None:
    """Carry out `demur run` with a progress bar, print its summary, and set the exit status."""
    decisions_on_stdout = settings.out == STANDARD_STREAM
    with working(bar=not (decisions_on_stdout and sys.stdout.isatty())) as progress:
        if settings.report:
            from demur.report import run_with_report

            summary = run_with_report(settings, progress, _complain)
        else:
            from demur.commands.run import run

            summary = run(settings, progress, complain=_complain)
    if summary.stopped == "closed-pipe":
        raise BrokenPipeError
    if not shows_state:
        summary.state = UNSET
    show(summary, run_summary, as_json, stderr=decisions_on_stdout)
    if summary.stopped:
        sys.exit(128 + signal.Signals[summary.stopped])
    if summary.bad_lines:
        sys.exit(1)


def _complain(error: Exception) -> None:
    print(f"demur: {without_controls(str(error))}", file=sys.stderr, flush=True)


@contextmanager
def working(bar: bool = False) -> Iterator[Callable[[int, float | None], None]]:
    """Announce any compiling. With `bar`, a terminal also shows the progress reported."""
    from demur.core.jit import while_compiling

    display = _display()
    announced = False

    @contextmanager
    def compiling(cached: bool) -> Iterator[None]:
        nonlocal announced
        if not announced:
            announced = True
            console = display.console if display else _console(stderr=True)
            console.print(_COMPILING_ONCE if cached else _COMPILING_ALWAYS, style="dim")
        with _task(display, "Compiling", alone=not bar):
            yield

    with while_compiling(compiling), _task(display if bar else None, "", alone=True) as task:

        def progress(rows: int, share: float | None) -> None:
            if task is not None:
                done = f"{rows:,} rows"
                display.update(task, description=done, completed=share, total=share and 1)

        yield progress


@contextmanager
def _task(display: Any, description: str, alone: bool) -> Iterator[Any]:
    """A line of the display. The first line starts it, and stops it so that others can print."""
    if display is None:
        yield None
        return
    task = display.add_task(description, total=None)
    try:
        with display if alone else nullcontext():
            yield task
    finally:
        display.remove_task(task)


def _display() -> Any:
    """Spinners, bars and elapsed times on standard error, or None if that is no terminal."""
    if not sys.stderr.isatty():
        return None
    from rich import progress

    return progress.Progress(
        progress.SpinnerColumn("line"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        "{task.description}",
        progress.TimeElapsedColumn(),
        console=_console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


def _escaped(value: Any) -> Any:
    """A copy of a summary with control characters escaped, so that no cell drives the terminal."""
    if isinstance(value, Struct):
        return type(value)(**_escaped(asdict(value)))
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_escaped, value))
    return without_controls(value) if type(value) is str else value


def _console(stderr: bool) -> Console:
    """A console that reads nothing as markup, since labels and column names are users' text."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    console.width = min(console.width, 100) if console.is_terminal else 100
    return console
