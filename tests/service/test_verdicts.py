"""Every row that is held for review ends in the feed of verdicts, however it is settled."""

from demur import Scored
from tests.runtime.streams import day

ROWS, LABELS, IDS = day(900)
ROWS = [row | {"at": 1.7e9 + 60 * at} for at, row in enumerate(ROWS)]


def feed(server, after=0):
    return server.get("/verdicts", params={"after": after, "limit": 1000}).json()


def queued(server):
    return {line["id"] for line in server.get("/queue", params={"limit": 1000}).json()}


def test_labels_actions_and_timeouts_settle_the_queue(serve):
    model = Scored("a", 0.2, time="at", assume="ham", after="2h", audit=0.5, seed=0)
    model.replay(ROWS[:600], LABELS[:600], ids=IDS[:600])
    server = serve(model=model)
    items = [{"id": IDS[at], "row": ROWS[at]} for at in range(600, 700)]
    for id in ("outcome", "model", "action", "silent"):
        items.append({"id": id, "row": ROWS[700] | {"a": -5}, "action": "review"})
    items.append({"id": "shadow", "row": ROWS[700] | {"a": None}, "action": "ham"})
    items.append({"id": "later", "row": ROWS[700] | {"a": -5}})
    replies = server.post("/decide", json=items).json()
    audited = {reply["id"] for reply in replies if reply["audit"]}
    held = {reply["id"] for reply in replies[:100] if reply["reason"]} | audited
    assert audited and queued(server) == held | {"outcome", "model", "action", "silent"}
    assert server.post("/action", json={"id": "later", "action": "review"}).json() == {
        "id": "later",
        "outcome": "recorded",
    }
    waiting = queued(server)
    assert "later" in waiting and feed(server) == []

    server.post("/label", json={"id": "outcome", "label": "spam"})
    server.post("/label", json={"id": "model", "label": "ham", "source": "model"})
    server.post("/label", json={"id": "model", "label": "spam", "reviewer": "lead"})
    server.post("/action", json=[{"id": "action", "action": "spam"}])
    assert queued(server) == waiting - {"outcome", "model", "action"}
    fields = ("id", "kind", "label", "source", "replaced", "action")
    assert [tuple(map(line.get, fields)) for line in feed(server)] == [
        ("outcome", "label", "spam", "outcome", None, "review"),
        ("model", "label", "ham", "model", None, "review"),
        ("model", "label", "spam", "reviewer", "ham", "review"),
        ("action", "action", None, None, None, "spam"),
    ]

    cursor = feed(server)[-1]["cursor"]
    server.post("/decide", json=[{"id": IDS[at], "row": ROWS[at]} for at in range(701, 900)])
    timed_out = {line["id"]: line for line in feed(server, cursor)}
    assert not queued(server) & waiting
    assert waiting == timed_out.keys() & waiting | {"outcome", "model", "action"}
    assert {line["kind"] for line in timed_out.values()} == {"timeout"}
    assert (timed_out["silent"]["label"], timed_out["silent"]["source"]) == ("ham", "assumed")
    assert {timed_out[id]["label"] for id in audited} == {None}  # Silence never labels a decline.

    cursor = feed(server)[-1]["cursor"]
    server.post("/label", json={"id": "silent", "label": "spam"})
    assert [(line["id"], line["label"]) for line in feed(server, cursor)] == [("silent", "spam")]


def test_a_label_before_its_row_and_a_bad_action(serve):
    server = serve(model=Scored("a", labels=["ham", "spam"], blocking="spam"))
    assert server.post("/label", json={"id": "x", "label": "spam"}).json()["outcome"] == "held"
    refused = server.post("/decide", json={"id": "x", "row": {"a": 1}, "action": "approve"})
    assert (refused.status_code, refused.json()["field"]) == (422, "action")
    server.post("/decide", json={"id": "x", "row": {"a": 1}, "action": "Review"})
    found = server.get("/decisions/x").json()
    assert (found["label"], found["action"], queued(server)) == ("spam", "review", set())
    assert [line["label"] for line in feed(server)] == ["spam"]
