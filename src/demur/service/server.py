"""The HTTP server: it listens, serves one state until a signal comes, and saves it."""

import asyncio
import gc
import ipaddress
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import uvicorn
from starlette.routing import Router

from demur.commands.settings import Settings
from demur.errors import InputError, whole_number
from demur.service import access, api, opening, pages, routing
from demur.service.parts import Service
from demur.service.protocol import Protocol

DEFAULT_PORT = 8000

_DRAIN_SECONDS = 20  # For requests in hand at a signal. Only a stalled client takes so long.
# A thread that waits for the interpreter gets it this soon. The writer gives it up a dozen times
# a transaction, and Python's own 5 ms would make each decision wait for any page being rendered.
_SWITCH_SECONDS = 0.0002

Traffic = Callable[[Service], Coroutine[Any, Any, None]]


@dataclass(frozen=True)
class Serving:
    """The options of `demur serve`."""

    state: str
    settings: Settings
    host: str = "127.0.0.1"
    port: int | None = None
    """None stands for `DEFAULT_PORT`, or any free port if that one is taken."""
    hold: float = 300.0


class Ready(NamedTuple):
    """Where a server that has started listens, and how to sign in to it."""

    url: str
    token: str
    token_place: str
    brief_pass: str


def serve(
    serving: Serving, announce: Callable[[Ready], None], traffic: Traffic | None = None
) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests in hand and save the state."""
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(serving.host, serving.port))
        host, port = listener.getsockname()[:2]
        writer = opening.open_writer(stack, serving.state, serving.settings)
        address = ipaddress.ip_address(host)
        token, place = access.token_for(serving.state, not address.is_loopback)
        service = Service(serving.state, writer, token, serving.hold, stack)
        host = "localhost" if address.is_unspecified else serving.host
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

        @asynccontextmanager
        async def lifespan(_: Any) -> AsyncIterator[None]:
            async with service.running():
                announce(Ready(url, token, place, service.access.new_pass()))
                task = traffic and asyncio.create_task(traffic(service))
                yield
                if task:
                    task.cancel()

        _run(routing.application(service, [*api.ENDPOINTS, *pages.ENDPOINTS], lifespan), listener)
        service.writer.finish()


def _listen(host: str, port: int | None) -> socket.socket:
    if port is None:
        try:
            return _listen(host, DEFAULT_PORT)
        except InputError:
            return _listen(host, 0)
    whole_number("--port", port, 0, 65535)
    if not host.strip():  # As from a shell variable that is not set. It would mean every address.
        raise InputError("--host is empty, and must name an address")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(
            f"cannot listen on {host}:{port}: {cause.partition(' (while')[0]}. "
            "Choose another --host or --port"
        ) from None


def _run(app: Router, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        access_log=False,
        log_level="warning",
        http=Protocol,
        lifespan="on",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        ws="none",
    )
    server = uvicorn.Server(config)
    # Uvicorn raises the signal again when it has drained, which must not end the process unsaved.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, server.handle_exit)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.collect()
    gc.freeze()  # A full collection would walk all of Numba's objects, for a tenth of a second.
    server.run([listener])
