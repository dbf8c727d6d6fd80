"""Several servers of one state: a standby forwards requests to the leader, which can hand over."""

import asyncio
import hmac
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import aiohttp
from starlette.requests import Request
from starlette.responses import Response
from yarl import URL

from demur.errors import InputError
from demur.runtime.leadership import Leadership
from demur.runtime.writer import GroupCommitWriter
from demur.service.limits import Refusal
from demur.storage.election import Leader

FORWARDED = "demur-forwarded"
"""The header in which a standby proves that it has the leader's token, and names its client."""

_PATIENCE = 10.0  # Seconds for which a request waits for a leader.
_POLL_SECONDS = 0.02
_FINISH_SECONDS = 20  # For the requests in hand, when the leader hands over.
_IDLE_SECONDS = 2  # Less than Uvicorn's 5, so that no request meets a connection being closed.
_NOT_LEADER = 421
# These describe one connection or one copy of a message.
_NOT_PASSED = {b"connection", b"content-length", b"date", b"expect", b"keep-alive", b"te"}
_NOT_PASSED |= {b"transfer-encoding", b"upgrade", b"x-content-type-options", FORWARDED.encode()}


class Cluster:
    """Has each request handled by the leader, whichever server that is at the moment."""

    def __init__(self, writer: GroupCommitWriter, leadership: Leadership, token: str) -> None:
        self._writer, self._leadership = writer, leadership
        self._proof = hmac.digest(token.encode(), FORWARDED.encode(), "sha256").hex()
        self.name = writer.lock_number
        """The same for all servers of one state."""
        self._in_hand, self._is_handing_over = 0, False
        self._gave_up_at = -math.inf
        self._forwarded: dict[asyncio.Timeout, int] = {}  # Each request's term.

    @property
    def has_leader(self) -> bool:
        """Whether a request would find a leader, if need be after a wait."""
        if not self._writer.is_leading and time.monotonic() < self._gave_up_at + _PATIENCE / 2:
            return False
        return self._leadership.seconds_without_leader() < _PATIENCE / 2

    def peer_of(self, request: Request) -> str:
        """The IP address that sent a request, to this server or to one that forwarded it."""
        proof, _, peer = request.headers.get(FORWARDED, "").partition(" ")
        is_from_standby = hmac.compare_digest(proof.encode(), self._proof.encode())
        return peer if is_from_standby else request.scope["client"][0]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Take part in the election for as long as the context lasts."""
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(sock_connect=1),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
        )
        async with self._client:
            with suppress(InputError):  # `run` tries again, and logs it.
                await self._leadership.step()  # So that a server which is alone leads at once.
            tasks = [asyncio.create_task(x) for x in (self._leadership.run(), self._abandon_old())]
            try:
                yield
            finally:
                for task in tasks:
                    task.cancel()

    async def handle(
        self, request: Request, body: bytes, here: Callable[[], Awaitable[Response]]
    ) -> Response:
        """The leader's response to a request. If this server leads, `here` gives it."""
        deadline = time.monotonic() + _PATIENCE
        while self._is_handing_over or not self._writer.is_leading:
            if FORWARDED in request.headers:
                raise Refusal(_NOT_LEADER, "this server does not lead")
            leader = self._leadership.other_leader
            if leader and (response := await self._forward(leader, request, body)):
                return response
            if time.monotonic() > deadline:
                if (leader := self._leadership.leader) is None:
                    raise Refusal(503, "no server leads at the moment. Try again")
                self._gave_up_at = time.monotonic()
                raise Refusal(503, f"cannot reach the leader at {leader.url}. See --advertise")
            await asyncio.sleep(_POLL_SECONDS)
        self._in_hand += 1
        try:
            return await here()
        finally:
            self._in_hand -= 1

    async def leave(self) -> bool:
        """Stop standing for election. True if this server led, and has let a standby take over."""
        self._leadership.is_leaving = True
        if not (self._writer.is_leading and self._leadership.has_successor):
            return False
        self._is_handing_over, deadline = True, time.monotonic() + _FINISH_SECONDS
        while self._in_hand and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        await self._leadership.resign()
        self._is_handing_over = False
        return True

    async def _forward(self, leader: Leader, request: Request, body: bytes) -> Response | None:
        """None if the request had no effect, so that it can be sent again."""
        scope = request.scope
        target = b"?".join(filter(None, (scope["raw_path"], scope["query_string"])))
        url = URL(leader.url + target.decode("latin-1"), encoded=True)
        headers = [
            (name.decode("latin-1"), value.decode("utf-8", "replace"))
            for name, value in scope["headers"]
            if name not in _NOT_PASSED
        ]
        headers.append((FORWARDED, f"{self._proof} {scope['client'][0]}"))
        try:
            async with asyncio.timeout(None) as abandonment:
                self._forwarded[abandonment] = leader.term
                async with self._client.request(
                    request.method, url, headers=headers, data=body or None, allow_redirects=False
                ) as reply:
                    response = Response(await reply.read(), reply.status)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            return None
        except (aiohttp.ClientError, TimeoutError):
            if request.method in ("GET", "HEAD"):
                return None
            raise Refusal(
                503, "the leader was lost before it replied. Send the same ids again"
            ) from None
        finally:
            self._forwarded.pop(abandonment, None)
        passed = ((name.lower(), value) for name, value in reply.raw_headers)
        response.raw_headers += [pair for pair in passed if pair[0] not in _NOT_PASSED]
        return None if reply.status == _NOT_LEADER else response

    async def _abandon_old(self) -> None:
        """Give up the requests that a deposed leader has, since a paused one never replies."""
        while True:
            await asyncio.sleep(_IDLE_SECONDS / 4)
            leader, now = self._leadership.leader, asyncio.get_running_loop().time()
            for abandonment, term in self._forwarded.items():
                is_old = (
                    leader.term > term
                    if leader
                    else self._leadership.seconds_without_leader() > _PATIENCE / 2
                )
                if is_old and abandonment.when() is None:
                    # A leader that has handed over may still be sending its last responses.
                    abandonment.reschedule(now + _IDLE_SECONDS / 4)
