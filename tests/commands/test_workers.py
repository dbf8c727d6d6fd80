import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from itertools import count

import pytest
from distributed import LocalCluster

from demur import InputError, load
from demur.commands import executors
from demur.commands import run as runs
from demur.commands.executors import open_executor
from demur.commands.settings import Settings
from demur.io import lines, reading
from tests.cli.harness import orders, read, write
from tests.commands.dying import die_once


def local_cluster(workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        processes=True,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


@pytest.fixture(scope="module")
def address():
    with local_cluster(2) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(params=["jobs", "scheduler"])
def workers(request):
    if request.param == "jobs":
        return {"jobs": 2}
    return {"scheduler": request.getfixturevalue("address")}


@pytest.mark.slow
def test_a_worker_killed_mid_run_loses_and_repeats_nothing(workers, tmp_path, monkeypatch):
    def run(name, **where):
        files = {"out": f"{name}.csv", "state": f"{name}.demur"}
        return runs.run(Settings("in.csv", "label", "id", "kind", delay=5, **files, **where))

    @contextmanager
    def deadly(*where):
        turns = count()

        def send(worker, task):
            return worker(partial(die_once, tmp_path / "died", task) if next(turns) == 5 else task)

        with executors.open_workers(*where) as workers:
            yield [partial(send, worker) for worker in workers]

    monkeypatch.chdir(tmp_path)
    write("in.csv", orders(3000))
    alone = run("alone")
    for module in (lines, reading):  # Several batches, so that the task killed holds a used model.
        monkeypatch.setattr(module, "BLOCK", 1 << 14)
    monkeypatch.setattr(runs._Run, "_batch_bytes", lambda *_: 1)
    monkeypatch.setattr(runs, "open_workers", deadly)
    shared = run("shared", **workers)
    assert (tmp_path / "died").exists()
    assert read("shared.csv") == read("alone.csv") and shared.keys == alone.keys
    assert (shared.state.rows, shared.state.pending) == (3000, 15)
    probes = [{"a": a / 5, "b": 0.0} for a in range(-5, 5)]
    one, other = (load(f"{name}.demur", "x").preview(probes) for name in ("alone", "shared"))
    assert list(one) == list(other)


def test_tasks_run_elsewhere_and_their_errors_come_back(workers):
    with open_executor(**workers) as executor:
        assert executor.submit(os.getpid).result() != os.getpid()
        assert list(executor.map(abs, [-1, -2, -1])) == [1, 2, 1]
        with pytest.raises(ValueError, match="seven"):
            executor.submit(int, "seven").result()


def test_one_job_stays_in_this_process():
    with open_executor(1) as executor:
        assert executor.submit(os.getpid).result() == os.getpid()


def test_a_task_that_always_kills_its_worker_is_given_up():
    with open_executor(2) as executor, pytest.raises(InputError, match="a worker died 4 times"):
        executor.submit(os._exit, 1).result()


def test_workers_end_with_a_killed_parent():
    script = """
import os, signal
from demur.commands.executors import open_executor
with open_executor(2) as executor:
    print(executor.submit(abs, -1).result(), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""
    # The output ends only when every process that inherited it has.
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.stdout == b"1\n"


@pytest.mark.slow
def test_a_cluster_that_loses_its_last_worker_ends_the_run(monkeypatch):
    monkeypatch.setattr(executors, "WORKERLESS_SECONDS", 0.5)
    with (
        local_cluster(1) as cluster,
        pytest.raises(InputError, match="has had no workers for"),
        open_executor(scheduler=cluster.scheduler_address) as executor,
    ):
        (nanny,) = cluster.workers.values()
        cluster.sync(nanny.close)
        executor.submit(abs, -1).result(timeout=60)


def test_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match=f"cannot reach a Dask scheduler at '{address}'"):
            open_executor(scheduler=address).__enter__()


def test_a_missing_extra_is_named(address, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"\.\[dask\]"):
        open_executor(scheduler=address).__enter__()


def test_jobs_and_a_scheduler_exclude_each_other(address):
    with pytest.raises(InputError, match="cannot go with"):
        open_executor(2, address).__enter__()
