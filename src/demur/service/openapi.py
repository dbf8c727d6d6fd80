"""The OpenAPI 3.1 schema of the requests that programs make."""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from demur.errors import MAX_NESTING
from demur.service import messages
from demur.service.limits import MAX_BATCH, MAX_BODY, MAX_WAITING

_KINDS = ("ToDecide", "ToLabel", "Decided", "Taught", "Remembered", "Queued", "Verdict", "Fault")
_REFERENCE = "#/components/schemas/{name}"
_FAULTS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The token is a reviewer's, or the request came from another site's page.",
    404: "No remembered row has this id.",
    409: "The id belongs to another row, or to several keys.",
    413: f"Over {MAX_BODY:,} bytes, {MAX_BATCH:,} items or {MAX_NESTING} levels of nesting.",
    422: "A field is missing, unknown or wrong.",
    429: f"{MAX_WAITING} requests are waiting.",
    503: "The state cannot be written. Send the request again later.",
}
_FLAG, _TEXT = {"type": "boolean", "default": False}, {"type": "string"}
_COUNT = {"type": "integer", "minimum": 0, "default": 0}
_PARAMETERS = {
    "id": (_TEXT, "The row's id."),
    "key": (_TEXT, "The row's key, where several keys have this id."),
    "explain": (_FLAG, "Add `reasons` and `likeliest`."),
    "probabilities": (_FLAG, "Add each label's probability."),
    "after": (_COUNT, "The `cursor` of the last verdict that you have."),
    "offset": (_COUNT, "Rows to pass over."),
    "limit": (_COUNT | {"minimum": 1, "maximum": MAX_BATCH, "default": 100}, "The most to give."),
}


@cache
def schema() -> dict[str, Any]:
    kinds = [getattr(messages, name) for name in _KINDS]
    text = {"description": "Prometheus text.", "content": {"text/plain": {"schema": _TEXT}}}
    health = _operation("health", "200 while it can decide.", _reply({"type": "object"}))
    return {
        "openapi": "3.1.0",
        "info": {"title": "demur", "version": version("demur")},
        "security": [{"token": []}],
        "paths": {
            "/decide": _post("decide", "ToDecide", "Decided", "explain probabilities", [409]),
            "/label": _post("label", "ToLabel", "Taught", "", []),
            "/decisions/{id}": _get(
                "decision", "One decision.", _one("Remembered"), "id key explain", [404, 409]
            ),
            "/queue": _get(
                "queue", "Rows that wait, by priority.", _many("Queued"), "limit offset"
            ),
            "/verdicts": _get("verdicts", "Verdicts, in order.", _many("Verdict"), "after limit"),
            "/metrics": {
                "get": _operation("metrics", "Counts for monitoring.", text, "", [401, 403])
            },
            "/healthz": {"get": health | {"security": []}},
        },
        "components": {
            "schemas": msgspec.json.schema_components(kinds, ref_template=_REFERENCE)[1],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _post(name: str, item: str, reply: str, parameters: str, faults: list[int]) -> dict[str, Any]:
    replies = {"type": "array", "items": {"anyOf": [_one(reply), _one("Fault")]}}
    operation = _operation(
        name,
        f"{name.capitalize()} a row, or a list of rows. It is on disk before the reply.",
        _reply({"anyOf": [_one(reply), replies]}),
        parameters,
        [400, 401, 403, *faults, 413, 422, 429],
    )
    body = {"anyOf": [_one(item), _many(item) | {"maxItems": MAX_BATCH}]}
    return {"post": operation | {"requestBody": {"required": True, "content": _json(body)}}}


def _get(name: str, summary: str, reply: Any, parameters: str, faults: Any = ()) -> dict[str, Any]:
    statuses = [401, 403, *faults, 422, 429]
    return {"get": _operation(name, summary, _reply(reply), parameters, statuses)}


def _operation(
    name: str, summary: str, reply: Any, parameters: str = "", faults: Any = ()
) -> dict[str, Any]:
    refusals = {str(status): _reply(_one("Fault"), _FAULTS[status]) for status in (*faults, 503)}
    return {
        "operationId": name,
        "summary": summary,
        "parameters": list(map(_parameter, parameters.split())),
        "responses": {"200": reply, **refusals},
    }


def _parameter(name: str) -> dict[str, Any]:
    (kind, description), in_path = _PARAMETERS[name], name == "id"
    place = {"in": "path" if in_path else "query", "required": in_path}
    return {"name": name, "description": description, "schema": kind, **place}


def _reply(kind: Any, description: str = "Done.") -> dict[str, Any]:
    return {"description": description, "content": _json(kind)}


def _json(kind: Any) -> dict[str, Any]:
    return {"application/json": {"schema": kind}}


def _one(name: str) -> dict[str, Any]:
    return {"$ref": _REFERENCE.format(name=name)}


def _many(name: str) -> dict[str, Any]:
    return {"type": "array", "items": _one(name)}
