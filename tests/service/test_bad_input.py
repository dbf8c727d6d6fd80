"""Each refusal names its cause, and changes nothing."""

import asyncio
import os
import resource
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from demur import Scored, load
from demur.service import limits
from tests.runtime.streams import day, future
from tests.service.harness import trained, until


def nested(levels):
    return '{"row": ' + '{"a": ' * levels + "1" + "}" * (levels + 1)


REFUSED = [
    ("/decide", "", 400, None),
    ("/decide", '{"row": {"a": 1}', 400, None),
    ("/decide", '{"row": {"a": NaN}}', 400, None),
    ("/decide", b'{"row": {"a": "\xff"}}', 422, None),
    ("/decide", '"row"', 422, None),
    ("/decide", '{"a": 1}', 422, "a"),
    ("/decide", '{"id": "x"}', 422, "row"),
    ("/decide", '{"row": [1]}', 422, "row"),
    ("/decide", '{"row": {"a": "many"}}', 422, "row"),
    ("/decide", '{"row": {"a": 1e999}}', 422, "row"),
    ("/decide", '{"row": {"a": 1, "(other columns)": "x"}}', 422, "row"),
    ("/decide", '{"id": true, "row": {"a": 1}}', 422, "id"),
    ("/decide", '{"id": " ", "row": {"a": 1}}', 422, "id"),
    ("/decide", '{"id": "%s", "row": {"a": 1}}' % ("x" * 257), 422, "id"),
    ("/decide", '{"id": "r1", "row": {"a": 99}}', 409, "id"),
    ("/decide?explain=maybe", '{"row": {"a": 1}}', 422, "explain"),
    ("/decide", nested(33), 413, "row"),
    ("/decide", '{"row": {"a": 1, "b": ' + "[" * 32 + "]" * 32 + "}}", 413, "row"),
    ("/decide", "[" * 100_000, 413, None),
    ("/decide", "[" + '{"row": {"a": 1}},' * 1000 + "{}]", 413, None),
    ("/decide", " " * (limits.MAX_BODY + 1), 413, None),
    ("/label", '{"id": "r2001"}', 422, "label"),
    ("/label", '{"id": "r2001", "label": ["ham"]}', 422, "label"),
    ("/label", '{"id": "r2001", "label": "a third"}', 422, "label"),
    ("/label", '{"id": "r2001", "label": "ham", "correct": "yes"}', 422, "correct"),
    ("/label", '{"id": "r2001", "label": "ham", "key": "x"}', 422, "key"),
    ("/label", '{"id": "r2001", "label": "ham", "time": "noon"}', 422, "time"),
    ("/label", '{"label": "ham"}', 422, "id"),
]


def test_each_is_refused_by_its_field(serve):
    trained(model := Scored("a"), waiting=5)
    server = serve()
    for path, body, status, field in REFUSED:
        reply = server.post(path, content=body)
        assert (reply.status_code, reply.json().get("field")) == (status, field), body[:80]
    chunks = (b" " * (1 << 20) for _ in range(5))
    assert server.post("/decide", content=chunks).status_code == 413
    assert "send null" in server.post("/decide", content='{"row": {"a": NaN}}').text
    for path in ("/queue?limit=0", "/queue?offset=x", f"/verdicts?after={10**30}"):
        assert server.get(path).status_code == 422
    server.stop()
    assert load("s.demur").export() == model.export()
    assert future(load("s.demur")) == future(model)


def test_an_id_in_the_row_is_checked_like_one_beside_it(serve):
    server = serve("--score a --id order")
    for id in ("x" * 257, " ", True, 1.5, [1], {"a": 1}, "x" * 256, 10**30):
        inside = server.post("/decide", json={"row": {"a": 1, "Order": id}})
        labelled = server.post("/label", json={"id": id, "label": "ham"})
        assert inside.status_code == labelled.status_code, id
        assert inside.json().get("field") == labelled.json().get("field")
    assert labelled.json()["outcome"] == "learned"
    replies = server.decide([{"a": 1, "order": id} for id in ("one", 2.5, "three")], [None] * 3)
    assert [reply.get("status") for reply in replies] == [None, 422, None]


def test_unknown_paths_and_methods_get_the_usual_errors(serve):
    server = serve("--score a")
    for method, path, status in ("GET", "/a/b", 404), ("GET", "/decide", 405), ("PUT", "/", 405):
        reply = server.client.request(method, path)
        assert reply.status_code == reply.json()["status"] == status
        page = server.client.request(method, path, headers={"accept": "text/html"})
        assert page.status_code == status and "<h1>" in page.text
    assert server.client.delete("/review").headers["allow"] == "GET, HEAD, POST"
    assert server.metrics()['demur_requests_total{path="unknown",status="404"}'] == 2


@pytest.mark.parametrize("count", [6, 200])
def test_one_bad_item_loses_no_other(serve, count):
    trained(model := Scored("a"))
    server, (rows, labels, ids) = serve(), day(count, seed=2, first=3000)
    for bad, status in ({"id": "r1", "row": rows[0]}, 409), ({"id": "x", "row": 5}, 422):
        ids = [f"{id}+" for id in ids]
        items = [{"id": id, "row": row} for id, row in zip(ids, rows, strict=True)]
        replies = server.post("/decide", json=[*items[:3], bad, *items[3:]]).json()
        assert (replies[3]["id"], replies.pop(3)["status"]) == (bad["id"], status)
        assert [x["risk"] for x in replies] == [made.risk for made in map(model.decide, rows, ids)]
    as_text = [row | {"a": str(row["a"]) if at else "many"} for at, row in enumerate(rows)]
    assert ["error" in x for x in server.decide(as_text, range(count))] == [1] + [0] * (count - 1)
    items = [{"id": id, "label": x} for id, x in zip(ids, ["a third", *labels[1:]], strict=True)]
    outcomes = [reply.get("outcome") for reply in server.post("/label", json=items).json()]
    assert outcomes == [None] + ["learned"] * (count - 1)


def test_too_many_waiting_requests_are_refused_at_once_but_only_on_their_route(serve):
    server, extra = serve("--score a", _BUSY_MILLISECONDS="600000"), 20
    body = b'{"row": {"a": 1}}'
    request = (
        f"POST /decide HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {server.token}\r\n"
        f"content-length: {len(body)}\r\n\r\n"
    ).encode() + body

    async def status():
        reader, writer = await asyncio.open_connection(*server.url[7:].split(":"))
        writer.write(request)
        line = await reader.readline()
        writer.close()
        return int(line.split()[1])

    async def flood(blocker):
        first = asyncio.create_task(asyncio.to_thread(server.invite, "anyone"))
        while server.metrics()["demur_waiting_requests"] < 1:
            await asyncio.sleep(0.01)
        replies = asyncio.as_completed([status() for _ in range(limits.MAX_WAITING + extra)])
        refused = [await next(replies) for _ in range(extra)]
        assert server.metrics()["demur_waiting_requests"] == limits.MAX_WAITING + 1
        blocker.execute("COMMIT")
        await first
        return refused, [await reply for reply in replies]

    with closing(sqlite3.connect("s.demur", isolation_level=None)) as blocker:
        blocker.execute("BEGIN IMMEDIATE")  # The writer waits for this.
        assert asyncio.run(flood(blocker)) == ([429] * extra, [200] * limits.MAX_WAITING)


def test_another_programs_write_lock_does_not_freeze_the_service(serve):
    trained(Scored("a"))
    server = serve(_BUSY_MILLISECONDS="600000")
    with (
        closing(sqlite3.connect("s.demur", isolation_level=None)) as blocker,
        ThreadPoolExecutor() as thread,
    ):
        blocker.execute("BEGIN IMMEDIATE")
        waiting = thread.submit(server.post, "/decide", json={"row": {"a": 1}})
        until(lambda: server.metrics()["demur_waiting_requests"])
        assert not waiting.done()
        blocker.execute("COMMIT")
        assert waiting.result().status_code == 200


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it limits another process's files")
def test_a_full_disk_gives_503_and_no_false_acknowledgement(serve):
    trained(model := Scored("a"))
    server, (rows, _, ids) = serve(), day(3000, seed=2, first=3000)
    most = resource.RLIM_INFINITY
    room = os.path.getsize("s.demur-wal") + 200_000
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (room, most))
    for start in range(0, 3000, 100):
        items = [{"id": ids[at], "row": rows[at]} for at in range(start, start + 100)]
        if (reply := server.post("/decide", json=items)).status_code != 200:
            break
        model.replay(rows[start : start + 100], ids=ids[start : start + 100])
    assert start and reply.status_code == 503 and reply.headers["retry-after"]
    assert server.post("/label", json={"id": ids[0], "label": "ham"}).status_code == 503
    assert server.get("/healthz").status_code == 503
    assert server.get(f"/decisions/{ids[start]}").status_code == 404
    assert "Nothing is being decided" in server.get("/").text

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (most, most))
    until(lambda: server.get("/healthz").status_code == 200)
    expected = model.replay(rows[start : start + 100], ids=ids[start : start + 100])
    assert [x["risk"] for x in server.post("/decide", json=items).json()] == expected.risk.tolist()
    os.kill(server.process.pid, signal.SIGINT)
    server.process.join(60)
    assert server.process.exitcode == 0
    assert future(load("s.demur")) == future(model)
