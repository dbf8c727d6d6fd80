"""The service's figures and its queue equal what a scan of the record finds."""

import html
import re

import numpy as np
import pytest

import demur as library
from demur import Keyed, Scored
from demur.runtime.background_reader import BackgroundReader
from demur.runtime.review_queue import ReviewQueue
from tests.runtime.streams import SWAP, day, retract_latest_label
from tests.service.harness import trained

ROWS, LABELS, IDS = day(1800)
ROWS = [row | {"at": 1.7e9 + 60 * at} for at, row in enumerate(ROWS)]
MODELS = {
    "all": lambda: Scored("a"),
    "keyed": lambda: Keyed(Scored("a", feedback="reviewed", audit=0.3), "kind"),
    "assuming": lambda: Scored("a", time="at", assume="ham", after="5h"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_queue_follows_labels_corrections_undoing_and_settings(name):
    random = np.random.default_rng(0)
    with library.open("m.demur", MODELS[name]()) as model:
        reader = BackgroundReader("m.demur", is_deciding=lambda: True)
        queue = ReviewQueue(reader, 1)

        def follow(seen):
            queue.follow(seen)
            return len(queue)

        for end in range(150, 1801, 150):
            model.replay(ROWS[end - 150 : end], ids=IDS[end - 150 : end])
            some = random.integers(max(end - 500, 0), end, 200).tolist()
            with model.transaction():
                for at in some:
                    model.label(IDS[at], LABELS[at], reviewer="night")
            if end % 300:
                reader.run_here(follow)
            retract_latest_label(model)
            model.label(IDS[some[0]], SWAP[LABELS[some[0]]], correct=True)
            if end == 900:
                model.set(max_error=0.1)
            young = model.export().to_pylist()[-300 if name == "assuming" else 0 :]
            waiting = sum(bool(x["reason"] or x["audit"]) and not x["label"] for x in young)
            assert reader.run_here(follow) == waiting
        reader.close()


def saved_with_reports():
    """A state in which silence stands for ham, and which has a budget."""
    model = Scored("a", time="at", assume="ham", after="5h", review_budget="10/hour")
    reports = [label if label == "spam" else None for label in LABELS[:1500]]
    model.replay(ROWS[:1500], reports, ids=IDS[:1500])
    model.save("s.demur")


def test_the_summary_is_the_json_of_the_report(serve, demur):
    saved_with_reports()
    server = serve()
    server.get("/summary")
    server.post("/decide", json=[{"id": IDS[at], "row": ROWS[at]} for at in range(1500, 1800)])
    server.label(IDS[1400:1600], LABELS[1400:1600])
    for query, flag in [("", ""), ("?since=12h", "--since 12h"), ("?since=1", "--since 1")]:
        assert server.get(f"/summary{query}").json() == demur(f"report s.demur {flag}")
    assert server.get("/summary?since=12h").json()["rows"] == 721
    for since in "soon", "99":
        assert server.get(f"/summary?since={since}").status_code == 422


@pytest.mark.parametrize("silent", [False, True])
def test_the_overview_and_the_report_give_one_error(serve, demur, silent):
    """Young rows are left out only if some row is silent."""
    model = MODELS["assuming"]()
    model.replay(ROWS, [None if silent else LABELS[0], *LABELS[1:]], ids=IDS)
    model.save("s.demur")
    report, server = demur("report s.demur"), serve()
    assert report["maturing"]["rows"] == (300 if silent else 0)
    assert f"was wrong on {report['error']['rate']:.2%}" in server.get("/").text
    assert f"demur_unchecked_answers {report['unverified']}.0" in server.get("/metrics").text


@pytest.mark.slow
def test_the_pages_give_the_advice_of_the_command_line(serve, demur):
    model = Scored("a")
    model.replay(ROWS[:100], ["spam"] * 10 + [None] * 90, ids=IDS[:100])
    model.save("s.demur")
    (advice,), server = demur("report s.demur")["advice"], serve()
    assert "one class alone" in advice and advice in html.unescape(server.get("/").text)
    file = "id,label\n" + "".join(f"{id},spam\n" for id in IDS[10:30])
    preview = server.client.post(
        "/upload", files={"file": ("labels.csv", file)}, follow_redirects=True
    )
    assert advice in html.unescape(preview.text)


def test_every_kind_of_alert_has_a_series(serve):
    trained(Scored("a"))
    kinds = re.findall(r'demur_alerts{kind="(.*)"} 0.0', serve().get("/metrics").text)
    assert kinds == [
        "target-missed",
        "labels-stopped",
        "answers-unchecked",
        "suspect-rows",
        "columns-blank",
        "columns-changed",
    ]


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
        (second, "junk", None),
        (second, None, "junk"),
    ]
    assert server.get("/queue?limit=1").json()[0]["id"] == second
    overview = server.get("/").text
    assert f"of {1500 + len(ids) - 2:,} rows" in overview and not re.search(r"\bspam\b", overview)
