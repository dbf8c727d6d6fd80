"""API tokens, single sign-on, webhooks, the log and the client, against a real server."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import numpy as np
import pytest
from standardwebhooks import Webhook

from demur import Client, Scored, load
from demur.client import Refused, Unavailable
from demur.runtime.copying import copy_state
from tests.postgres import free_port
from tests.runtime.streams import day
from tests.service.harness import TOKEN, trained, until

ROW = {"id": "new", "row": {"a": 0.5}}
NEEDS = {
    "decide": ("POST", "/decide", ROW),
    "label": ("POST", "/label", {"id": "new", "label": "ham"}),
    "read": ("GET", "/verdicts", None),
    "metrics": ("GET", "/metrics", None),
    "admin": ("GET", "/tokens", None),
}
REVOCATION_SECONDS = 1.05  # A revoked token is refused after at most a second.
SECRET = "whsec_" + base64.b64encode(b"24 bytes, or a few more of them").decode()


@pytest.mark.slow
def test_a_token_may_do_only_what_its_scopes_say(serve, demur):
    server = serve("--score a --labels spam,ham")
    for scope in NEEDS:
        made = server.post("/tokens", json={"name": f"for {scope}", "scopes": [scope]}).json()
        client = server.client_for(made["token"])
        for needed, (method, path, body) in NEEDS.items():
            status = client.request(method, path, json=body).status_code
            assert status == (200 if scope in (needed, "admin") else 403), (scope, path)
        assert client.get("/review").status_code == (200 if scope == "admin" else 403)
        assert client.post("/signin", data={"token": made["token"]}).status_code == 401
    assert server.client.delete("/tokens/for admin").status_code == 200
    time.sleep(REVOCATION_SECONDS)
    assert client.get("/tokens").status_code == 401
    for body in ({"name": "For Read", "scopes": ["read"]}, {"name": "x", "scopes": ["all"]}):
        assert server.post("/tokens", json=body).status_code == 422

    secret = demur.text("token add s.demur scraper --scope metrics").strip()
    assert server.client_for(secret).get("/metrics").status_code == 200
    assert demur("token list s.demur")["tokens"] == server.get("/tokens").json()
    demur("token revoke s.demur scraper")
    time.sleep(REVOCATION_SECONDS)
    refusal = server.client_for(secret).get("/metrics")
    assert refusal.status_code == 401 and "revoked" in refusal.json()["error"]
    assert "no token is called" in demur.refusal("token revoke s.demur scraper")
    server.stop()
    assert secret not in server.log
    lines = [json.loads(line) for line in server.log.splitlines() if line.startswith("{")]
    changes = [(x["method"], x["caller"]) for x in lines if x.get("status") == 200]
    assert changes == [("POST", "admin")] * len(NEEDS) + [("DELETE", "admin")]
    with open("s.demur", "rb") as state:
        assert secret.encode() not in state.read()


def test_a_name_is_believed_only_from_the_proxy(postgres, serve, demur):
    flags = "--score a --user-header X-User --trusted-proxy 127.0.0.2 --admin-user boss"
    address = postgres.address()
    for server in (serve(flags, f"serve {address}") for _ in range(2)):  # A leader and a standby.
        transport = httpx.HTTPTransport(local_address="127.0.0.2")
        proxy = httpx.Client(base_url=server.url, transport=transport, trust_env=False)
        name = {"x-user": "né".encode()}
        assert proxy.get("/session", headers=name).json() == {"name": "né"}
        assert proxy.get("/queue", headers=name).status_code == 403
        assert proxy.get("/queue", headers={"x-user": "boss"}).status_code == 200
        assert proxy.get("/session", headers={"x-user": "Admin"}).status_code == 403
        assert proxy.get("/session", headers=[("x-user", "boss")] * 2).status_code == 401
        assert proxy.get("/session").status_code == 401
        claims = {
            "x-user": "boss",
            "x-forwarded-for": "127.0.0.2",
            "demur-forwarded": "0 127.0.0.2",
        }
        assert server.client_for().get("/session", headers=claims).status_code == 401
    assert "needs --trusted-proxy" in demur.refusal("serve s.demur --user-header X-User")


@pytest.fixture
def receiver():
    """It verifies each message with the standard's own library, and gives the listed statuses."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            message = Webhook(SECRET).verify(body, dict(self.headers))
            status = server.statuses.pop(0) if server.statuses else 204
            server.tries.append((self.path, self.headers["webhook-id"], status, message))
            self.send_response(status)
            self.send_header("location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.tries, server.statuses = [], []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_webhooks_come_in_order_despite_failures_and_a_kill(serve, receiver, demur):
    def accepted(kind):
        found = {id: x for _, id, status, x in receiver.tries if status == 204 and kind in id}
        return list(found.values())

    _, labels, ids = trained(Scored("a"), waiting=1600)
    flags = f"--webhook http://127.0.0.1:{receiver.server_port}/hook"
    assert "DEMUR_WEBHOOK_SECRET" in demur.refusal(f"serve s.demur {flags}")
    server = serve(flags, DEMUR_WEBHOOK_SECRET=SECRET)
    alerts = until(lambda: accepted("alert"))
    assert (alerts[0]["type"], alerts[0]["data"]["kind"]) == ("alert.raised", "labels-stopped")
    receiver.statuses += [204, 307, 204, *[500] * 50]
    server.label(ids[-6:], labels[-6:], reviewer="night shift")
    until(lambda: receiver.tries[-1][2] == 500)
    server.kill()
    receiver.statuses.clear()
    server = serve(flags, DEMUR_WEBHOOK_SECRET=SECRET)
    until(
        lambda: len(accepted("verdict")) == 6 and accepted("alert")[-1]["type"] == "alert.cleared"
    )
    assert [message["data"] for message in accepted("verdict")] == server.get("/verdicts").json()
    assert {path for path, *_ in receiver.tries} == {"/hook"}


def test_the_log_is_json_without_cells(serve):
    server = serve("--score a --log-level debug")
    server.post("/decide", json={"id": "hunter1", "row": {"a": 0.5, "note": "hunter2"}})
    server.post("/decide", json={"id": "hunter1", "row": {"a": "hunter3"}})
    server.get("/decisions/hunter1?explain=hunter4")
    server.stop()
    lines = [json.loads(line) for line in server.log.splitlines() if line.startswith("{")]
    assert [(x["message"], x.get("path"), x.get("status")) for x in lines] == [
        ("serving", None, None),
        ("request", "/decide", 200),
        ("request", "/decide", 409),
        ("request", "/decisions/{id:path}", 422),
        ("stopping", None, None),
        ("stopped", None, None),
    ]
    assert "hunter" not in server.log


def test_the_client_is_like_a_model_and_outlasts_a_restart(serve):
    trained(Scored("a"))
    copy_state("s.demur", "same.demur")
    model, server, port = load("same.demur"), serve(), free_port()
    restart = threading.Thread(target=serve, args=[f"--port {port}"])
    with Client(
        [f"http://127.0.0.1:{port}", server.url], TOKEN, timeout=60, patience=120
    ) as client:
        for at, (row, label, id) in enumerate(zip(*day(6, 1, 5000), strict=True)):
            if at == 3:
                server.kill()
                restart.start()
            ours = client.decide(row | {"a": np.float64(row["a"])}, id, probabilities=True)
            assert ours._asdict() == model.decide(row, id, probabilities=True)._asdict()
            assert client.label(id, label) is model.label(id, label)
        assert client.decide(row).id == model.decide(row).id
        with pytest.raises(Refused) as refusal:
            client.decide({"a": 0.123}, id)
        assert refusal.value.status == 409
    restart.join()
    with pytest.raises(Unavailable):
        Client(server.url, TOKEN, patience=0.1).label(id, label)
