"""The HTTP server: it listens, serves one state until a signal comes, and saves it."""

import asyncio
import gc
import ipaddress
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from demur.commands.settings import Settings
from demur.errors import InputError, whole_number
from demur.service import access, api, logs, opening, pages, routing
from demur.service.live_queue import AutomaticReviewer
from demur.service.mailbox import serve_commands
from demur.service.parts import Service
from demur.service.protocol import Protocol
from demur.service.single_sign_on import SingleSignOn
from demur.service.webhooks import Receiver, Webhooks
from demur.storage.locations import PostgresLocation

DEFAULT_PORT = 8000

_SHARED_DRAIN = 5.0  # Seconds, by default, for a load balancer to see that a server is not ready.
_FINISH_SECONDS = 20  # For requests in hand at a signal. Only a stalled client takes so long.
# A thread that waits for the interpreter gets it this soon. The writer gives it up a dozen times
# a transaction, and Python's own 5 ms would make each decision wait for any page being rendered.
_SWITCH_SECONDS = 0.0002

_log = logging.getLogger("demur")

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
    advertise: str | None = None
    """Where the state's other servers reach this one. None has it worked out."""
    drain: float | None = None
    """Seconds of serving after a signal. None stands for 5 in PostgreSQL, and 0 for a file."""
    log_level: str = "info"
    sign_on: SingleSignOn | None = None
    webhook: Receiver | None = None
    reconsider: bool = True
    """Whether waiting rows are decided again as labels come."""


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
        address = ipaddress.ip_address(host)
        logs.log_to_standard_error(serving.log_level)
        writer = opening.open_writer(stack, serving.state, serving.settings)
        token, place = access.token_for(serving.state, not address.is_loopback)
        service = Service(serving.state, writer, token, serving.hold, stack)
        service.sign_on, service.live.is_enabled = serving.sign_on, serving.reconsider
        if asking := serving.settings.asking:
            service.reviewer = AutomaticReviewer(asking, writer.runtime.learner.options)
        url = _url("localhost" if address.is_unspecified else serving.host, port)
        drain = serving.drain or 0.0
        if isinstance(writer.location, PostgresLocation):
            drain = _SHARED_DRAIN if serving.drain is None else drain
            advertised = _advertised(serving.advertise, writer.location, host, port)
            _join(stack, service, writer.location, advertised, token)

        @asynccontextmanager
        async def lifespan(_: Any) -> AsyncIterator[None]:
            async with service.running():
                announce(Ready(url, token, place, service.access.new_pass()))
                _log.info("serving", extra={"state": serving.state, "url": url})
                tasks = [asyncio.create_task(serve_commands(service))]
                if serving.webhook:
                    tasks.append(asyncio.create_task(Webhooks(service, serving.webhook).run()))
                if service.reviewer:
                    tasks.append(asyncio.create_task(service.reviewer.work(service.live)))
                if traffic:
                    tasks.append(asyncio.create_task(traffic(service)))
                yield
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
                await service.live.stop()

        app = routing.application(service, [*api.ENDPOINTS, *pages.ENDPOINTS], lifespan)
        _run(app, listener, lambda: service.leave(drain))
        service.writer.finish()
        _log.info("stopped")


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _advertised(given: str | None, location: PostgresLocation, host: str, port: int) -> str:
    if given is None and ipaddress.ip_address(host).is_unspecified:
        with closing(location.session()) as session:
            host = session.own_address
    url = _url(host, port) if given is None else given.rstrip("/")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in url or parts.query:
        raise InputError("--advertise takes an address such as http://10.0.0.7:8000")
    return url


def _join(
    stack: ExitStack, service: Service, location: PostgresLocation, url: str, token: str
) -> None:
    """Make a service one of the servers of a state in PostgreSQL."""
    from demur.runtime.leadership import Leadership
    from demur.service.cluster import Cluster

    leadership = stack.enter_context(closing(Leadership(service.writer, location, url)))
    service.access.pass_salt = ""
    service.cluster = Cluster(service.writer, leadership, token)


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


def _run(app: ASGIApp, listener: socket.socket, leave: Callable[[], Awaitable[None]]) -> None:
    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            _log.info("stopping")
            await leave()
            await super().shutdown(sockets)

    config = uvicorn.Config(
        app,
        access_log=False,
        log_config=None,
        log_level="warning",
        http=Protocol,
        lifespan="on",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_FINISH_SECONDS,
        ws="none",
    )
    server = Server(config)
    # Uvicorn raises the signal again when it has drained, which must not end the process unsaved.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, server.handle_exit)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.collect()
    gc.freeze()  # A full collection would walk all of Numba's objects, for a tenth of a second.
    server.run([listener])
