"""Whatever was acknowledged outlives the process, however that ends."""

import os
import random
import re
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count
from threading import Event

import httpx
import pytest

from demur import Scored, load
from demur.runtime.reader import reading
from tests.cli.harness import COMMAND
from tests.runtime.streams import future
from tests.service.harness import TOKEN, trained

KILLS, CLIENTS = 30, 8


class Client:
    """It decides and labels rows, and after a failure sends the same request again."""

    def __init__(self, name):
        self.decisions, self.labels = {}, {}
        self._requests, self._unanswered = self._all(name, random.Random(name)), None

    def work(self, client, started):
        with client, suppress(httpx.TransportError):
            while True:
                is_retry = self._unanswered is not None
                path, items = self._unanswered = self._unanswered or next(self._requests)
                replies = client.post(path, json=items).raise_for_status().json()
                if path == "/decide":
                    self.decisions |= {
                        x["id"]: (x["guess"], x["risk"], x["reason"]) for x in replies
                    }
                else:
                    allowed = {"learned", "repeated"} if is_retry else {"learned"}
                    assert {reply["outcome"] for reply in replies} <= allowed
                    self.labels |= {item["id"]: item["label"] for item in items}
                self._unanswered = None
                started.set()

    def _all(self, name, chance):
        for turn in count():
            scores = {
                f"{name}-{turn}-{n}": chance.gauss() for n in range(chance.choice([1, 1, 60]))
            }
            yield "/decide", [{"id": id, "row": {"a": score}} for id, score in scores.items()]
            truth = {
                id: "spam" if a + chance.gauss() / 3 > 0 else "ham" for id, a in scores.items()
            }
            yield "/label", [{"id": id, "label": label} for id, label in truth.items()][:20]


def under_load(server, clients, seconds, end):
    started = Event()
    with ThreadPoolExecutor(CLIENTS) as threads:
        working = [threads.submit(c.work, server.client_for(TOKEN), started) for c in clients]
        started.wait(60)
        time.sleep(seconds)
        ended = end()
    for work in working:
        work.result()
    return ended


def check_record(clients):
    with closing(sqlite3.connect("s.demur")) as database:
        rows = database.execute("SELECT id, guess, risk, reason FROM rows").fetchall()
        labels = database.execute(
            "SELECT id, labels.label FROM labels JOIN rows ON rows.event = row"
        )
        labels = labels.fetchall()
    assert len(dict(labels)) == len(labels)
    for client in clients:
        assert client.decisions.items() <= {row[0]: row[1:] for row in rows}.items()
        assert client.labels.items() <= dict(labels).items()
    return len(rows), len(labels)


@pytest.mark.slow
def test_thirty_kills_under_load_lose_nothing_and_teach_nothing_twice(serve):
    clients, moments = list(map(Client, range(CLIENTS))), random.Random(0)
    for _ in range(KILLS):
        server = serve("--score a --feedback all")
        under_load(server, clients, moments.uniform(0, 0.15), server.kill)
    rows, labels = check_record(clients)
    assert labels > KILLS * CLIENTS
    model = load("s.demur")
    assert (model.rows, model.pending, model.outcomes["learned"]) == (rows, rows - labels, labels)

    # It is the model of one that was given the record's events once each, and never killed.
    unbroken = Scored("a")
    with closing(sqlite3.connect("s.demur")) as database:
        for _, id, score, label in database.execute(
            "SELECT event, id, cells ->> 'a', NULL FROM rows UNION ALL SELECT labels.event, id, "
            "NULL, labels.label FROM labels JOIN rows ON rows.event = row ORDER BY 1"
        ):
            unbroken.label(id, label) if label else unbroken.decide({"a": score}, id)
    assert future(model) == future(unbroken)


def test_sigterm_drains_and_saves(serve):
    clients, server = list(map(Client, range(CLIENTS))), serve("--score a --feedback all")
    assert under_load(server, clients, 0.3, server.stop) == 0
    assert not os.path.exists("s.demur-wal")
    rows, _ = check_record(clients)
    assert rows == sum(len(client.decisions) for client in clients)
    with reading("s.demur") as reader:
        assert reader.is_checkpointed


@pytest.mark.slow
def test_the_command_serves_and_a_live_state_can_be_backed_up():
    trained(Scored("a"))
    line = [*COMMAND, "serve", "s.demur", "--port", "0"]
    environment = os.environ | {"DEMUR_TOKEN": TOKEN}
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            url = re.fullmatch(r"Serving at (http://127.0.0.1:\d+)\n", process.stdout.readline())[1]
            with httpx.Client(
                headers={"authorization": f"Bearer {TOKEN}"}, trust_env=False
            ) as client:
                client.post(f"{url}/decide", json={"id": "live", "row": {"a": 1}}, timeout=60)
            with closing(sqlite3.connect("s.demur")) as database:
                database.execute("VACUUM INTO 'backup.demur'")
        finally:
            process.terminate()
    assert process.returncode == 0
    assert load("backup.demur").label("live", "spam") == "learned"
