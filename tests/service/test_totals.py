"""The running totals and the queue equal what a scan of the record finds."""

import re

import numpy as np
import pytest

import demur as library
from demur import Keyed, Scored
from demur.commands import history
from demur.commands.summary import Outline
from demur.service.queue import Queue
from demur.service.reader import Reader
from demur.service.totals import Totals
from demur.store import editing
from demur.store.lines import LabelLine
from tests.service.harness import trained
from tests.store.streams import SWAP, day

ROWS, LABELS, IDS = day(1800)
ROWS = [row | {"at": 1.7e9 + 60 * at} for at, row in enumerate(ROWS)]
MODELS = {
    "all": lambda: Scored("a"),
    "keyed": lambda: Keyed(Scored("a", feedback="reviewed", audit=0.3), "kind"),
    "assuming": lambda: Scored("a", time="at", assume="ham", after="5h"),
}
SHARED = ("rows", "answered", "unverified", "error", "audited_error", "abstentions", "labels")


@pytest.mark.parametrize("name", MODELS)
def test_they_follow_labels_corrections_undoing_and_settings(name):
    random = np.random.default_rng(0)
    with library.open("m.demur", MODELS[name]()) as model:
        state, reader = model._state, Reader("m.demur")
        totals, queue = Totals(0), Queue(reader.database, 1)

        def follow(seen):
            totals.follow(seen), queue.follow(seen)
            return totals.figures(seen), totals.over_time(seen), len(queue)

        for end in range(150, 1801, 150):
            model.replay(ROWS[end - 150 : end], ids=IDS[end - 150 : end])
            some = random.integers(max(end - 500, 0), end, 200).tolist()
            with model.transaction():
                for at in some:
                    model.label(IDS[at], LABELS[at], reviewer="night")
            if end % 300:
                reader.run_here(follow)
            with model.transaction():
                latest = state.record.database.select(LabelLine, "ORDER BY event DESC LIMIT 1")
                editing.retract(state, latest[0])
            model.label(IDS[some[0]], SWAP[LABELS[some[0]]], correct=True)
            if end == 900:
                model.set(max_error=0.1)
            found, (edges, counts, _), waiting = reader.run_here(follow)
            scanned = history.tallied(Outline.of(state), 0)
            for figure in (*SHARED, "targets"):
                assert found[figure] == scanned[figure], (end, figure)
            assert edges[-1] == counts.rows().sum() == end
            young = model.export().to_pylist()[-300 if name == "assuming" else 0 :]
            assert waiting == sum(bool(x["reason"] or x["audit"]) and not x["label"] for x in young)
        reader.close()


def test_forgetting_renaming_and_undoing_leave_nothing_stale(serve, demur):
    _, _, ids = trained(Scored("a"), waiting=200)
    server = serve()
    first, second, third = (row["id"] for row in server.get("/queue?limit=3").json())
    server.label([first, second], ["spam"] * 2, reviewer="night", note="a private note")
    server.stop()
    assert demur("undo s.demur")["undone"]["source"] == "the service"
    demur("set s.demur --rename-label spam=junk")
    for id in (first, third):
        with library.open("s.demur") as model:
            model.forget([id])
    server = serve()
    assert [(x["id"], x["label"], x["replaced"]) for x in server.get("/verdicts").json()] == [
        (second, None, "junk")
    ]
    assert server.get("/queue?limit=1").json()[0]["id"] == second
    overview = server.get("/").text
    assert f"of {1500 + len(ids) - 2:,} rows" in overview and not re.search(r"\bspam\b", overview)
