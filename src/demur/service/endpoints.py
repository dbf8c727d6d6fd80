"""What an endpoint is, and what its handler is given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec.structs import fields
from starlette.requests import Request
from starlette.responses import Response

from demur.commands.tokens import Scope
from demur.service.access import ANONYMOUS, Caller
from demur.service.limits import MAX_FORM, Refusal
from demur.service.messages import ErrorResponse
from demur.service.parts import Service

T = TypeVar("T", bound=msgspec.Struct)
Role = Scope | Literal["reviewer", "anyone"]
"""The scope that an endpoint needs. The scope "admin" includes all others."""

_encode = msgspec.json.Encoder().encode


@dataclass(slots=True)
class Call:
    """One request, with the service that got it, who made it, and its body."""

    service: Service
    request: Request
    caller: Caller = ANONYMOUS
    body: bytes = b""

    @property
    def form(self) -> dict[str, str]:
        """The fields of a URL-encoded body, without those that are blank."""
        return dict(parse_qsl(self.body.decode(errors="replace")))

    @property
    def cookie_name(self) -> str:
        """The name of the session cookie. It has the port, since a host's ports share cookies."""
        if self.service.cluster:  # Its servers have different ports, and one cookie must suit all.
            return f"demur-session-{self.service.cluster.name}"
        return f"demur-session-{self.request.scope['server'][1]}"

    @property
    def cookie(self) -> str:
        """The session cookie, or nothing."""
        return self.request.cookies.get(self.cookie_name, "")

    def query(self, name: str, kind: Any, default: Any) -> Any:
        """One parameter of the query string, converted to the type `kind`."""
        if name not in self.request.query_params:
            return default
        return converted(name, self.request.query_params[name], kind)

    def parameters(self, kind: type[T]) -> T:
        """The query string and the form as a struct. A blank parameter keeps its default."""
        given = {**self.request.query_params, **self.form}
        wanted = (field for field in fields(kind) if given.get(field.name))
        return kind(**{x.name: converted(x.name, given[x.name], x.type) for x in wanted})


Handler = Callable[[Call], Awaitable[Response]]


def converted(name: str, text: str | None, kind: Any) -> Any:
    """The text of the parameter `name` as the type `kind`, or else a refusal that names it."""
    try:
        return msgspec.convert(text, kind, strict=False)
    except ValueError as error:
        raise Refusal(422, f"{name}: {error}", name) from None


def json(content: Any, status: int = 200) -> Response:
    """A JSON response."""
    return Response(_encode(content), status, media_type="application/json")


def json_error(call: Call, refusal: Refusal) -> Response:
    """A refusal as programs get it."""
    return json(ErrorResponse.of(refusal), refusal.status)


@dataclass(frozen=True)
class Endpoint:
    """A method and a path, with their handler, who may call it, and how its errors are shown."""

    method: str
    path: str
    handler: Handler
    role: Role = "admin"
    max_body: int = MAX_FORM
    on_error: Callable[[Call, Refusal], Response] = json_error
    is_local: bool = False
    """Whether it is about one server, so that a standby answers it and does not forward it."""
