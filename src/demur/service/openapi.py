"""The OpenAPI 3.1 schema, generated from the types of the operations."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any, get_args

import msgspec
from starlette.responses import Response
from starlette.routing import compile_path

from demur.errors import MAX_NESTING
from demur.service.limits import MAX_BATCH, MAX_BODY, MAX_SILENCE, MAX_WAITING
from demur.service.messages import ErrorResponse
from demur.service.operations import Operation

Schema = dict[str, Any]

_ERRORS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The token lacks the scope, or the request came from another site's page.",
    404: "No remembered row has this id.",
    408: f"The request stalled for {MAX_SILENCE} seconds, or came too slowly.",
    409: "The id belongs to another row, or to several keys.",
    410: "The cursor is not in this state's history, as after a restore. Go on from `resume`.",
    413: f"Over {MAX_BODY:,} bytes, {MAX_BATCH:,} items or {MAX_NESTING} levels of nesting.",
    422: "A field is missing, unknown or wrong.",
    429: f"{MAX_WAITING} requests for this route, or too many bytes of bodies, are waiting.",
    503: "The state cannot be written, or no server leads. Send the request again later.",
}


def schema(operations: Iterable[Operation]) -> Schema:
    """The OpenAPI document that describes these operations."""
    builder, paths = _Builder(), dict[str, Schema]()
    for operation in operations:
        _, path, in_path = compile_path(operation.endpoint.path)
        method = operation.endpoint.method.lower()
        paths.setdefault(path, {})[method] = builder.operation(operation, set(in_path))
    return {
        "openapi": "3.1.0",
        "info": {"title": "demur", "version": version("demur")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": builder.components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


class _Builder:
    """Describes operations, and collects the named types that they refer to."""

    def __init__(self) -> None:
        self.components: Schema = {}

    def operation(self, operation: Operation, in_path: set[str]) -> Schema:
        responses = {"200": {"description": "Done.", "content": self._content(operation)}}
        for status in _error_statuses(operation):
            content = _json(self._type(ErrorResponse))
            responses[str(status)] = {"description": _ERRORS[status], "content": content}
        summary, _, details = (operation.summary or "").partition("\n\n")
        role = operation.endpoint.role
        access = "It needs no token." if role == "anyone" else f"It needs the scope `{role}`."
        described: Schema = {
            "operationId": operation.name,
            "summary": summary,
            "description": f"{details}\n\n{access}".strip(),
            "parameters": _parameters(operation.query_type, in_path),
            "responses": responses,
        }
        if operation.item_type:
            item = self._type(operation.item_type)
            body = {"anyOf": [item, {"type": "array", "items": item, "maxItems": MAX_BATCH}]}
            described["requestBody"] = {"required": True, "content": _json(body)}
        if operation.body_type:
            content = _json(self._type(operation.body_type))
            described["requestBody"] = {"required": True, "content": content}
        if role == "anyone":
            described["security"] = []
        return described

    def _content(self, operation: Operation) -> Schema:
        kind = operation.response_type
        if operation.item_type:
            (union,) = get_args(kind)
            success, error = map(self._type, get_args(union))
            replies = {"type": "array", "items": {"anyOf": [success, error]}}
            return _json({"anyOf": [success, replies]})
        if isinstance(kind, type) and issubclass(kind, Response):
            return {str(kind.media_type): {"schema": {"type": "string"}}}
        return _json(self._type(kind))

    def _type(self, kind: Any) -> Schema:
        template = "#/components/schemas/{name}"
        (described,), components = msgspec.json.schema_components([kind], ref_template=template)
        self.components |= components
        return described


def _error_statuses(operation: Operation) -> list[int]:
    statuses = {503, *operation.errors}
    if operation.endpoint.role != "anyone":
        statuses |= {401, 403, 429}
    if operation.query_type:
        statuses.add(422)
    if operation.item_type or operation.body_type:
        statuses |= {400, 408, 413, 422}
    return sorted(statuses)


def _parameters(query_type: Any, in_path: set[str]) -> list[Schema]:
    if query_type is None:
        return []
    query = msgspec.json.schema(query_type)["$defs"][query_type.__name__]
    return [
        {
            "name": name,
            "in": "path" if name in in_path else "query",
            "required": name in query["required"],
            "description": described.pop("description", ""),
            "schema": described,
        }
        for name, described in query["properties"].items()
    ]


def _json(described: Schema) -> Schema:
    return {"application/json": {"schema": described}}
