"""PostgreSQL and standbys: failovers, throughput, and decisions during long changes.

python -m benchmarks.standbys [failovers] [throughput] [changes]

It starts a PostgreSQL server of its own, as the tests do, and needs the extra `test`, and wrk.
"""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import uvloop

import demur
from benchmarks.measure import print_table
from benchmarks.service import HISTORY, RATE, TOKEN, OpenLoop, Running, stream, wrk
from demur.runtime.copying import copy_state
from tests.postgres import Postgres, running
from tests.service.harness import Server, role, until

KILLS, PAUSES = 30, 5
LABELS = 100_000
ROUNDS = 3


def trained(folder: Path, waiting: int = 0) -> Path:
    """The default classifier after its history, with so many more rows that await labels."""
    if not (path := folder / f"{waiting}.demur").exists():
        model, (rows, labels) = demur.Classifier(), stream(HISTORY, 0)
        model.replay(rows, labels, ids=range(-HISTORY, 0))
        if waiting:
            model.replay(stream(waiting, 3)[0], ids=[f"w{at}" for at in range(waiting)])
        model.save(path)
    return path


@contextmanager
def serving(place: Any, folder: Path) -> Iterator[Server]:
    server = Server(f"serve {place} --drain 0", folder, TOKEN)
    try:
        yield server
    finally:
        server.kill()


def failovers(folder: Path, postgres: Postgres) -> None:
    """A client sends a row and an older row's label after another, through the standby."""
    copy_state(trained(folder), address := postgres.address())
    (rows, labels), acknowledged = stream(200_000, 2), {}
    seconds: dict[str, list[float]] = {"killed": [], "paused": []}

    def exchange(client: demur.Client) -> None:
        at = len(acknowledged)
        acknowledged[at] = client.decide(rows[at], at)
        if at >= 20:
            client.label(at - 20, labels[at - 20])

    with ExitStack() as stack:
        leader = stack.enter_context(serving(address, folder))
        standby = stack.enter_context(serving(address, folder))
        for fate in ["paused"] * PAUSES + ["killed"] * KILLS:
            with demur.Client(standby.url, TOKEN, timeout=30, patience=60) as client:
                for _ in range(50):
                    exchange(client)
                os.kill(leader.process.pid, signal.SIGKILL if fate == "killed" else signal.SIGSTOP)
                start = time.perf_counter()
                exchange(client)
                seconds[fate].append(time.perf_counter() - start)
                print(f"{fate}: {seconds[fate][-1]:.2f} s", file=sys.stderr)
            if fate == "paused":
                os.kill(leader.process.pid, signal.SIGCONT)
                until(lambda old=leader: role(old) == "standby")
                leader, standby = standby, leader
            else:
                leader, standby = standby, stack.enter_context(serving(address, folder))
    copy_state(trained(folder), unbroken := folder / "unbroken.demur")
    with demur.open(unbroken) as model, model.transaction():
        differing = 0
        for at, decision in acknowledged.items():
            differing += model.decide(rows[at], at) != decision
            if at >= 20:
                model.label(at - 20, labels[at - 20])
    recorded = {*demur.load(address).export()["id"].to_pylist()}
    print_table(
        f"Seconds until decisions resumed. Of {len(acknowledged):,} acknowledged decisions, "
        f"{len({*map(str, acknowledged)} - recorded)} were lost, and {differing} differ from "
        "those of an unbroken model",
        ["The leader was", "Times", "Median", "Longest"],
        (
            [fate, str(len(own)), f"{np.median(own):.2f}", f"{max(own):.2f}"]
            for fate, own in seconds.items()
        ),
    )


def throughput(folder: Path, postgres: Postgres) -> None:
    for place in (file := folder / "file.demur"), (address := postgres.address()):
        copy_state(trained(folder), place)
    copy_state(trained(folder), followed := postgres.address())
    measured: dict[str, list[list[float]]] = {}
    with ExitStack() as stack:
        lone_file, lone, leader, standby = (
            Running(server.url, psutil.Process(server.process.pid))
            for place in (file, address, followed, followed)
            for server in [stack.enter_context(serving(place, folder))]
        )
        cases = {
            "SQLite": (lone_file, lone_file, None),
            "PostgreSQL": (lone, lone, None),
            "PostgreSQL with a standby": (leader, leader, standby),
            "The same, sent to the standby": (standby, leader, standby),
        }
        for _ in range(ROUNDS):
            for name, (target, *servers) in cases.items():
                before = [server.seconds() if server else 0 for server in servers]
                rows, seconds = wrk(target, folder, 1)
                time.sleep(2)  # For the standby to catch up.
                used = (x.seconds() - at if x else 0 for x, at in zip(servers, before, strict=True))
                costs = [1e6 * each / rows for each in used]
                measured.setdefault(name, []).append([rows / seconds, *costs])
    medians = {name: np.median(rounds, axis=0) for name, rounds in measured.items()}
    print_table(
        f"Single rows at 32 connections, the median of {ROUNDS} rounds",
        ["State", "Rows a second", "Ratio", "Leader's processor µs a row", "Standby's"],
        (
            [
                name,
                f"{rate:,.0f}",
                f"{rate / medians['SQLite'][0]:.2f}",
                f"{own:.0f}",
                f"{other:.0f}",
            ]
            for name, (rate, own, other) in medians.items()
        ),
    )


async def paced_during(url: str, change: Callable[[], Any], prefix: str) -> list[float]:
    """The latency of rows that leave at their times while `change` runs in a thread."""
    rows, changing = stream(1000, 2)[0], asyncio.create_task(asyncio.to_thread(change))
    async with asyncio.TaskGroup() as tasks:
        client = OpenLoop(url, tasks)
        for at in count():
            if changing.done():
                break
            await client.tick()
            client.post("/decide", {"id": f"{prefix}{at}", "row": rows[at % len(rows)]})
    changing.result()
    return client.times["/decide"]


def changes(folder: Path, postgres: Postgres) -> None:
    file = folder / "labels.csv"
    lines = (f"w{at},{label}\n" for at, label in enumerate(stream(LABELS, 3)[1]))
    file.write_text("id,label\n" + "".join(lines))
    (forgotten := folder / "forgotten.csv").write_text(f"id\nw{LABELS - 1}\n")

    def command(line: str) -> Callable[[], Any]:
        arguments = [sys.executable, "-m", "demur", *line.split()]
        return lambda: subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)

    def measured() -> Iterator[list[str]]:
        for engine, place in ("SQLite", folder / "busy.demur"), ("PostgreSQL", postgres.address()):
            copy_state(trained(folder, LABELS), place)
            with serving(place, folder) as server:
                server.get("/metrics")  # It waits for the first count of the record.
                for name, change in (
                    ("Nothing", lambda: time.sleep(5)),
                    (f"{LABELS:,} labels", command(f"label {file} --state {place}")),
                    ("Their undoing", command(f"undo {place}")),
                    ("A new target", command(f"set {place} --max-error 0.04")),
                    ("Forgetting a row", command(f"forget {place} --ids {forgotten}")),
                ):
                    times = uvloop.run(paced_during(server.url, change, name))
                    found = np.percentile(times, [50, 99, 100], method="higher")
                    yield [
                        engine,
                        name,
                        f"{len(times) / RATE:.0f}",
                        *(f"{1000 * x:.0f}" for x in found),
                    ]

    print_table(
        f"Decisions at {RATE} rows a second, in ms. A refusal counts as inf",
        ["State", "During", "Seconds", "Median", "99th percentile", "Longest"],
        measured(),
    )


def main(parts: list[str]) -> None:
    with TemporaryDirectory() as folder, running() as postgres:
        for part in (failovers, throughput, changes):
            if not parts or part.__name__ in parts:
                print(f"Load average before: {os.getloadavg()[0]:.1f}\n")
                part(Path(folder), postgres)


if __name__ == "__main__":
    main(sys.argv[1:])
