"""What every request passes: who may make it, from where, how large, and how its errors read."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import parse_qsl

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from demur.errors import InputError, StorageError
from demur.service.access import Caller
from demur.service.limits import MAX_FORM, MAX_WAITING, MAX_WAITING_BYTES, Refusal
from demur.service.messages import Fault

if TYPE_CHECKING:
    from demur.service.parts import Service

_NOBODY = Caller("", "")
_ADVICE = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "2"},
}
_encode = msgspec.json.Encoder().encode
_log = logging.getLogger("demur")


class Load:
    """The requests in hand, and those answered."""

    def __init__(self) -> None:
        self.waiting = self.bytes = 0
        self.answered = Counter[tuple[str, int]]()


@dataclass(slots=True)
class Call:
    service: "Service"
    request: Request
    caller: Caller = _NOBODY
    body: bytes = b""

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode(errors="replace")))

    def query(self, name: str, kind: Any, default: Any) -> Any:
        if not self.request.scope["query_string"] or name not in self.request.query_params:
            return default
        return converted(name, self.request.query_params[name], kind)


Handler = Callable[[Call], Awaitable[Response]]


def converted(name: str, text: str | None, kind: Any) -> Any:
    try:
        return msgspec.convert(text, kind, strict=False)
    except ValueError as error:
        raise Refusal(422, f"{name}: {error}", name) from None


def json(content: Any, status: int = 200) -> Response:
    return Response(_encode(content), status, media_type="application/json")


def as_json(call: Call, refusal: Refusal) -> Response:
    return json(Fault.of(refusal), refusal.status)


def cookie_name(request: Request) -> str:
    """Browsers keep one jar for all of a host's ports."""
    return f"demur-{request.scope['server'][1]}"


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    handler: Handler
    role: Literal["admin", "reviewer", "anyone"] = "admin"
    max_body: int = MAX_FORM
    refused: Callable[[Call, Refusal], Response] = as_json

    def route(self, service: "Service") -> Route:
        return Route(self.path, _Guarded(service, self), methods=[self.method])


class _Guarded:
    def __init__(self, service: "Service", endpoint: Endpoint) -> None:
        self._service, self._endpoint, self._load = service, endpoint, service.load

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call, refusal = Call(self._service, Request(scope, receive)), None
        try:
            response = await self._respond(call, dict(scope["headers"]), receive)
        except ClientDisconnect:
            return
        except Refusal as error:
            refusal = error
        except InputError as error:
            refusal = Refusal(503 if isinstance(error, StorageError) else 422, str(error))
        except Exception:
            _log.exception("%s %s failed", self._endpoint.method, self._endpoint.path)
            refusal = Refusal(500, "the service failed. Its log says why")
        if refusal:
            response = self._endpoint.refused(call, refusal)
            response.headers.update(_ADVICE.get(refusal.status, {}))
        response.raw_headers.append((b"x-content-type-options", b"nosniff"))
        self._load.answered[self._endpoint.path, response.status_code] += 1
        await response(scope, receive, send)

    async def _respond(self, call: Call, headers: dict[bytes, bytes], receive: Receive) -> Response:
        endpoint, load = self._endpoint, self._load
        if endpoint.method != "GET" and _is_cross_site(headers):
            raise Refusal(403, "a page of another site cannot write to this service")
        if endpoint.role == "anyone":
            call.body = await self._body(headers, receive)
            load.bytes -= len(call.body)
            return await endpoint.handler(call)
        call.caller = self._caller(call.request, headers)
        self._check_load()
        call.body = await self._body(headers, receive)
        try:
            self._check_load()
            load.waiting += 1
            try:
                return await endpoint.handler(call)
            finally:
                load.waiting -= 1
        finally:
            load.bytes -= len(call.body)

    def _caller(self, request: Request, headers: dict[bytes, bytes]) -> Caller:
        scheme, _, token = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
        if scheme.lower() == "bearer":
            caller = self._service.access.by_token(token.strip())
        else:
            caller = self._service.access.by_cookie(request.cookies.get(cookie_name(request), ""))
        if caller is None:
            raise Refusal(401, "send the token as the header Authorization: Bearer TOKEN")
        if self._endpoint.role == "admin" and not caller.is_admin:
            raise Refusal(403, "a reviewer's link is only for reviewing")
        return caller

    def _check_load(self) -> None:
        if self._load.waiting >= MAX_WAITING:
            raise Refusal(429, f"{MAX_WAITING} requests are waiting, the limit. Try again")

    async def _body(self, headers: dict[bytes, bytes], receive: Receive) -> bytes:
        """It counts in the load's bytes from its first chunk on."""
        if self._endpoint.method == "GET":
            return b""
        load, limit, size, chunks = self._load, self._endpoint.max_body, 0, list[bytes]()
        message: Message = {"more_body": True}
        try:
            while max(size, int(headers.get(b"content-length", 0))) <= limit:
                if not message.get("more_body"):
                    return b"".join(chunks)
                if (message := await receive())["type"] == "http.disconnect":
                    raise ClientDisconnect
                chunks.append(chunk := message.get("body", b""))
                size, load.bytes = size + len(chunk), load.bytes + len(chunk)
                if load.bytes > MAX_WAITING_BYTES:
                    raise Refusal(429, "too many bytes of requests are waiting. Try again")
            raise Refusal(413, f"the body is over {limit:,} bytes, the limit")
        except BaseException:
            load.bytes -= size
            raise


def _is_cross_site(headers: dict[bytes, bytes]) -> bool:
    """Browsers send one of these with every write, and other clients have no cookie to abuse."""
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")
