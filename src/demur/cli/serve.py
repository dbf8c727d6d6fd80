"""`demur serve` and `demur demo --serve`."""

import sys
from typing import TYPE_CHECKING

from cyclopts import App

from demur.cli.options import LearnerFlags, Na
from demur.commands.settings import STANDARD_STREAM, Settings

if TYPE_CHECKING:
    from demur.service.server import Ready

app = App()

_NEEDED = ("prometheus_client", "python_multipart", "starlette", "uvicorn")


@app.command(sort_key=2.5)
def serve(
    state: str,
    /,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    hold: str = "5m",
    label: str | None = None,
    id: str | None = None,
    key: str | None = None,
    ignore: list[str] | None = None,
    na: Na = None,
    learning: LearnerFlags | None = None,
) -> None:
    """Decide rows over HTTP, with pages on which people review those that get no answer.

    Parameters
    ----------
    state
        The saved model. If there is none, the other options start one.
    host
        The address to listen on. Default: 127.0.0.1, which only this machine reaches.
    port
        Default: 8000. With 0, any that is free.
    hold
        How long a reviewer who has gone quiet keeps a row. Default: 5m.
    label
        The column of true labels. It is dropped from any row that has it.
    id
        The column that names a row, if its request gives no id. It is never learned from.
    key
        Keep one model for each value of this column.
    ignore
        A column to leave out. Repeatable.
    """
    _require_service()
    from demur.cli import terminal
    from demur.features.times import seconds_in
    from demur.service import server

    settings = Settings(
        STANDARD_STREAM,
        label=label,
        id=id,
        key=key,
        ignore=tuple(ignore or ()),
        na=na,
        state=state,
        **(learning or LearnerFlags()).settings(),
    )
    serving = server.Serving(state, settings, host, port, seconds_in(hold, "--hold"))
    with terminal.working():
        server.serve(serving, _announce)


def demo(port: int | None) -> None:
    """Serve the demo's trained model until the user stops it."""
    _require_service()
    from demur.cli import terminal
    from demur.service.demo import STORY, serve_demo

    terminal.say(STORY + "\n")
    with terminal.working():
        serve_demo(port, lambda ready: _announce(ready, "review"))


def _require_service() -> None:
    from demur.core.extras import require_extra

    for module in _NEEDED:
        require_extra(module, "serve")


def _announce(ready: "Ready", page: str = "") -> None:
    """Print the service's address and a link that signs in.

    Output that is not a terminal may be a log, so it gets a link that soon stops working.
    """
    from demur.service.access import PASS_MINUTES

    if sys.stdout.isatty():
        link = f"Sign in: {ready.url}/{page}#token={ready.token}"
    else:
        link = f"Sign in within {PASS_MINUTES} minutes: {ready.url}/{page}#token={ready.brief_pass}"
    print(
        f"Serving at {ready.url}",
        link,
        f"The token is in {ready.token_place}",
        sep="\n",
        flush=True,
    )
