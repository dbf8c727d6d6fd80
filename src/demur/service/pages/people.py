"""Signing in and out, and reviewers' links."""

from collections.abc import Callable

from starlette.responses import Response

from demur.features.cells import fold
from demur.service.access import ADMIN, REVIEWERS, digest, new_token
from demur.service.endpoints import Call, cookie_name
from demur.service.limits import MAX_NAME, MAX_SIGN_IN, Refusal
from demur.service.pages.rendering import Page, go_to, page
from demur.store.state import State

_COOKIE_SECONDS = 30 * 86400


async def sign_in(call: Call) -> Response:
    """Takes a token, or a whole link."""
    token = call.form.get("token", "").rpartition("#token=")[2].strip()
    if (cookie := call.service.access.sign_in(token)) is None:
        problem = "That link or token is wrong, has expired, or was revoked."
        return page(call, "signin", 401, problem=problem, tried=True)
    response = go_to("review" if call.form.get("next") == "review" else "./")
    is_https = call.request.headers.get("origin", "").startswith("https:")
    name = cookie_name(call.request)
    response.set_cookie(name, cookie, _COOKIE_SECONDS, secure=is_https, httponly=True)
    return response


async def sign_out(call: Call) -> Response:
    await call.service.view(lambda _: call.service.queue.release(call.caller.session))
    response = go_to("./")
    response.delete_cookie(cookie_name(call.request), httponly=True)
    return response


async def show(call: Call) -> Response:
    return _page(call)


async def add(call: Call) -> Response:
    name, token = call.form.get("name", "").strip(), new_token()
    if not (0 < len(name) <= MAX_NAME and name.isprintable()):
        raise Refusal(422, f"a name takes 1 to {MAX_NAME} printable characters")

    def added(reviewers: dict[str, str]) -> dict[str, str]:
        if fold(name) in map(fold, [ADMIN, *reviewers]):
            raise Refusal(409, f"the name {name!r} is taken. To renew a link, first revoke it")
        return reviewers | {name: digest(token)}

    await _change(call, added)
    return _page(call, name, token)


async def revoke(call: Call) -> Response:
    name = call.form.get("name")
    await _change(call, lambda reviewers: {n: own for n, own in reviewers.items() if n != name})
    return go_to("reviewers")


async def _change(call: Call, change: Callable[[dict[str, str]], dict[str, str]]) -> None:
    def work(state: State) -> dict[str, str]:
        state.record.set(REVIEWERS, reviewers := change(state.record.get(REVIEWERS) or {}))
        return reviewers

    call.service.access.admit(await call.service.writer.run(work))


def _page(call: Call, added: str | None = None, token: str | None = None) -> Response:
    names = sorted(call.service.access.reviewers, key=str.casefold)
    link = token and f"{call.request.base_url}review#token={token}"
    return page(call, "reviewers", names=names, added=added, link=link)


ENDPOINTS = [
    Page("POST", "/signin", sign_in, "anyone", MAX_SIGN_IN),
    Page("POST", "/signout", sign_out, "reviewer"),
    Page("GET", "/reviewers", show),
    Page("POST", "/reviewers", add),
    Page("POST", "/revoke", revoke),
]
