"""Real servers share a state in PostgreSQL, while they and the database are stopped and killed."""

import os
import signal
import socket
import threading
import time
from contextlib import contextmanager, suppress

import httpx
import pytest

from demur import Classifier, Keyed, Scored, load
from demur.errors import StorageError
from demur.runtime.copying import copy_state
from demur.storage.documents import Documents
from demur.storage.election import ElectionQueries, claim
from demur.storage.locations import locate
from tests.postgres import PASSWORD
from tests.runtime.streams import day, future
from tests.service.harness import trained, until

STEP = 10  # Rows a request.


def role(server):
    try:
        return server.get("/readyz", timeout=1).json().get("status")
    except httpx.TransportError:
        return None


class Traffic(threading.Thread):
    """Rows and late labels in one order. Each request is sent until some server acknowledges it."""

    def __init__(self, servers):
        super().__init__(daemon=True)
        self.servers, self.acknowledged, self.failures, self.is_ending = servers, [], [], False
        self.start()

    def run(self):
        (rows, labels, ids), at = day(10_000, seed=3, first=5001), 0
        while not self.is_ending:
            new, old = range(at, at + STEP), range(max(at - 3 * STEP, 0), max(at - 2 * STEP, 0))
            self.send("/decide", [{"id": ids[n], "row": rows[n]} for n in new])
            self.send("/label", [{"id": ids[n], "label": labels[n]} for n in old])
            at += STEP
            time.sleep(0.1)

    def send(self, path, items):
        while items:
            for server in filter(role, list(self.servers)):
                try:
                    reply = server.post(path, json=items, timeout=20).raise_for_status()
                except httpx.HTTPError as error:
                    self.failures.append(error)
                else:
                    self.servers.append(self.servers.pop(0))
                    return self.acknowledged.append((path, items, reply.json()))
            time.sleep(0.02)
        return None

    def goes_on(self, requests=6):
        count = len(self.acknowledged)
        until(lambda: len(self.acknowledged) > count + requests, 60)

    def agrees_with_an_unbroken_server(self, address, serve):
        self.goes_on()
        self.is_ending = True
        self.join()
        unbroken = serve()
        for path, items, replies in self.acknowledged:
            expected = unbroken.post(path, json=items).json()
            assert path == "/label" or replies == expected
        for server in [unbroken, *self.servers]:
            assert not server.process.is_alive() or server.stop() == 0
        ours, theirs = load(address), load("s.demur")
        assert ours.export().drop_columns("batch") == theirs.export().drop_columns("batch")
        assert future(ours) == future(theirs)


@pytest.fixture
def shared(postgres):
    """The address of a trained state, of which s.demur is a copy."""
    trained(Classifier(feedback="reviewed", audit=0.2))
    copy_state("s.demur", address := postgres.address())
    return address


@contextmanager
def cable(port):
    """A relay to a local port. Once its event is set it passes nothing on, and closes nothing."""
    cut, sockets = threading.Event(), [socket.create_server(("127.0.0.1", 0))]

    def relay(source, target):
        with suppress(OSError):
            while (data := source.recv(65536)) and not cut.is_set():
                target.sendall(data)
            if not cut.is_set():
                target.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                ends = [sockets[0].accept()[0], socket.create_connection(("127.0.0.1", port))]
                sockets.extend(ends)
                for pair in ends, ends[::-1]:
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=relay, args=pair, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield sockets[0].getsockname()[1], cut
    finally:
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


def test_a_leader_that_is_paused_and_then_one_that_is_killed(shared, serve):
    first, second = (serve("--drain 0", f"serve {shared}") for _ in range(2))
    assert [role(first), role(second)] == ["leader", "standby"]
    traffic = Traffic([second])
    traffic.goes_on(24)
    os.kill(first.process.pid, signal.SIGSTOP)
    until(lambda: role(second) == "leader")
    traffic.goes_on()
    os.kill(first.process.pid, signal.SIGCONT)
    until(lambda: role(first) == "standby")
    traffic.servers.append(first)
    traffic.goes_on(24)
    second.kill()
    traffic.agrees_with_an_unbroken_server(shared, serve)
    assert PASSWORD not in first.log + second.log


def test_a_leader_that_is_cut_off_and_a_database_that_crashes(shared, postgres, serve):
    with cable(postgres.port) as (port, cut):
        first = serve(command=f"serve {shared.replace(str(postgres.port), str(port))}")
        second = serve("--drain 0", f"serve {shared}")
        traffic = Traffic([second])
        traffic.goes_on()
        cut.set()
        until(lambda: role(second) == "leader")
        traffic.goes_on()
    until(lambda: "no longer leads" in first.log)
    first.kill()
    postgres.crash()
    postgres.start()
    traffic.agrees_with_an_unbroken_server(shared, serve)


def test_a_rolling_restart_fails_no_request(shared, serve):
    servers = [serve("--drain 1", f"serve {shared}") for _ in range(2)]
    traffic = Traffic(list(servers))
    for old in servers:
        traffic.goes_on()
        assert old.stop() == 0
        traffic.servers.append(serve("--drain 0", f"serve {shared}"))
    traffic.agrees_with_an_unbroken_server(shared, serve)
    assert not traffic.failures


def test_a_standby_serves_the_pages(postgres, serve):
    trained(Keyed(Scored("a", max_error=0.01), "kind"), waiting=50)
    copy_state("s.demur", address := postgres.address())
    leader, standby = (serve(command=f"serve {address}") for _ in range(2))
    browser = standby.client_for()
    browser.post("/signin", data={"token": standby.link})
    for page in ("/", "/review", "/batches", "/reviewers", "/decisions", "/verdicts", "/queue"):
        assert browser.get(page).status_code == 200
    assert browser.get(f"{leader.url}/").status_code == 200
    file = {"file": ("labels.csv", b"id,label\nr2001,ham\n")}
    assert "r2001" in browser.post("/upload", files=file, follow_redirects=True).text
    assert standby.get("/decisions/r2001").json() == leader.get("/decisions/r2001").json()
    assert (leader.metrics()["demur_leader"], standby.metrics()["demur_leader"]) == (1, 0)


def test_a_deposed_leader_cannot_commit_what_it_had_begun(postgres):
    trained(Scored("a"), address := postgres.address())
    old, new, watcher = (locate(address).session() for _ in range(3))
    term = claim(old, "http://127.0.0.1:1")
    old.begin(write=True)
    Documents(old).put("written by", "the old leader")
    assert claim(new, "http://127.0.0.1:2") is None
    ElectionQueries(watcher).depose(term)
    assert until(lambda: claim(new, "http://127.0.0.1:2")) == term + 1
    with pytest.raises(StorageError):
        old.commit()
    old.begin(write=False)
    assert Documents(old).get("written by") is None
    old.rollback()
    with pytest.raises(StorageError, match="was lost"):
        old.begin(write=True)
    for session in (old, new, watcher):
        session.close()
