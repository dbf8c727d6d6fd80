"""The service on loopback, beside a FastAPI endpoint that calls LightGBM and stores nothing.

python -m benchmarks.service [throughput] [latency] [million]

It needs wrk, and Linux for the processor time and memory of the servers.
"""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import httpx
import numpy as np
import psutil
import uvloop

import demur
from benchmarks.measure import print_table

TOKEN = "benchmark"
COLUMNS = [f"x{index}" for index in range(8)]
HISTORY = 20_000
SECONDS, ROUNDS = 5, 3
RATE, PACED_SECONDS, LABEL_DELAY = 500, 100, 200  # Long enough for two checkpoints.
MILLION = 1_000_000

# Every request has ids of its own and one of 1,000 rows. The baseline gets the same bodies.
_SCRIPT = """
local rows, count, prefix, size = {%s}, 0
function init(arguments) prefix, size = arguments[1], tonumber(arguments[2]) end
function request()
  local items = {}
  for index = 1, size do
    count = count + 1
    items[index] = '{"id":"' .. prefix .. count .. '","row":' .. rows[count %% #rows + 1] .. '}'
  end
  local body = size == 1 and items[1] or "[" .. table.concat(items, ",") .. "]"
  return wrk.format("POST", nil, {authorization = "Bearer %s"}, body)
end
"""


class Running(NamedTuple):
    url: str
    process: psutil.Process

    def seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])


def stream(count: int, seed: int) -> tuple[list[dict[str, float]], list[str]]:
    """Rows whose label depends on products of columns, so that trees have work to do."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, len(COLUMNS))).round(4)
    score = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3] + random.normal(0, 0.2, count)
    rows = [dict(zip(COLUMNS, cells, strict=True)) for cells in x.tolist()]
    return rows, np.where(score > 1, "fraud", "ok").tolist()


def baseline(port: int) -> None:
    """As lean as FastAPI gets: no models of the body, no thread pool, no log."""
    import lightgbm
    import uvicorn
    from fastapi import FastAPI, Request
    from fastapi.responses import JSONResponse

    def matrix(rows: list[dict[str, float]]) -> Any:
        return np.array([[row[name] for name in COLUMNS] for row in rows])

    rows, labels = stream(HISTORY, 0)
    data = lightgbm.Dataset(matrix(rows), np.array(labels) == "fraud")
    booster = lightgbm.train({"objective": "binary", "num_threads": 1, "verbose": -1}, data)
    app = FastAPI()

    @app.post("/decide")
    async def decide(request: Request) -> JSONResponse:
        body = await request.json()
        items = body if isinstance(body, list) else [body]
        scores = booster.predict(matrix([item["row"] for item in items]), num_threads=1).tolist()
        replies = [{"id": item["id"], "score": p} for item, p in zip(items, scores, strict=True)]
        return JSONResponse(replies if items is body else replies[0])

    uvicorn.run(app, host="127.0.0.1", port=port, access_log=False, log_level="warning")


@contextmanager
def started(*arguments: str) -> Iterator[Running]:
    """A server whose last argument is its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command, url = [sys.executable, "-m", *arguments, str(port)], f"http://127.0.0.1:{port}"
    environment = os.environ | {"DEMUR_TOKEN": TOKEN}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                try:
                    httpx.get(f"{url}/healthz", timeout=600, trust_env=False)
                    break
                except httpx.ConnectError:
                    time.sleep(0.1)
            yield Running(url, psutil.Process(process.pid))
        finally:
            process.terminate()


def served(path: Path) -> Any:
    if not path.exists():
        model, (rows, labels) = demur.Classifier(), stream(HISTORY, 0)
        model.replay(rows, labels, ids=range(-HISTORY, 0))
        model.save(path)
    return started("demur", "serve", str(path), "--port")


def wrk(server: Running, folder: Path, size: int, seconds: int = SECONDS) -> tuple[int, float]:
    """The rows decided, and in how many seconds."""
    if not (script := folder / "requests.lua").exists():
        rows = ",".join(f"'{json.dumps(row)}'" for row in stream(1000, 1)[0])
        script.write_text(_SCRIPT % (rows, TOKEN))
    options = ["-t1", "-c32", f"-d{seconds}s", "--timeout", "30s", "-s", str(script)]
    command = ["wrk", *options, f"{server.url}/decide", "--", f"{time.time_ns()}-", str(size)]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in report and "errors" not in report, report
    found: Any = re.search(r"(\d+) requests in ([\d.]+)s", report)
    return int(found[1]) * size, float(found[2])


def throughput(folder: Path) -> None:
    measured: dict[tuple[str, int], list[tuple[float, float]]] = {}
    with served(folder / "a.demur") as ours, started("benchmarks.service", "baseline") as bare:
        for _ in range(ROUNDS):
            for size in (1, 100):
                for name, server in ("FastAPI and LightGBM", bare), ("demur", ours):
                    before, (rows, seconds) = server.seconds(), wrk(server, folder, size)
                    time.sleep(1)  # What a server does in the background is its own cost.
                    cost = 1e6 * (server.seconds() - before) / rows
                    measured.setdefault((name, size), []).append((rows / seconds, cost))
    medians = {case: np.median(rounds, axis=0) for case, rounds in measured.items()}
    units = {size: medians["FastAPI and LightGBM", size][0] for size in (1, 100)}
    print_table(
        f"32 connections, the median of {ROUNDS} rounds",
        ["Server", "Rows a request", "Rows a second", "Ratio", "Processor µs a row"],
        (
            [name, str(size), f"{rate:,.0f}", f"{rate / units[size]:.2f}", f"{cost:.0f}"]
            for (name, size), (rate, cost) in medians.items()
        ),
    )


class OpenLoop:
    """Sends each request at its time whatever the others do, and times it from then."""

    def __init__(self, url: str, tasks: asyncio.TaskGroup) -> None:
        self._address, self._tasks = url.removeprefix("http://").split(":"), tasks
        self._idle: list[Any] = []
        self._next = self._due = time.perf_counter()
        self.times: dict[str, list[float]] = defaultdict(list)
        """The seconds that each request took, by path. A refusal counts as infinity."""

    async def tick(self) -> None:
        """Wait until the next row is due."""
        await asyncio.sleep(self._next - time.perf_counter())
        self._due = min(self._next, time.perf_counter())  # A timer may fire a little early.
        self._next += 1 / RATE

    def post(self, path: str, item: dict[str, Any]) -> None:
        self._tasks.create_task(self._post(path, json.dumps(item), self._due))

    async def _post(self, path: str, body: str, due: float) -> None:
        idle = self._idle
        reader, writer = idle.pop() if idle else await asyncio.open_connection(*self._address)
        head = f"POST {path} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {TOKEN}\r\n"
        writer.write(f"{head}content-length: {len(body)}\r\n\r\n{body}".encode())
        is_done = (await reader.readuntil(b"}")).startswith(b"HTTP/1.1 200")
        self.times[path].append(time.perf_counter() - due if is_done else np.inf)
        if len(idle) < 32:
            idle.insert(0, (reader, writer))
        else:
            writer.close()


async def paced(url: str) -> dict[str, list[float]]:
    rows, labels = stream(RATE * PACED_SECONDS, 2)
    async with asyncio.TaskGroup() as tasks:
        client = OpenLoop(url, tasks)
        for at, row in enumerate(rows):
            await client.tick()
            client.post("/decide", {"id": at, "row": row})
            if (late := at - LABEL_DELAY) >= 0 and at % 5 == 0:
                client.post("/label", {"id": late, "label": labels[late]})
    return client.times


def latency(folder: Path) -> None:
    def fits() -> int:
        return int(demur.load(path).learner.engine.state.panel.trees.counts[0]["fits"])

    with served(path := folder / "b.demur") as server:
        before = fits()
        times = uvloop.run(paced(server.url))
    print_table(
        f"{RATE} rows and {RATE // 5} labels a second for {PACED_SECONDS} s, each a request, "
        f"while trees were fitted {fits() - before} times. In ms",
        ["Request", "Median", "99th percentile", "99.9th", "Longest"],
        (
            [name, *(f"{1000 * at:.1f}" for at in np.percentile(own, [50, 99, 99.9, 100]))]
            for name, own in times.items()
        ),
    )


def million(folder: Path) -> None:
    def memory() -> Iterator[list[str]]:
        done, peak = 0, 0
        for mark in range(MILLION // 5, MILLION + 1, MILLION // 5):
            while done < mark:
                done += wrk(server, folder, 1, 2)[0]
                peak = max(peak, server.process.memory_info().rss)
            yield [f"{done:,}", f"{peak / 2**20:.0f}"]
            peak = 0

    def pages() -> Iterator[list[str]]:
        headers = {"authorization": f"Bearer {TOKEN}"}
        with httpx.Client(base_url=server.url, headers=headers, trust_env=False) as client:
            for page in ("/", "/review", "/queue", "/metrics"):
                replies = [client.get(page).raise_for_status() for _ in range(11)]
                seconds = [reply.elapsed.total_seconds() for reply in replies]
                yield [page, *(f"{1000 * at:.0f}" for at in np.percentile(seconds, [50, 100]))]

    with served(path := folder / "c.demur") as server:
        print_table("Single rows, none labelled", ["Requests", "Most resident MB since"], memory())
    start = time.perf_counter()
    with served(path) as server:
        title = f"That state, started again in {time.perf_counter() - start:.1f} s. In ms"
        print_table(title, ["Page", "Median", "Longest of 11"], pages())


def main(parts: list[str]) -> None:
    with TemporaryDirectory() as folder:
        for part in (throughput, latency, million):
            if not parts or part.__name__ in parts:
                print(f"Load average before: {os.getloadavg()[0]:.1f}\n")
                part(Path(folder))


if __name__ == "__main__":
    baseline(int(sys.argv[2])) if sys.argv[1:2] == ["baseline"] else main(sys.argv[1:])
