"""A checkpoint that is spread over transactions changes no decision, wherever it is cut off."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from demur import Classifier, InputError, Keyed, Scored
from demur.models.catalog import model_around
from demur.runtime import checkpointing, memory_budget, opening, pending_store, state
from demur.runtime.runtime import Runtime
from demur.storage.locations import locate
from tests.runtime.streams import SWAP, day, future

ROWS, LABELS, IDS = day(1200)
TIMED = [row | {"at": 1.7e9 + 60 * at} for at, row in enumerate(ROWS)]
MODELS = {
    "default": lambda: Classifier(),
    "expiring": lambda: Scored("a", max_pending=30),
    "keyed": lambda: Keyed(
        Scored("a", feedback="reviewed", audit=0.3, seed=0, max_pending=12), "kind"
    ),
    "assuming": lambda: Scored("a", time="at", assume="ham", after="30m"),
}


class Prompt(ThreadPoolExecutor):
    """So that the steps fall alike in every run."""

    def submit(self, *work):
        future = super().submit(*work)
        future.result()
        return future


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(checkpointing, "ThreadPoolExecutor", Prompt)
    for module, sizes in {
        state: {
            "_INTERVAL_IN_FILE": 40,
            "_EVENTS_PER_SNAPSHOT": 1,
            "_SLICE_SECONDS": 0,
            "_MOST_SECONDS_PER_EVENT": 0,
            "SMALL_STEP": 16,
        },
        checkpointing: {"SMALL_STEP": 16, "_BYTES_PER_LINE": 1 << 15},
        memory_budget: {"MAX_OPEN": 1},
        pending_store: {"_READ_AHEAD": 2},
    }.items():
        for name, size in sizes.items():
            monkeypatch.setattr(module, name, size)


def opened(path, new=None):
    stack = ExitStack()
    served = opening.open_locked(stack, path, lambda: new, incremental=True)
    served.record.repository.connector.execute("PRAGMA synchronous = OFF")
    runtime = Runtime(served, locate(path))
    runtime.on_close = stack.close
    return model_around(runtime)


def killed(model, path, copy):
    for suffix in ("", "-wal"):
        shutil.copy(f"{path}{suffix}", f"{copy}{suffix}")
    model._runtime.close(finish=False)
    return opened(copy)


def last_rows(model):
    return [decision[1:] for decision in model.replay(TIMED[-40:], LABELS[-40:], 3)]


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_kills_rollbacks_and_corrections_in_the_middle_change_no_decision(name):
    random, path = np.random.default_rng(0), "0.demur"
    plain, durable = MODELS[name](), opened(path, MODELS[name]())
    interrupted, finished = 0, set()
    for at in range(280 if name == "default" else 500):
        assert durable.decide(TIMED[at], IDS[at]) == plain.decide(TIMED[at], IDS[at])
        old = max(at - random.integers(70), 0)
        assert durable.label(IDS[old], LABELS[old]) == plain.label(IDS[old], LABELS[old])
        assert durable.pending == plain.pending
        finished.add(durable._runtime._state._checkpointed)
        if not (
            durable._runtime._state._writer
            and random.random() < (0.07 if name in ("default", "keyed") else 0.2)
        ):
            continue
        interrupted += 1
        if interrupted % 4 == 0:
            for model in (durable, plain):
                model.label(IDS[old], SWAP[LABELS[old]], correct=True)
        elif interrupted % 4 == 1:
            with pytest.raises(InputError), durable.transaction():
                durable.decide(TIMED[-1], "lost")
                durable.decide(TIMED[-1] | {"a": 9}, "lost")
        else:
            assert model_around(opening.load_state(path, all_keys=True)).pending == plain.pending
            durable, path = killed(durable, path, f"{at}.demur"), f"{at}.demur"
    with durable:
        assert (durable.pending, last_rows(durable)) == (plain.pending, last_rows(plain))
    assert interrupted >= 4 and len(finished) >= 6


@pytest.mark.slow
def test_it_leaves_no_more_in_memory_or_the_file_than_it_must():
    plain = Scored("a")
    with opened("m.demur", Scored("a")) as model:
        model.set(keep=300)
        for at in range(1200):
            for one in (model, plain):
                one.decide(ROWS[at], IDS[at])
                one.label(IDS[max(at - 150, 0)], LABELS[max(at - 150, 0)])
        while model._runtime._state.is_checkpointing:
            with model.transaction():
                pass
        record = model._runtime.reader().record
        value, kept = record.repository.connector.value, record.repository.checkpoints.all()
        assert model.learner.engine.pending.cursor[0]["open"] < 60 < model.pending
        assert 300 <= record.header.retained == value("SELECT count(cells) FROM rows") < 400
        assert value("SELECT count(DISTINCT event) FROM snapshots") == len(kept) < 12
        seen = "SELECT 1 FROM checkpoints WHERE event >= opened AND event < coalesce(closed, 1e18)"
        assert not value(f"SELECT count(*) FROM pending WHERE NOT EXISTS ({seen})")
        assert future(model) == future(plain)
