"""The ASGI application: routing, authentication, limits and errors for every request."""

import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Iterable
from urllib.parse import unquote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send

from demur.errors import InputError
from demur.service.access import Caller
from demur.service.endpoints import Call, Endpoint, json_error
from demur.service.limits import Refusal
from demur.service.load import too_large
from demur.service.pages.rendering import error_page
from demur.service.parts import Service
from demur.service.responses import status_of

Headers = dict[bytes, bytes]

_UNKNOWN_PATH = "unknown"  # In the metrics, where a series for each such path would have no end.
_ERROR_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "2"},
}
_log = logging.getLogger("demur")


def application(service: Service, endpoints: Iterable[Endpoint], lifespan: Lifespan) -> ASGIApp:
    """The ASGI application that serves these endpoints."""
    by_path = defaultdict[str, dict[str, Endpoint]](dict)
    for endpoint in endpoints:
        by_path[endpoint.path][endpoint.method] = endpoint
        if endpoint.method == "GET":
            by_path[endpoint.path]["HEAD"] = endpoint
    resources = {path: _Resource(service, path, methods) for path, methods in by_path.items()}
    routes = [Route(path, resources.pop(path)) for path in by_path if "{" in path]
    unknown = _Resource(service, _UNKNOWN_PATH, {})
    router = Router(routes, redirect_slashes=False, default=unknown, lifespan=lifespan)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        """A path without parameters is looked up, which is quicker than the router's matching."""
        scope["path_params"] = {}
        await resources.get(scope.get("path", ""), router)(scope, receive, send)

    return dispatch


class _Resource:
    """The ASGI application for one path, which has an endpoint for each of its methods."""

    def __init__(self, service: Service, path: str, methods: dict[str, Endpoint]) -> None:
        self._service, self._path, self._methods = service, path, methods

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call, refusal = Call(self._service, Request(scope, receive)), None
        endpoint, started = self._methods.get(scope["method"]), time.perf_counter()
        try:
            if endpoint is None:
                raise self._no_endpoint(scope["method"])
            response = await _respond(endpoint, call, dict(scope["headers"]), receive)
        except ClientDisconnect:
            return
        except Refusal as error:
            refusal = error
        except InputError as error:
            field, resume = (getattr(error, name, None) for name in ("field", "resume"))
            refusal = Refusal(status_of(error), str(error), field, resume)
        except Exception:
            _log.exception("%s %s failed", scope["method"], self._path)
            refusal = Refusal(500, "the service failed. Its log says why")
        if refusal:
            response = self._error_response(endpoint, call, refusal)
        response.raw_headers.append((b"x-content-type-options", b"nosniff"))
        self._service.load.answered[self._path, response.status_code] += 1
        self._log_request(endpoint, call, response.status_code, started)
        await response(scope, receive, send)

    def _log_request(
        self, endpoint: Endpoint | None, call: Call, status: int, start: float
    ) -> None:
        """It logs the route's pattern, since a real path or an error's text may hold a cell."""
        is_notable = status >= 400 and status != 421 and not (endpoint and endpoint.is_local)
        is_change = endpoint is not None and endpoint.role == "admin" and endpoint.method != "GET"
        if _log.isEnabledFor(level := logging.INFO if is_notable or is_change else logging.DEBUG):
            fields = {
                "method": call.request.method,
                "path": self._path,
                "status": status,
                "caller": call.caller.name or None,
                "ms": round(1000 * (time.perf_counter() - start), 1),
            }
            _log.log(level, "request", extra=fields)

    def _no_endpoint(self, method: str) -> Refusal:
        if not self._methods:
            return Refusal(404, "the service has nothing at this address")
        return Refusal(405, f"this address takes {' or '.join(self._methods)}, not {method}")

    def _error_response(self, endpoint: Endpoint | None, call: Call, refusal: Refusal) -> Response:
        if endpoint:
            response = endpoint.on_error(call, refusal)
        elif "text/html" in call.request.headers.get("accept", ""):
            response = error_page(call, refusal)
        else:
            response = json_error(call, refusal)
        response.headers.update(_ERROR_HEADERS.get(refusal.status, {}))
        if refusal.status == 405:
            response.headers["allow"] = ", ".join(self._methods)
        return response


async def _respond(endpoint: Endpoint, call: Call, headers: Headers, receive: Receive) -> Response:
    load, is_public = call.service.load, endpoint.role == "anyone"
    if endpoint.method != "GET" and _is_cross_site(headers):
        raise Refusal(403, "a page of another site cannot write to this service")
    if not is_public:
        call.caller = await _authenticate(call, headers)
        if not call.caller.is_admin and endpoint.role not in call.caller.scopes:
            raise _forbidden(endpoint, call.caller)
        load.check(endpoint.path)
    if endpoint.method != "GET":
        if int(headers.get(b"content-length", 0)) > endpoint.max_body:
            raise too_large(endpoint.max_body)
        call.body = await load.read(receive, endpoint.max_body, is_counted=not is_public)
    if is_public:
        return await _handle(endpoint, call)
    load.admit(endpoint.path, call.body)
    try:
        return await _handle(endpoint, call)
    finally:
        load.release(endpoint.path, call.body)


def _handle(endpoint: Endpoint, call: Call) -> Awaitable[Response]:
    if (cluster := call.service.cluster) is None or endpoint.is_local:
        return _handle_here(endpoint, call)
    return cluster.handle(call.request, call.body, lambda: _handle_here(endpoint, call))


def _handle_here(endpoint: Endpoint, call: Call) -> Awaitable[Response]:
    if endpoint.role == "decide" or endpoint.method == "GET":  # They bring no labels.
        return endpoint.handler(call)
    return call.service.live.following(endpoint.handler(call))


def _forbidden(endpoint: Endpoint, caller: Caller) -> Refusal:
    if "reviewer" in caller.scopes:
        return Refusal(403, "a reviewer's link is only for reviewing")
    needed = "admin" if endpoint.role == "reviewer" else endpoint.role
    return Refusal(403, f"this token lacks the scope {needed}")


async def _authenticate(call: Call, headers: Headers) -> Caller:
    scheme, _, token = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
    service, caller = call.service, None
    if is_bearer := scheme.lower() == "bearer":
        caller = await service.access.by_token(token.strip())
    if caller is None and service.sign_on:  # The proxy may add a bearer token of its own.
        peer = (
            service.cluster.peer_of(call.request)
            if service.cluster
            else call.request.scope["client"][0]
        )
        caller = service.sign_on.caller(call.request, peer)
    if caller is None and not is_bearer:
        caller = await service.access.by_cookie(call.cookie)
    # A page says whom it was made for. Another tab may have signed in as someone else since.
    if (user := headers.get(b"demur-user")) is not None:
        if caller is None:
            raise Refusal(401, "Your sign-in has ended.")
        if unquote(user) != caller.name:
            raise Refusal(409, f"This browser is now signed in as {caller.name}. Reload the page.")
    if caller is None and is_bearer:
        raise Refusal(401, "this token is unknown, or has been revoked")
    if caller is None:
        raise Refusal(401, "send the token as the header Authorization: Bearer TOKEN")
    return caller


def _is_cross_site(headers: Headers) -> bool:
    """Browsers send one of these with every write, and other clients have no cookie to abuse."""
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")
