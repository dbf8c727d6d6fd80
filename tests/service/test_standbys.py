"""Real servers share a state in PostgreSQL, while they and the database are stopped and killed."""

import os
import signal
import socket
import threading
import time
from contextlib import closing, suppress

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


class Cable:
    """A relay to a local port. While it is cut it passes nothing on, and closes nothing."""

    def __init__(self, port):
        self._listener, self._ends, self.is_cut = socket.create_server(("127.0.0.1", 0)), [], False
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def mend(self):
        """Break the connections that were cut, and let new ones through."""
        while self._ends:
            with suppress(OSError), self._ends.pop() as end:
                end.shutdown(socket.SHUT_RDWR)
        self.is_cut = False

    def close(self):
        self._ends.append(self._listener)
        self.mend()

    def _accept(self, port):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                try:
                    far = socket.create_connection(("127.0.0.1", port))
                except OSError:
                    near.close()
                    continue
                self._ends += near, far
                for pair in (near, far), (far, near):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._relay, args=pair, daemon=True).start()

    def _relay(self, source, target):
        with suppress(OSError):
            while (data := source.recv(65536)) and not self.is_cut:
                target.sendall(data)
        with suppress(OSError):
            if not self.is_cut:
                target.shutdown(socket.SHUT_RDWR)


@pytest.mark.slow
def test_the_history_is_an_unbroken_servers_whatever_befalls_the_leader(postgres, serve):
    def leads(server):
        until(lambda: role(server) == "leader", 60)
        traffic.goes_on()

    trained(Classifier(feedback="reviewed", audit=0.2))
    copy_state("s.demur", address := postgres.address("failing"))
    with closing(Cable(postgres.port)) as cable:
        first = serve("--drain 0", f"serve {postgres.address('failing', cable.port)}")
        second = serve("--drain 1", f"serve {address}")
        assert [role(first), role(second)] == ["leader", "standby"]
        traffic = Traffic([first, second])
        traffic.goes_on()

        os.kill(first.process.pid, signal.SIGSTOP)
        leads(second)
        os.kill(first.process.pid, signal.SIGCONT)
        until(lambda: role(first) == "standby")
        traffic.goes_on()

        traffic.failures.clear()  # A rolling restart.
        assert second.stop() == 0 and role(first) == "leader"
        traffic.servers.append(third := serve("--drain 0", f"serve {address}"))
        traffic.goes_on()
        assert not traffic.failures

        cable.is_cut = True
        until(lambda: role(third) == "leader")
        cable.mend()
        until(lambda: role(first) == "standby")
        traffic.goes_on()

        third.kill()
        leads(first)

        postgres.crash()
        postgres.start()
        traffic.agrees_with_an_unbroken_server(address, serve)
    assert PASSWORD not in first.log + second.log + third.log


@pytest.mark.slow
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
