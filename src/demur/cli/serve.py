"""`demur serve` and `demur demo --serve`."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from demur.cli.options import AskFlags, LearnerFlags, Na
from demur.commands.settings import STANDARD_STREAM, Settings
from demur.errors import InputError

if TYPE_CHECKING:
    from demur.service.server import Ready

app = App()

_NEEDED = ("aiohttp", "prometheus_client", "python_multipart", "starlette", "uvicorn")


@app.command(sort_key=2.5)
def serve(
    state: str,
    /,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    hold: str = "5m",
    advertise: str | None = None,
    drain: float | None = None,
    log_level: Literal["debug", "info", "warning", "error"] = "info",
    user_header: str | None = None,
    trusted_proxy: list[str] | None = None,
    admin_user: list[str] | None = None,
    webhook: str | None = None,
    reconsider: Annotated[bool, Parameter(negative="--no-reconsider")] = True,
    label: str | None = None,
    id: str | None = None,
    key: str | None = None,
    ignore: list[str] | None = None,
    na: Na = None,
    learning: LearnerFlags | None = None,
    asking: AskFlags | None = None,
) -> None:
    """Decide rows over HTTP, with pages on which people review those that get no answer.

    It prints a link that signs you in. The admin's token is DEMUR_TOKEN, or else the file
    STATE.token, which the first start makes. A new state has --feedback reviewed unless it has
    --assume, and a saved one refuses options that contradict it.

    SIGTERM or Ctrl-C finishes the requests in hand, saves, and exits with status 0.

    Parameters
    ----------
    state
        The saved model: a file, or a postgresql:// address. If there is none, the other options
        start one.
    host
        The address to listen on. Default: 127.0.0.1, which only this machine reaches.
    port
        Default: 8000. With 0, any that is free.
    hold
        How long a reviewer who has gone quiet keeps a row. Default: 5m.
    advertise
        In PostgreSQL, the URL at which the state's other servers reach this one. Default: its own
        address and port.
    drain
        Seconds to go on serving after SIGTERM, while /readyz says not to. Default: 5 in PostgreSQL,
        and otherwise 0.
    log_level
        What to log on standard error. Default: info. With debug, every request too.
    user_header
        The header in which a proxy names the person whom it has signed in. They may review.
    trusted_proxy
        The IP address or network from which that header is believed. Repeatable.
    admin_user
        A name in that header that may do everything. Repeatable.
    webhook
        Post verdicts and alerts to this URL, signed with the secret in DEMUR_WEBHOOK_SECRET.
    reconsider
        Decide waiting rows again as the model learns, and answer those that it now can.
        --no-reconsider leaves every waiting row to a reviewer.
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
    from demur.service.single_sign_on import SingleSignOn
    from demur.service.webhooks import Receiver

    settings = Settings(
        STANDARD_STREAM,
        label=label,
        id=id,
        key=key,
        ignore=tuple(ignore or ()),
        na=na,
        state=state,
        asking=(asking or AskFlags()).asking(),
        **(learning or LearnerFlags()).settings(),
    )
    if drain is not None and not 0 <= drain <= 3600:
        raise InputError(f"--drain takes 0 to 3,600 seconds, not {drain:g}")
    sign_on = None
    if user_header is not None:
        sign_on = SingleSignOn(user_header, trusted_proxy or (), admin_user or ())
    elif trusted_proxy or admin_user:
        raise InputError("--trusted-proxy and --admin-user need --user-header")
    serving = server.Serving(
        state,
        settings,
        host,
        port,
        hold=seconds_in(hold, "--hold"),
        advertise=advertise,
        drain=drain,
        log_level=log_level,
        sign_on=sign_on,
        webhook=None if webhook is None else Receiver(webhook),
        reconsider=reconsider,
    )
    with terminal.working():
        server.serve(serving, _announce)


@app.command(name="compile", sort_key=13)
def compile_ahead(state: str | None = None, /) -> None:
    """Compile a learner now, so that no later start waits for that.

    The code is kept in NUMBA_CACHE_DIR if that is set, and the folder may then be made read-only.
    It suits only the kind of processor that compiled it.

    Parameters
    ----------
    state
        A saved model, whose kind of learner to compile. Default: the default classifier.
    """
    from demur.cli import terminal
    from demur.commands.compiling import compile_for

    with terminal.working():
        compile_for(state)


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
