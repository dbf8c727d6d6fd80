"""Changing a state while it is served, from the command line and over HTTP, in both databases."""

import pytest

from demur import Scored, load
from demur import open as open_state
from demur.runtime.copying import copy_state
from tests.cli.harness import write
from tests.runtime.streams import SWAP, future
from tests.service.harness import trained


def model():
    return Scored("a", max_error=0.1, max_miss=None, seed=0)


@pytest.mark.slow
def test_commands_give_what_they_give_on_a_stopped_state(place, demur, serve):
    _, labels, ids = trained(model(), "stopped.demur", waiting=300)
    copy_state("stopped.demur", place)
    write("right.csv", [{"id": id, "label": x} for id, x in zip(ids, labels, strict=True)])
    write("wrong.csv", [{"id": id, "label": SWAP[x]} for id, x in zip(ids, labels, strict=True)])
    server = serve("--drain 0", f"serve {place}")
    for line in ("label wrong.csv --state {}", "undo {} 99", "set {} --max-error 7"):
        assert demur.refusal(line.format(place)) == demur.refusal(line.format("stopped.demur"))
    for line in (
        "label wrong.csv --force --state {}",
        "undo {}",
        "label right.csv --state {}",
        "label wrong.csv --correct --force --state {}",
        "set {} --max-error 0.2 --rename-label ham=fine",
        "forget {} --ids right.csv",
    ):
        served, stopped = (demur(line.format(state)) for state in (place, "stopped.demur"))
        for summary in (served, stopped):
            summary["state"].pop("path")
            summary.get("undone", {}).pop("at", None)
            summary["notes"] = [x for x in summary.get("notes", ()) if "PostgreSQL" not in x]
        assert served == stopped
    assert "already had" in demur.text(f"set {place} --max-error 0.2")
    assert server.stop() == 0
    assert future(load(place)) == future(load("stopped.demur"))


def test_a_state_that_no_server_holds_is_still_refused(place, demur):
    with open_state(place, model()):
        assert "in use by another demur" in demur.refusal(f"undo {place}")


def test_changes_over_http(serve):
    _, labels, ids = trained(model(), waiting=20)
    server = serve()
    server.label(ids, labels)
    batch = server.get("/log").json()[-1]
    assert server.post("/changes/undo", json={}).json()["undone"]["batch"] == batch["batch"]
    assert server.get(f"/decisions/{ids[0]}").json()["label"] is None
    changed = server.post("/changes/set", json={"max_error": 0.2}).json()
    assert changed["changes"] == {"max_error": [0.1, 0.2]}
    assert server.post("/changes/forget", json={"ids": ids[:2]}).json()["rows"] == 2
    assert server.get(f"/decisions/{ids[0]}").status_code == 404
    for path, body in (
        ("undo", {"batch": batch["batch"]}),
        ("undo", {"batch": "latest"}),
        ("set", {"max_error": "high"}),
        ("set", {"max_error": [1, 2]}),
        ("set", {"colour": "red"}),
        ("set", {"rename_labels": 5}),
        ("set", {"keep": {}}),
        ("set", []),
        ("forget", {}),
        ("forget", {"where": {"nothing": 1}}),
    ):
        assert server.post(f"/changes/{path}", json=body).status_code == 422, body
    assert server.post("/changes/set", content="{").status_code == 400


@pytest.mark.slow
def test_a_cursor_from_before_a_restore_says_where_to_resume(place, demur, serve):
    def review(server, ids):
        server.label(ids, ["ham"] * len(ids), reviewer="night shift")

    _, _, ids = trained(model(), place, waiting=80)
    server = serve("--drain 0", f"serve {place}")
    review(server, ids[:5])
    demur(f"copy {place} backup.demur")
    review(server, ids[5:15])
    seen = server.get("/verdicts").json()
    server.stop()
    demur(f"copy backup.demur {place} --replace")
    with open_state(place) as restored:  # Its events outnumber those that were lost.
        for id in ids[20:40]:
            restored.label(id, "ham", reviewer="night shift")
    server = serve("--drain 0", f"serve {place}")
    review(server, ids[-2:])
    refusal = server.get("/verdicts", params={"after": seen[-1]["cursor"]})
    assert refusal.status_code == 410 and refusal.json()["resume"] == seen[4]["cursor"]
    resumed = server.get("/verdicts", params={"after": seen[4]["cursor"]}).json()
    assert [each["id"] for each in resumed] == ids[20:40] + ids[-2:]
    assert resumed[0]["cursor"] > seen[-1]["cursor"]
    assert server.get("/verdicts").json() == seen[:5] + resumed
