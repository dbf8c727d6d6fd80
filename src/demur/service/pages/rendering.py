"""From a template to a response. Every value is escaped, and only our own script may run."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import urlencode

from markupsafe import Markup
from natsort import natsorted
from starlette.responses import HTMLResponse, RedirectResponse, Response

from demur.errors import without_controls
from demur.features.cells import name_key
from demur.features.labels import label_key
from demur.features.serialization import label_text
from demur.report.page import templates
from demur.service import limits
from demur.service.endpoints import Call, Endpoint
from demur.service.limits import Refusal
from demur.store.state import State

_SCRIPT = files("demur.service").joinpath("templates", "pages.js").read_text("utf-8")
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; script-src 'sha256-{_SCRIPT_HASH}'; style-src 'unsafe-inline'; "
        "connect-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'; "
        "base-uri 'none'"
    ),
    "cache-control": "no-store",
    "referrer-policy": "same-origin",
}
_LISTED_NUMBERS = 8
_UNITS = ((86400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))


class Cell(NamedTuple):
    name: str
    pieces: list[str]
    """Its text. Every second piece is a word that moved the decision."""
    matters: bool


def page(call: Call, name: str, status: int = 200, /, **context: Any) -> Response:
    html = _templates.get_template(f"{name}.html").render(context, caller_=call.caller, page=name)
    return HTMLResponse(html, status, _HEADERS)


def go_to(path: str, **query: Any) -> Response:
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return RedirectResponse(f"{path}?{given}" if given else path, 303, _HEADERS)


def error_page(call: Call, refusal: Refusal) -> Response:
    """A refusal as people get it."""
    home = "../" * (call.request.scope["raw_path"].count(b"/") - 1) or "./"
    name = "signin" if refusal.status == 401 else "refused"
    return page(call, name, refusal.status, problem=sentence(refusal), home=home)


Page = partial(Endpoint, on_error=error_page)


def sentence(error: object) -> str:
    text = str(error).rstrip()
    return text[:1].upper() + text[1:] + "." * (not text.endswith((".", "?")))


def label_names(state: State) -> list[str]:
    """In an order that tells nothing about any row, and stays the same from one to the next."""
    names = {label_key(name) or name: label_text(name) or "" for name in state.labels.names}
    return natsorted(names.values(), key=str.casefold)


def cells_of(row: dict[str, Any], reasons: Iterable[dict[str, Any]]) -> list[Cell]:
    words: dict[str, list[str]] = {}
    for reason in reasons:
        own = words.setdefault(name_key(reason["column"]), [])
        own += [re.escape(word) for word in re.findall(r"\w+", reason.get("word") or "")]
    found = []
    for name, cell in row.items():
        marked, text = "|".join(words.get(name_key(name), ())), shown(cell)
        pieces = re.split(rf"(?<!\w)({marked})(?!\w)", text, flags=re.I) if marked else [text]
        found.append(Cell(name, pieces, name_key(name) in words))
    return found


def shown(cell: Any) -> str:
    if isinstance(cell, list) and len(cell) > _LISTED_NUMBERS and type(cell[0]) in (int, float):
        return f"{json.dumps(cell[:_LISTED_NUMBERS])[:-1]}, … {len(cell):,} in all]"
    if isinstance(cell, str):
        return without_controls(cell.replace("\r\n", "\n"))
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return "" if cell is None else json.dumps(cell, ensure_ascii=False)


def _duration(seconds: float) -> str:
    size, unit = next((each for each in _UNITS if seconds >= 2 * each[0]), _UNITS[-1])
    return f"{(count := int(seconds // size)):,} {unit}" + "s" * (count != 1)


_templates = templates("demur.service")
_templates.auto_reload = False
_templates.filters |= {"shown": shown, "duration": _duration}
_templates.globals |= {"script": Markup(_SCRIPT), "limits": limits}
for _name in _templates.list_templates(["html", "css"]):  # So that no page is slow the first time.
    _templates.get_template(_name)
