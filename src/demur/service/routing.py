"""The ASGI application: routing, authentication, limits and errors for every request."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import Lifespan, Receive, Scope, Send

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


def application(service: Service, endpoints: Iterable[Endpoint], lifespan: Lifespan) -> Router:
    """The ASGI application that serves these endpoints."""
    by_path = defaultdict[str, dict[str, Endpoint]](dict)
    for endpoint in endpoints:
        by_path[endpoint.path][endpoint.method] = endpoint
        if endpoint.method == "GET":
            by_path[endpoint.path]["HEAD"] = endpoint
    routes = [Route(path, _Resource(service, path, methods)) for path, methods in by_path.items()]
    unknown = _Resource(service, _UNKNOWN_PATH, {})
    return Router(routes, redirect_slashes=False, default=unknown, lifespan=lifespan)


class _Resource:
    """The ASGI application for one path, which has an endpoint for each of its methods."""

    def __init__(self, service: Service, path: str, methods: dict[str, Endpoint]) -> None:
        self._service, self._path, self._methods = service, path, methods

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call, refusal = Call(self._service, Request(scope, receive)), None
        endpoint = self._methods.get(scope["method"])
        try:
            if endpoint is None:
                raise self._no_endpoint(scope["method"])
            response = await _respond(endpoint, call, dict(scope["headers"]), receive)
        except ClientDisconnect:
            return
        except Refusal as error:
            refusal = error
        except InputError as error:
            refusal = Refusal(status_of(error), str(error), getattr(error, "field", None))
        except Exception:
            _log.exception("%s %s failed", scope["method"], self._path)
            refusal = Refusal(500, "the service failed. Its log says why")
        if refusal:
            response = self._error_response(endpoint, call, refusal)
        response.raw_headers.append((b"x-content-type-options", b"nosniff"))
        self._service.load.answered[self._path, response.status_code] += 1
        await response(scope, receive, send)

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
        if endpoint.role == "admin" and not call.caller.is_admin:
            raise Refusal(403, "a reviewer's link is only for reviewing")
        load.check()
    if endpoint.method != "GET":
        if int(headers.get(b"content-length", 0)) > endpoint.max_body:
            raise too_large(endpoint.max_body)
        call.body = await load.read(receive, endpoint.max_body, is_counted=not is_public)
    if is_public:
        return await endpoint.handler(call)
    load.admit(call.body)
    try:
        return await endpoint.handler(call)
    finally:
        load.release(call.body)


async def _authenticate(call: Call, headers: Headers) -> Caller:
    scheme, _, token = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
    if scheme.lower() == "bearer":
        caller = await call.service.access.by_token(token.strip())
    else:
        caller = await call.service.access.by_cookie(call.cookie)
    # A page says whom it was made for. Another tab may have signed in as someone else since.
    if (user := headers.get(b"demur-user")) is not None:
        if caller is None:
            raise Refusal(401, "Your sign-in has ended.")
        if unquote(user) != caller.name:
            raise Refusal(409, f"This browser is now signed in as {caller.name}. Reload the page.")
    if caller is None:
        raise Refusal(401, "send the token as the header Authorization: Bearer TOKEN")
    return caller


def _is_cross_site(headers: Headers) -> bool:
    """Browsers send one of these with every write, and other clients have no cookie to abuse."""
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")
