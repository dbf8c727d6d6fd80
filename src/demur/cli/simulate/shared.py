"""Helpers for both papers' commands: registration, workers and plot files."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import App, Parameter

from demur.cli.options import Jobs, Scheduler
from demur.core.atomic import atomic
from demur.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import Executor

Command = Callable[..., None]
SEVERAL = Parameter(consume_multiple=True)


def add_group(
    app: App,
    group: str,
    helps: Mapping[str, str],
    command_for: Callable[[str], Command],
    others: Iterable[Command],
) -> None:
    """Register a group: a command for each name in `helps`, in order, and then the others."""
    for order, (name, about) in enumerate(helps.items()):
        app.command(command_for(name), name=name, help=about, group=group, sort_key=order)
    for command in others:
        app.command(command, group=group, sort_key=len(helps))


@contextmanager
def workers(jobs: Jobs, scheduler: Scheduler) -> Iterator["Executor"]:
    """An executor for `--jobs` and `--scheduler`, with the terminal's progress display."""
    from demur.cli import terminal
    from demur.commands.executors import open_executor

    with terminal.working(), open_executor(jobs, scheduler) as executor:
        yield executor


@contextmanager
def plot_file(path: Path | None) -> Iterator[Path | None]:
    """A temporary path for a plot, which replaces `path` on success. A bad path fails at once."""
    if path is None:
        yield None
    elif path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"cannot draw to {path}: its name must end in .png, .svg or .pdf")
    else:
        with atomic(path) as temporary:
            yield temporary
