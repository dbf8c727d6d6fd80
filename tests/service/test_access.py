"""Closed by default: who may ask for what, and where no token may be found."""

import stat
from pathlib import Path

import pytest

from demur import Scored
from demur.service import access, api, pages
from tests.service.harness import trained

REQUESTS = {(e.method, e.path.replace("{id:path}", "r1")) for e in api.ENDPOINTS + pages.ENDPOINTS}
OF_REVIEWERS = {("GET", "/"), ("GET", "/review"), ("GET", "/session")}
OF_REVIEWERS |= {("POST", path) for path in ("/review", "/skip", "/undo", "/hold", "/signout")}


def signed_in(server, link, **headers):
    client = server.client_for()
    reply = client.post("/signin", data={"token": link}, headers=headers)
    assert reply.status_code == 303
    return client, reply.headers["set-cookie"]


def allowed(client):
    return {
        request
        for request in sorted(REQUESTS, key=lambda request: request[1] == "/signout")
        if client.request(*request).status_code not in (401, 403)
    }


def test_the_token_is_made_once_kept_private_and_not_logged(serve):
    server = serve("--score a", token=None)
    assert stat.S_IMODE(Path("s.demur.token").stat().st_mode) == 0o600
    assert server.url.startswith("http://127.0.0.1:") and len(server.token) > 40
    assert signed_in(server, server.link)[0].get("/").status_code == 200
    assert server.client_for(server.link.partition("=")[2]).get("/queue").status_code == 401
    server.stop()
    again = serve(token=None)
    assert again.token == server.token
    assert again.client_for().post("/signin", data={"token": server.link}).status_code == 401


def test_a_link_that_may_be_logged_and_a_session_expire(serve):
    server = serve("--score a", PASS_MINUTES="0", SESSION_SECONDS="0")
    assert server.client_for().post("/signin", data={"token": server.link}).status_code == 401
    client, _ = signed_in(server, server.token)
    assert client.cookies and client.get("/queue").status_code == 401


def test_a_session_outlasts_a_restart_but_not_a_new_token(serve):
    server = serve("--score a")
    client, cookie = signed_in(server, server.invite("night shift"))
    for token, status in (server.token, 200), ("another", 401):
        server.stop()
        server = serve(f"--port {server.url.rpartition(':')[2]}", token=token)
        assert client.get("/session").status_code == status
    assert cookie.partition("=")[2][:40].encode() not in Path("s.demur").read_bytes()


@pytest.mark.slow
def test_each_role_gets_its_own_requests_and_no_others(serve):
    trained(Scored("a"), waiting=50)
    server = serve()
    link = server.invite("night shift")
    token, health = (
        link.partition("#token=")[2],
        {("GET", "/healthz"), ("GET", "/readyz"), ("GET", "/static/{version}/{name}")},
    )
    for stranger in (None, "wrong", access.digest(token)):
        assert allowed(server.client_for(stranger)) == health
    assert allowed(server.client) == REQUESTS - {("POST", "/signin")}
    assert allowed(server.client_for(token)) == OF_REVIEWERS | health
    assert allowed(signed_in(server, link)[0]) == OF_REVIEWERS | health
    assert server.post("/reviewers", data={"name": "Admin"}).status_code == 409

    server.stop()
    stored = b"".join(path.read_bytes() for path in Path().glob("s.demur*"))
    assert token.encode() not in stored and server.token.encode() not in stored
    assert token not in server.log
    server = serve()
    reviewer, cookie = signed_in(server, link)
    assert token not in cookie and reviewer.get("/review").status_code == 200
    server.post("/revoke", data={"name": "night shift"})
    assert allowed(reviewer) == allowed(server.client_for(token)) == health


def test_cookies_are_guarded_and_cross_site_writes_refused(serve):
    server = serve("--score a")
    client, cookie = signed_in(server, server.token)
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and server.token not in cookie
    assert "path=" not in cookie.lower()  # So browsers keep it to the folder that it came from.
    for asked in ("//example.org", "https://example.org", "\\example.org"):
        reply = client.post("/signin", data={"token": server.token, "next": asked})
        assert reply.headers["location"] == "./"
    proxied = {"origin": "https://demur.example", "sec-fetch-site": "same-origin"}
    assert "Secure" in signed_in(server, server.token, **proxied)[1]
    for headers in (
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ):
        for method, path in REQUESTS:
            assert (
                method == "GET" or client.request(method, path, headers=headers).status_code == 403
            )
    own = client.post("/decide", json={"row": {"a": 1}}, headers={"origin": server.url})
    assert own.json()["id"] == 1
