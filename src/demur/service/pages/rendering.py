"""From a template to a response. Every value is escaped, and only our own scripts may run.

A form is answered with a redirect (Post/Redirect/Get), whose confirmation travels in a cookie that
the next page deletes. The pages' script sends forms itself and asks for JSON, so that an error
leaves the page as it was.
"""

from typing import Any
from urllib.parse import quote, unquote, urlencode

from natsort import natsorted
from starlette.responses import HTMLResponse, RedirectResponse, Response

from demur.errors import number_of
from demur.features.labels import label_key
from demur.features.serialization import label_text
from demur.report.page import templates
from demur.runtime.reader import RecordReader
from demur.service import limits
from demur.service.endpoints import Call, Endpoint, Handler, Role, json, json_error
from demur.service.limits import MAX_FORM, Refusal
from demur.service.pages import cells, scripts

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; connect-src 'self'; "
        "img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "cache-control": "no-store",
    "referrer-policy": "same-origin",
}
_NOTICE_COOKIE = "demur-notice"
_NOTICE_BYTES = 1200  # Three times as many, once quoted, still fit in a cookie.
_NOTICE_SECONDS = 120
_UNITS = ((86400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))


class Page(Endpoint):
    """An endpoint for people: a page, or the target of one of its forms."""

    def __init__(
        self,
        method: str,
        path: str,
        handler: Handler,
        role: Role = "admin",
        max_body: int = MAX_FORM,
    ) -> None:
        async def respond(call: Call) -> Response:
            response = await handler(call)
            if isinstance(response, RedirectResponse) and _wants_json(call):
                # The script would follow a redirect itself, and so use up its notice.
                reply = json({"location": response.headers["location"]})
                reply.raw_headers += [x for x in response.raw_headers if x[0] == b"set-cookie"]
                return reply
            return response

        super().__init__(method, path, respond, role, max_body, error_page)


def page(call: Call, name: str, status: int = 200, /, **context: Any) -> Response:
    """Render a template, with the notice of the redirect that led to it."""
    scope, notice = call.request.scope, call.request.cookies.get(_NOTICE_COOKIE)
    here = scope["raw_path"][1:] + b"?" + scope["query_string"]
    html = _templates.get_template(f"{name}.html").render(
        context,
        caller_=call.caller,
        page=name,
        notice=notice and unquote(notice),
        here=here.decode("latin-1").removesuffix("?") if scope["method"] == "GET" else "",
        query=dict(call.request.query_params),
        home="../" * (scope["raw_path"].count(b"/") - 1) or "./",
    )
    response = HTMLResponse(html, status, _HEADERS)
    if notice:
        set_cookie(response, _NOTICE_COOKIE, "", 0)
    return response


def go_to(path: str, notice: str | None = None, /, **query: Any) -> Response:
    """Redirect to a page, which shows `notice` once."""
    response = RedirectResponse(_address(path, query), 303, _HEADERS)
    if notice:
        quoted = quote(notice.encode()[:_NOTICE_BYTES], safe="")
        set_cookie(response, _NOTICE_COOKIE, quoted, _NOTICE_SECONDS)
    return response


def set_cookie(response: Response, name: str, value: str, age: int, secure: bool = False) -> None:
    """Set a cookie for the service's own path, which behind a proxy only the browser knows."""
    response.set_cookie(name, value, age, path=None, secure=secure, httponly=True)


def error_page(call: Call, refusal: Refusal) -> Response:
    """A refusal as people get it."""
    if _wants_json(call):
        return json_error(call, Refusal(refusal.status, sentence(refusal), refusal.field))
    name = "signin" if refusal.status == 401 else "refused"
    return page(call, name, refusal.status, problem=sentence(refusal))


def sentence(error: object) -> str:
    """An error's message with a capital and a full stop."""
    text = str(error).rstrip()
    text = text[:1].upper() + text[1:]
    return text if text.endswith((".", "?")) else f"{text}."


def label_names(reader: RecordReader) -> list[str]:
    """The state's labels in alphabetical order, which tells nothing about any row."""
    declared = filter(reader.is_declared, reader.labels.names)
    names = {label_key(name) or name: label_text(name) or "" for name in declared}
    return natsorted(names.values(), key=str.casefold)


def _address(path: str, query: dict[str, Any]) -> str:
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"{path}?{given}" if given else path


def _wants_json(call: Call) -> bool:
    return call.request.headers.get("accept") == "application/json"


def _duration(seconds: float) -> str:
    size, unit = next((each for each in _UNITS if seconds >= 2 * each[0]), _UNITS[-1])
    return number_of(int(seconds // size), unit)


_templates = templates("demur.service")
_templates.auto_reload = False
_templates.filters |= {
    "cells": cells.cells_of,
    "duration": _duration,
    "plain": cells.inline,
    "short": cells.short,
    "shown": cells.shown,
}
_templates.globals |= {"scripts": scripts.FOLDER, "limits": limits, "address": _address}
for _name in _templates.list_templates(["html", "css"]):  # So that no page is slow the first time.
    _templates.get_template(_name)
