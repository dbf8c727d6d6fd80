"""The real server on loopback, and states for it to serve."""

import multiprocessing
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from unittest.mock import patch

import httpx

from tests.runtime.streams import day
from tests.service import forked

ROOT = Path(__file__).parents[2]
TOKEN = "a-token-that-no-log-may-hold"

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([forked.__name__])


class Server:
    def __init__(self, line, folder, token=TOKEN, **environment):
        self.folder, self._log = folder, NamedTemporaryFile()  # noqa: SIM115
        arguments = line.split()
        if "--port" not in arguments and "demo" not in arguments:
            arguments += ["--port", "0"]
        environment |= {"DEMUR_TOKEN": token} if token else {}
        self.process = _processes.Process(
            target=forked.run, args=(arguments, folder, environment, self._log.name), daemon=False
        )
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        with patch.dict(os.environ, PYTHONPATH=path):
            self.process.start()
        until(lambda: "The token is in" in self.log or not self.process.is_alive(), 600)
        if found := re.search(r"(http://\S+?)/\w*#token=\S+", self.log):
            self.link, self.url = found[0], found[1]
            place = re.search("The token is in (.*)", self.log)[1]
            self.token = token or Path(folder, place).read_text().strip()
            self.client = self.client_for(self.token)
            self.get, self.post = self.client.get, self.client.post

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def client_for(self, token=None):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        # By default, httpx reuses an idle connection up to the moment when Uvicorn closes it.
        limits = httpx.Limits(keepalive_expiry=1)
        return httpx.Client(
            base_url=self.url,
            headers=headers,
            timeout=120,
            limits=limits,
            trust_env=False,
            verify=False,
        )

    def decide(self, rows, ids):
        items = [{"id": id, "row": row} for id, row in zip(ids, rows, strict=True)]
        return self.post("/decide", json=items).raise_for_status().json()

    def label(self, ids, labels, **more):
        items = [{"id": id, "label": x, **more} for id, x in zip(ids, labels, strict=True)]
        return [each["outcome"] for each in self.post("/label", json=items).json()]

    def invite(self, name):
        """A new reviewer's link."""
        location = self.post("/reviewers", data={"name": name}).headers["location"]
        return f"{self.url}/review#token={location.partition('#invitation=')[2]}"

    def metrics(self):
        lines = self.get("/metrics").raise_for_status().text.splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in pairs}

    def stop(self):
        self.process.terminate()
        self.process.join(60)
        return self.process.exitcode

    def kill(self):
        self.process.kill()
        self.process.join()


def role(server, seconds=60):
    """What a server that is ready calls itself. None if it is not ready, or does not reply."""
    with suppress(httpx.TransportError):
        if (reply := server.get("/readyz", timeout=seconds)).is_success:
            return reply.json()["status"]
    return None


def until(condition, seconds=90):
    """Wait for a condition. The limit is only there to end a test that has failed."""
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "it never came"
        time.sleep(0.02)
    return found


def trained(model, path="s.demur", waiting=0):
    """Saves it with a history, and with so many rows that have no label. Gives those rows."""
    rows, labels, ids = day(1500)
    model.replay(rows, labels, ids=ids)
    later = day(waiting, seed=1, first=2001)
    if waiting:
        model.replay(later[0], ids=later[2])
    model.save(path)
    return later
