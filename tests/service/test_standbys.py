"""Real servers share a state in PostgreSQL, while they and the database are stopped and killed."""

import os
import signal
import threading
import time
from contextlib import closing
from itertools import count

import httpx
import pytest

from demur import Classifier, Keyed, Scored, load
from demur.errors import StorageError
from demur.runtime.copying import copy_state
from demur.storage.documents import Documents
from demur.storage.election import ElectionQueries, claim
from demur.storage.locations import locate
from tests.postgres import PASSWORD, Relay
from tests.runtime.streams import day, future
from tests.service.harness import role, trained, until

STEP = 10  # Rows a request.


class Traffic(threading.Thread):
    """Rows and late labels in one order. Each request is sent until some server acknowledges it."""

    def __init__(self, servers):
        super().__init__(daemon=True)
        self.servers, self.acknowledged, self.failures, self.is_ending = servers, [], [], False
        self.start()

    def run(self):
        late = [[], [], []]
        for turn in count():
            if self.is_ending:
                return
            new = list(zip(*day(STEP, seed=3 + turn, first=5001 + STEP * turn), strict=True))
            late.append([{"id": id, "label": label} for _, label, id in new])
            self.send("/decide", [{"id": id, "row": row} for row, _, id in new])
            self.send("/label", late.pop(0))
            time.sleep(0.1)

    def send(self, path, items):
        while items:
            for server in list(self.servers):
                if not role(server, seconds=1):  # As a load balancer would find.
                    continue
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
        before = len(self.acknowledged)
        until(lambda: len(self.acknowledged) > before + requests)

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


@pytest.mark.slow
def test_the_history_is_an_unbroken_servers_whatever_befalls_the_leader(postgres, serve):
    def leads(server):
        until(lambda: role(server) == "leader")
        traffic.goes_on()

    trained(Classifier(feedback="reviewed", audit=0.2))
    copy_state("s.demur", address := postgres.address("failing"))
    with closing(Relay(postgres.port)) as relay:
        first = serve("--drain 0", f"serve {postgres.address('failing', relay.port)}")
        second = serve("--drain 3", f"serve {address}")
        assert [role(first), role(second)] == ["leader", "standby"]
        traffic = Traffic([first, second])
        traffic.goes_on()

        os.kill(first.process.pid, signal.SIGSTOP)
        leads(second)
        os.kill(first.process.pid, signal.SIGCONT)
        until(lambda: role(first) == "standby")
        traffic.goes_on()

        traffic.failures.clear()  # A rolling restart.
        assert second.stop() == 0 and "no longer leads: it is stopping" in second.log
        leads(first)
        traffic.servers.append(third := serve("--drain 0", f"serve {address}"))
        traffic.goes_on()
        assert not traffic.failures

        relay.cut()
        until(lambda: role(third) == "leader")
        relay.mend()
        relay.reset_lost()
        until(lambda: role(first) == "standby")
        traffic.goes_on()

        third.kill()
        leads(first)

        postgres.crash()
        postgres.start()
        traffic.agrees_with_an_unbroken_server(address, serve)
    assert PASSWORD not in first.log + second.log + third.log


@pytest.mark.slow
def test_a_server_recovers_from_connections_that_stay_silent_for_ever(postgres, serve):
    trained(Scored("a"), address := postgres.address("silent"))
    with closing(Relay(postgres.port)) as relay:
        leader = serve("--drain 0", f"serve {address}")
        standby = serve("--drain 0", f"serve {postgres.address('silent', relay.port)}")
        before = leader.decide([{"a": 0.5}], ["before"])
        relay.cut()
        relay.mend()
        leader.kill()
        until(lambda: role(standby) == "leader")
        assert standby.decide([{"a": 0.5}], ["before"]) == before
        assert standby.get("/decisions/before").status_code == 200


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
