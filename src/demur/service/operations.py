"""JSON endpoints, declared by the type annotations of their functions.

A function takes the `Call`, and may take these by name:

- `query`, a struct with a field for each parameter of the path and of the query string;
- `body`, a request of any type;
- `items`, a list of request structs. The client sends one or a list, and the function returns a
  response or an `ErrorResponse` for each.

Parsing, validation and the OpenAPI schema all follow from those types and from the return type.
"""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, get_args, get_type_hints

import msgspec
from msgspec.structs import fields
from starlette.responses import Response

from demur.service.endpoints import Call, Endpoint, Role, converted, json
from demur.service.limits import MAX_BODY, Refusal
from demur.service.messages import BatchParser, ErrorResponse


class Operation:
    """A JSON endpoint and its types. `errors` lists the statuses that are its function's own."""

    def __init__(
        self,
        method: str,
        path: str,
        function: Callable[..., Awaitable[Any]],
        role: Role = "admin",
        errors: tuple[int, ...] = (),
        is_local: bool = False,
    ) -> None:
        hints = get_type_hints(function)
        self.endpoint = Endpoint(method, path, self._handle, role, MAX_BODY, is_local=is_local)
        self.name, self.summary, self.errors = function.__name__, inspect.getdoc(function), errors
        self.query_type, self.response_type = hints.get("query"), hints["return"]
        self.item_type = get_args(hints["items"])[0] if "items" in hints else None
        self.body_type, self._function = hints.get("body"), function
        self._parameters = fields(self.query_type) if self.query_type else ()
        self._parse = self.item_type and BatchParser(self.item_type)

    async def _handle(self, call: Call) -> Response:
        arguments = {"query": self._query(call)} if self.query_type else {}
        if self.body_type:
            arguments["body"] = self._body(call)
        if not self._parse:
            result = await self._function(call, **arguments)
            return result if isinstance(result, Response) else json(result)
        items, is_list = self._parse(call.body)
        valid = valid_among(items)
        replies = await self._function(call, items=valid, **arguments) if valid else []
        replies = merged(items, replies)
        if is_list:
            return json(replies)
        (reply,) = replies
        return json(reply, reply.status if type(reply) is ErrorResponse else 200)

    def _body(self, call: Call) -> Any:
        try:
            body = call.body.removeprefix(b"\xef\xbb\xbf")
            return msgspec.json.decode(body, type=self.body_type)
        except msgspec.ValidationError as error:
            raise Refusal(422, str(error)) from None
        except (ValueError, RecursionError) as error:
            raise Refusal(400, f"the body is not JSON: {error}") from None

    def _query(self, call: Call) -> Any:
        request, given = call.request, call.request.scope["path_params"]
        if request.scope["query_string"]:
            given = {**request.query_params, **given}
        values = {
            field.name: converted(field.name, given[field.name], field.type)
            for field in self._parameters
            if field.name in given
        }
        return self.query_type(**values)  # type: ignore[misc]


def valid_among(items: list[Any]) -> list[Any]:
    """The items that are no `ErrorResponse`."""
    if ErrorResponse not in map(type, items):
        return items
    return [item for item in items if type(item) is not ErrorResponse]


def merged(items: list[Any], replies: list[Any]) -> list[Any]:
    """The replies to the valid items, with each `ErrorResponse` among the items in its place."""
    if len(replies) == len(items):
        return replies
    done = iter(replies)
    return [item if type(item) is ErrorResponse else next(done) for item in items]
