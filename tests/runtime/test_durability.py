"""A state in a file is the model in memory, however it is opened, closed or left."""

import copy
import os
import pickle
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import demur as library
from demur import Classifier, DriftPool, InputError, Keyed, Scored, load
from demur.runtime import pending_store
from tests.cli.harness import orders, without, write
from tests.runtime.streams import day, future

ROWS, LABELS, IDS = day(2000)
MODELS = {
    "default": lambda: Classifier(max_pending=40),
    "reviewed": lambda: Scored("a", feedback="reviewed", audit=0.3, seed=0, max_pending=25),
    "keyed": lambda: Keyed(Scored("a", max_pending=12), "kind"),
}
steps = st.one_of(
    st.tuples(st.just("decide"), st.integers(1, 30)),
    st.tuples(st.just("replay"), st.integers(1, 60), st.sampled_from([0, 3, 12]), st.booleans()),
    st.tuples(st.just("label"), st.lists(st.integers(0, 50), max_size=30), st.booleans()),
    st.tuples(st.sampled_from(["reopen", "crash", "pickle"])),
)


def play(model, step, done):
    match step:
        case "decide", count:
            return [model.decide(ROWS[at], IDS[at]) for at in range(done, done + count)]
        case "replay", count, delay, gaps:
            part = slice(done, done + count)
            labels = [None if gaps and at % 2 else x for at, x in enumerate(LABELS[part])]
            return list(model.replay(ROWS[part], labels, delay, IDS[part]))
        case "label", ages, together:
            places = [done - 1 - age for age in ages if age < done]
            if together:
                return model.label_many([IDS[at] for at in places], [LABELS[at] for at in places])
            return [model.label(IDS[at], LABELS[at]) for at in places]


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=25, deadline=None, derandomize=True)
@given(script=st.lists(steps, min_size=6, max_size=25))
def test_reopening_at_any_point_changes_no_decision(name, script):
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(pending_store, "_READ_AHEAD", 2)
        path, plain, done = Path(folder, "0.demur"), MODELS[name](), 0
        durable = library.open(path, MODELS[name]())
        for number, step in enumerate(script, 1):
            if step == ("pickle",):
                plain = pickle.loads(pickle.dumps(plain))
            elif len(step) == 1:
                left, path = path, Path(folder, f"{number}.demur")
                if step == ("reopen",):
                    durable.close()
                for suffix in ("", "-wal"):
                    if os.path.exists(f"{left}{suffix}"):
                        shutil.copy(f"{left}{suffix}", f"{path}{suffix}")
                durable.close()
                durable = library.open(path)
            else:
                assert play(durable, step, done) == play(plain, step, done)
                done += step[1] if step[0] != "label" else 0
        with durable:
            assert (durable.rows, durable.pending) == (plain.rows, plain.pending)
            assert future(durable) == future(plain)


def test_a_short_run_leaves_the_waiting_rows_in_the_file():
    with library.open("m.demur", Scored("a")) as model:
        model.replay(ROWS, ids=IDS)
    with library.open("m.demur") as model:
        model.replay(ROWS[:10], ids=range(10))
        assert model.label(IDS[700], LABELS[700]) == "learned"
        assert (model.pending, model.learner.engine.pending.cursor[0]["open"]) == (2009, 10)


def test_a_failed_call_changes_nothing():
    untouched = DriftPool()
    numbers = without(ROWS, "kind")
    with library.open("m.demur", DriftPool()) as model:
        for one in (model, untouched):
            one.replay(numbers[:100], LABELS[:100], ids=IDS[:100])
        with pytest.raises(InputError, match="only numbers"), model.transaction():
            model.replay(numbers[100:200], LABELS[100:200], ids=IDS[100:200])
            model.decide({"a": "many", "b": 1})
        rest = numbers[100:300], LABELS[100:300], 0, IDS[100:300]
        assert list(model.replay(*rest)) == list(untouched.replay(*rest))


def test_a_full_disk_loses_nothing_that_was_committed():
    with library.open("m.demur", Scored("a")) as model:
        kept = list(model.replay(ROWS[:200], LABELS[:200], ids=IDS[:200]))
        execute = model._runtime.reader().record.repository.connector.execute
        execute(f"PRAGMA max_page_count = {execute('PRAGMA page_count')[0][0]}")
        with pytest.raises(InputError, match=r"cannot write m.demur.*full"):
            model.replay(ROWS[200:], LABELS[200:], ids=IDS[200:])
        assert model.rows == 200
        execute("PRAGMA max_page_count = 1000000")
    assert list(load("m.demur").recall(IDS[:200])) == kept


def test_the_file_is_private_plain_and_lacks_ignored_columns():
    with library.open("m.demur", Classifier(roles={"secret": "ignore"})) as model:
        model.decide({"a": 1.5, "more": {"b": "x"}, "Secret": "hunter2"}, "first")
        model.label("first", "ham", reviewer="night shift")
        with pytest.raises(InputError, match="in use"):
            library.open("m.demur")
        with pytest.raises(InputError, match="in use"):
            Classifier().save("m.demur")
    with pytest.raises(InputError, match="has been closed"):
        model.decide({"a": 1})
    assert stat.S_IMODE(os.stat("m.demur").st_mode) == 0o600
    assert b"hunter2" not in Path("m.demur").read_bytes()
    with closing(sqlite3.connect("m.demur")) as database:
        found = database.execute("SELECT id, cells, label FROM decisions").fetchall()
    assert found == [("first", '{"a":1.5,"more.b":"x"}', "ham")]


def test_a_nested_row_changed_after_its_decision_is_still_known_again():
    model, row = Classifier(), {"a": 1, "user": {"age": 30}}
    first, original = model.decide(row, "x"), copy.deepcopy(row)
    row["user"]["age"] = 31
    assert model.decide(original, "x") == first
    with pytest.raises(InputError, match="different content"):
        model.decide(row, "x")


@pytest.mark.slow
def test_a_flipped_bit_is_refused_or_lies_in_unused_space():
    model, path, random = Scored("a"), Path("m.demur"), np.random.default_rng(0)
    model.replay(ROWS[:300], LABELS[:300], delay=10, ids=IDS[:300])
    model.save(path)
    whole, expected, refused = path.read_bytes(), (model.export(), future(model, 20)), 0
    for place in [*range(0, 100, 3), *random.integers(len(whole), size=150)]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << random.integers(8)
        path.write_bytes(whole[:place])
        with pytest.raises(InputError, match=r"damaged|not a demur state"):
            load(path)
        path.write_bytes(flipped)
        try:
            loaded = load(path)
        except InputError:
            refused += 1
            assert path.read_bytes() == flipped
        else:
            assert (loaded.export(), future(loaded, 20)) == expected
    assert refused > 40


@pytest.mark.slow
def test_killed_at_any_moment_a_state_opens_and_keeps_what_was_given_out(demur):
    write("past.csv", orders(1500))
    demur("run past.csv --label label --id id --score a --state old.demur")
    today = orders(1500, seed=3, first=2000)
    write("today.csv", without(today, "label"))
    demur("run today.csv --state old.demur")
    write("labels.csv", today[:700])
    demur("label labels.csv --state old.demur")
    write("more-labels.csv", today[700:])
    write("in.csv", orders(1500, seed=4, first=4000))
    script = Path(__file__).with_name("killing.py")
    done = subprocess.run([sys.executable, script, "15"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == ["105", "kills"]
