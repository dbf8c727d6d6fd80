"""The requests that programs make, against the library."""

import json
from pathlib import Path

import pytest

from demur import Classifier, Keyed, Scored, load
from demur.service import api
from tests.cli.harness import orders, write
from tests.runtime.streams import SWAP, day, future
from tests.service.harness import trained

ROWS, LABELS, IDS = day(900)


def as_json(decision):
    return decision._asdict() | {"priority": decision.priority}


@pytest.mark.parametrize(
    ("options", "new"),
    [
        ("--max-error 10% --seed 0", lambda: Classifier(0.1, feedback="reviewed", seed=0)),
        ("--score a --key kind --feedback all", lambda: Keyed(Scored("a"), "kind")),
        (
            "--score a --review-budget 10% --seed 0",
            lambda: Scored("a", review_budget="10%", feedback="reviewed", seed=0),
        ),
    ],
)
def test_decisions_are_the_librarys_singly_and_in_batches(serve, options, new):
    server, model, done = serve(options), new(), 0
    rows = [row | {"b": None} if at % 7 == 0 else row for at, row in enumerate(ROWS)]
    rows[420] = {"kind": "x", "a": 1}
    for size in (1, 1, 99, 200, 5, 194, 1, 399):
        part, done = slice(done, done + size), done + size
        expected = list(map(as_json, map(model.decide, rows[part], IDS[part])))
        assert server.decide(rows[part], IDS[part]) == expected
        assert server.label(IDS[part], LABELS[part]) == list(
            map(model.label, IDS[part], LABELS[part])
        )
    assert any(decision["answer"] for decision in expected)
    assert server.stop() == 0
    for key in ["x"] if isinstance(model, Keyed) else [None]:
        model.save("plain.demur")
        assert future(load("s.demur", key)) == future(load("plain.demur", key))


def test_a_retry_is_safe_and_rows_without_ids_are_numbered(serve):
    trained(Scored("a"))
    server, (rows, labels, ids) = serve(), day(60, seed=5, first=5000)
    first = server.decide(rows, ids)
    assert server.label(ids, labels) == ["learned"] * 60
    assert server.decide(rows, ids) == first
    assert server.post("/decide", json={"id": ids[3], "row": rows[3]}).json() == first[3]
    assert server.label(ids, labels) == ["repeated"] * 60
    assert server.post("/decide", json={"row": rows[0]}).json()["id"] == 1561
    assert [x["id"] for x in server.decide(rows, [None] * 60)] == list(range(1562, 1622))
    assert server.label([1561, "1600", "nobody"], ["ham"] * 3) == ["learned", "learned", "held"]


def test_a_correction_is_as_if_the_label_had_been_right(serve):
    rows, labels, ids = trained(model := Scored("a"), waiting=50)
    server = serve()
    server.label(ids, [SWAP[labels[0]], *labels[1:]], reviewer="first shift")
    assert server.label(ids[:1], labels[:1], reviewer="second shift") == ["conflicting"]
    assert server.label(ids[:1], labels[:1], correct=True, note="a slip") == ["corrected"]
    found = server.get(f"/decisions/{ids[0]}").json()
    assert (found["row"], found["label"]) == (rows[0], labels[0])
    assert as_json(model.recall(ids[:1])[0]).items() <= found.items()
    assert [(x["label"], x["replaced"], x["reviewer"], x["note"]) for x in found["labels"]] == [
        (SWAP[labels[0]], None, "first shift", None),
        (labels[0], SWAP[labels[0]], None, "a slip"),
    ]
    server.stop()
    model.label_many(ids, labels)
    assert future(load("s.demur")) == future(model)


def test_keys_tell_apart_rows_of_one_id(serve):
    server = serve("--score a --key kind")
    rows = [{"a": 1, "kind": "x"}, {"a": 2, "Kind": 7}]
    explained = server.post("/decide?explain=true", json=[{"id": "a/b", "row": x} for x in rows])
    assert [each["reasons"] for each in explained.json()] == [[], []]
    assert server.post("/label", json={"id": "a/b", "label": 1}).json()["field"] == "key"
    assert server.get("/decisions/a/b").status_code == 409
    assert server.label(["a/b"], [1], key=7, reviewer="night") == ["learned"]
    found = server.get("/decisions/a%2Fb?key=7").json()
    assert (found["key"], found["row"], found["label"]) == ("7", {"a": 2}, 1)
    assert [x["key"] for x in server.get("/queue").json()] == ["x"]
    assert [(x["id"], x["key"], x["label"]) for x in server.get("/verdicts").json()] == [
        ("a/b", "7", 1)
    ]
    assert "'kind' is missing" in server.post("/decide", json={"row": {"a": 1}}).json()["error"]


def test_the_queue_is_by_priority_and_audits_lie_among_the_rest(serve):
    _, labels, ids = trained(model := Scored("a", feedback="reviewed", audit=0.2), waiting=900)
    waiting = {made.id for made in model.recall(ids) if made.reason or made.audit}
    server = serve()
    queue = server.get("/queue?limit=1000").json()
    assert {row["id"] for row in queue} == waiting
    assert [x["priority"] for x in queue] == sorted((x["priority"] for x in queue), reverse=True)
    places = [at / len(queue) for at, row in enumerate(queue) if row["audit"]]
    assert len(places) > 50 and 0.4 < sum(places) / len(places) < 0.6
    assert server.get("/queue?limit=3&offset=2").json() == queue[2:5]

    server.post("/claim?limit=1000")  # Rows that are held are not decided again.
    truth, first = dict(zip(ids, labels, strict=True)), [row["id"] for row in queue[:5]]
    server.label(first[:4], map(truth.get, first[:4]), reviewer="night")
    server.label(first[4:], map(truth.get, first[4:]))
    assert server.get("/queue?limit=1000").json() == queue[5:]
    verdicts = server.get("/verdicts").json()
    assert [(x["id"], x["label"]) for x in verdicts] == [(id, truth[id]) for id in first]
    assert [x["reviewer"] for x in verdicts] == ["night"] * 4 + [None]
    assert server.get(f"/verdicts?after={verdicts[0]['cursor']}&limit=2").json() == verdicts[1:3]
    assert server.metrics()["demur_queue_length"] == len(queue) - 5


@pytest.mark.slow
def test_a_row_cannot_bring_its_label_or_an_ignored_column(serve, demur):
    past = [row | {"email": "x", "at": 1.7e9 + n} for n, row in enumerate(orders(300))]
    write("past.csv", [row | {"verdict": row.pop("label")} for row in past])
    demur(
        "run past.csv --label verdict --id id --ignore email --ignore at --time at --state s.demur"
    )
    server = serve()
    cells = {"a": 0.5, "b": 1.0, "kind": "x"}
    more = {"Verdict": "spam", "email": "private@example.org", "outcome": "spam", "at": 1.7e9 + 999}
    assert server.post("/decide", json={"row": cells | more | {"id": "own"}}).json()["id"] == "own"
    server.decide([cells | more] * 60, range(60))
    for id in ("own", 59):
        found = server.get(f"/decisions/{id}").json()
        assert (found["row"], found["label"]) == (cells, None)
    assert "never had them: outcome" in server.get("/").text
    refusal = server.post("/decide", json={"row": {"A1": 1}})
    assert refusal.status_code == 422 and "none of the model's columns" in refusal.text
    server.stop()
    assert b"private@" not in Path("s.demur").read_bytes()
    assert len({*load("s.demur").export()["decided_at"].to_pylist()[300:]}) == 1


def test_a_new_state_drops_a_label_and_all_of_an_ignored_object(serve):
    server = serve("--score a --ignore user")
    server.decide([{"a": 1, "Label": "ham", "User": {"email": "x"}, "shop": {"town": "y"}}], ["r"])
    assert server.get("/decisions/r").json()["row"] == {"a": 1, "shop.town": "y"}


@pytest.mark.slow
def test_reasons_and_probabilities_are_given_when_asked_for(serve):
    trained(model := Classifier())
    row, server = {"a": 2.5, "b": 0.1, "kind": "y"}, serve()
    found = server.post("/decide?explain=true&probabilities=1", json={"id": 0, "row": row}).json()
    assert found["probabilities"] == model.decide(row, 0, probabilities=True).probabilities
    assert found["reasons"] == model.explain(0)["reasons"]
    assert found["likeliest"][0]["label"] == "spam"
    assert server.get("/decisions/0?explain=true").json()["reasons"] == found["reasons"]


def test_the_schema_describes_every_request_and_reply(serve):
    server = serve("--score a")
    schema = server.get("/openapi.json").json()
    kinds = schema["components"]["schemas"]
    assert schema["paths"].keys() == {each.path.replace(":path", "") for each in api.ENDPOINTS}
    limit, offset = schema["paths"]["/queue"]["get"]["parameters"]
    assert (limit["schema"]["maximum"], offset["schema"]["default"]) == (1000, 0)
    places = [x["in"] for x in schema["paths"]["/decisions/{id}"]["get"]["parameters"]]
    assert places == ["path", "query", "query"]
    replies = {
        "DecisionResponse": server.post("/decide", json={"id": 1, "row": {"a": 1}}).json(),
        "QueuedRow": server.get("/queue").json()[0],
        "LabelResponse": server.post(
            "/label", json={"id": 1, "label": "x", "reviewer": "n"}
        ).json(),
        "DecisionDetails": server.get("/decisions/1").json(),
        "VerdictResponse": server.get("/verdicts").json()[0],
        "ErrorResponse": server.get("/decisions/2").json(),
    }
    for kind, reply in replies.items():
        assert {*kinds[kind]["required"]} <= reply.keys() <= kinds[kind]["properties"].keys()
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            status = server.client.request(method, path.format(id=1, name="x")).status_code
            expected = 400 if "requestBody" in operation else 422 if method == "delete" else 200
            assert status == expected and str(status) in operation["responses"]
            assert "requestBody" in operation or method != "post" or path == "/claim"
    references = {part.split('"')[0] for part in json.dumps(schema).split("/schemas/")[1:]}
    assert references == kinds.keys()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--max-error 0.2", "--max-error contradicts the saved state"),
        ("--key kind", "--key contradicts"),
        ("--label a", "'a' as a feature"),
        ("--port 70000", "--port must be"),
        ("--hold soon", "--hold"),
    ],
)
def test_options_that_cannot_hold_are_refused(serve, options, message):
    trained(Scored("a"))
    server = serve(options)
    assert server.process.exitcode == 1 and message in server.log


def test_a_state_and_a_port_have_one_server(serve, demur):
    first = serve("--score a")
    assert "in use by another demur" in serve().log
    second = serve(f"--port {first.url.rpartition(':')[2]}", "serve other.demur")
    assert "Choose another" in second.log and not Path("other.demur").exists()
    first.decide(ROWS[:5], IDS[:5])
    assert demur("inspect s.demur")["state"]["rows"] == 5
