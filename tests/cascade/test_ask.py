"""`--ask`, against an endpoint on loopback."""

import csv
from pathlib import Path

import pytest

from tests.cascade.harness import WORDS, tickets, truth
from tests.cli.harness import write
from tests.service.harness import until

RUN = "run t.csv --labels billing,shipping,login --id id --max-error 10% --no-trees --out out.csv"


def write_tickets(count):
    rows = [{"id": at, "email": "a@example.org"} | row for at, row in enumerate(tickets(count))]
    write("t.csv", rows)
    return list(map(truth, rows))


def labels_written():
    return [line["label"] for line in csv.DictReader(Path("out.csv").read_text().splitlines())]


def test_a_run_sends_only_what_it_must_and_pays_once(demur, endpoint, monkeypatch):
    monkeypatch.setenv("DEMUR_ASK_KEY", "the-secret-key")
    labels, line = write_tickets(250), f"{RUN} --ignore email --state s.demur {endpoint.flags}"
    asked = demur(line)["asked"]
    assert labels_written() == labels
    assert asked["calls"] == len(endpoint.requests) == 250 - asked["saved"] < 200
    assert endpoint.keys == {"Bearer the-secret-key"}
    assert b"the-secret-key" not in Path("s.demur").read_bytes()
    assert "example.org" not in str(endpoint.requests)
    request = endpoint.requests[0]
    schema = request["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["label"]["enum"] == list(WORDS)
    assert [message["role"] for message in request["messages"]] == ["system", "user"]
    assert len({each["messages"][0]["content"] for each in endpoint.requests}) == 1
    assert demur(line)["asked"] == asked and len(endpoint.requests) == asked["calls"]
    assert labels_written() == labels


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "requests", "is_labelled"),
    [
        ([429, 500], 3, True),
        (["hang"], 2, True),
        (["I think it is about money"], 2, True),
        ([429] * 4, 4, False),
        (['{"label": "other"}', "{"], 2, False),
        ([400], 1, False),
    ],
)
def test_failures_are_retried_and_then_left(demur, endpoint, script, requests, is_labelled):
    labels, endpoint.script = write_tickets(1), list(script)
    timeout = 2 if script == ["hang"] else 60
    asked = demur(f"{RUN} {endpoint.flags} --ask-timeout {timeout}")["asked"]
    assert (len(endpoint.requests), asked["left"]) == (requests, not is_labelled)
    assert labels_written() == (labels if is_labelled else [""])


def test_a_refused_key_stops_the_run_and_loses_no_reply(demur, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-another-host")
    labels, endpoint.script = write_tickets(10), [None] * 6 + [401]
    line = f"{RUN} --state s.demur {endpoint.flags} --ask-concurrency 1"
    assert "DEMUR_ASK_KEY" in demur.refusal(line)
    demur(line)
    assert labels_written() == labels and len(endpoint.requests) == 11
    assert endpoint.keys == {"Bearer none"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--ask-model tiny", "needs both"),
        ("--ask localhost --ask-model tiny --labels a,b", "base URL"),
        ("{ask}", "--labels"),
        ("{ask} --labels a,b --feedback all", "reviewed"),
        ("{ask} --labels a,b --state s.demur", "--id"),
    ],
)
def test_slips_are_refused_before_any_call(demur, endpoint, flags, cause):
    write_tickets(3)
    assert cause in demur.refusal("run t.csv " + flags.format(ask=endpoint.flags))
    assert not endpoint.requests and not Path("s.demur").exists()


@pytest.mark.slow
def test_the_service_has_a_backlog_reviewed(serve, endpoint):
    options = "--labels billing,shipping,login --max-error 10% --no-trees --ignore email"
    server, rows = serve(f"{options} {endpoint.flags}"), tickets(400)
    server.decide([row | {"email": "a@example.org"} for row in rows], range(400))
    until(lambda: server.get("/queue").json() == [], 300)
    asked = server.get("/summary").json()["asked"]
    assert asked["calls"] == len(endpoint.requests) == 400 - asked["saved"] < 350
    assert "example.org" not in str(endpoint.requests)
    assert server.stop() == 0
