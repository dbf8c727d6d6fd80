"""Signing in and out."""

import re

from starlette.responses import Response

from demur.service.access import SESSION_SECONDS, Caller
from demur.service.endpoints import Call, Endpoint, json
from demur.service.limits import MAX_SIGN_IN, Refusal
from demur.service.pages.cells import short
from demur.service.pages.rendering import Page, go_to, set_cookie

_OWN_PAGE = re.compile(r"[a-z]*(\?[!-~]*)?")  # So that signing in never leads to another site.


async def sign_in(call: Call) -> Response:
    """Sign in with a token or a whole link, and return to the page that was asked for."""
    access, form = call.service.access, call.form
    token = form.get("token", "").rpartition("#token=")[2].strip()
    if (name := await access.by_link(token)) is None:
        raise Refusal(401, "that link or token is wrong, has expired, or was revoked")
    asked = form.get("next", "")
    response = go_to(f"./{asked}" if _OWN_PAGE.fullmatch(asked) else "./")
    if current := await access.by_cookie(call.cookie):
        if current.name == name:  # The session goes on, and so keeps the row that it holds.
            return response
        if "switch" not in form:
            message = (
                f"this browser is signed in as {short(current.name)}, and that link is for "
                f"{short(name)}. To be both, open the link in a private window"
            )
            raise Refusal(409, message, "switch")
        await _end_session(call, current)
    is_https = call.request.headers.get("origin", "").startswith("https:")
    cookie = await access.sign_in(name, token)
    set_cookie(response, call.cookie_name, cookie, SESSION_SECONDS, is_https)
    return response


async def sign_out(call: Call) -> Response:
    """End the session on the server, and delete its cookie."""
    await _end_session(call, call.caller)
    response = go_to("./", "You have signed out.")
    set_cookie(response, call.cookie_name, "", 0)
    return response


async def session(call: Call) -> Response:
    """Tell an open page that its session still lasts."""
    return json({"name": call.caller.name})


async def _end_session(call: Call, caller: Caller) -> None:
    await call.service.access.sign_out(caller)
    await call.service.view(lambda _: call.service.queue.release(caller.session))


ENDPOINTS = [
    Page("POST", "/signin", sign_in, "anyone", MAX_SIGN_IN),
    Page("POST", "/signout", sign_out, "reviewer"),
    Endpoint("GET", "/session", session, "reviewer"),
]
