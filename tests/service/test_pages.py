"""The pages, in Chromium."""

import re
import socket
import time

import pytest

from demur import Classifier, Keyed, Scored, load
from tests.runtime.streams import SWAP, future
from tests.service.browsing import (
    PHONE,
    assert_accessible,
    click,
    fits,
    press,
    problem,
    ready,
    shown,
)
from tests.service.harness import trained, until

MARKUP = "<img src=x onerror=alert(1)></textarea>\"'&{{7*7}}"


def queue(server):
    return [row["id"] for row in server.get("/queue?limit=1000").json()]


def verdicts(server):
    return [
        (x["id"], x["label"], x["reviewer"], x["note"])
        for x in server.get("/verdicts?limit=1000").json()
    ]


@pytest.mark.slow
def test_a_reviewer_labels_skips_and_undoes_by_keyboard_alone(serve, visit):
    trained(model := Scored("a"), waiting=200)
    server = serve()
    first, second, third, *_ = queue(server)
    page = visit(server.invite("night shift"))
    assert shown(page) == first and "token" not in page.url

    page.keyboard.press("n")
    page.keyboard.type("seen 2 times, so spam\n")
    press(page, "2")
    assert shown(page) == second
    page.keyboard.type("nask the shop\n")
    press(page, "s")
    assert shown(page) == third
    assert "ask the shop" in visit(server.invite("day shift")).inner_text(".advice q")
    page.keyboard.type("nkept\n")
    press(page, "2")
    press(page, "u")
    assert shown(page) == third and third in queue(server)
    press(page, "1")
    assert verdicts(server) == [
        (first, "spam", "night shift", "seen 2 times, so spam"),
        (third, "spam", "night shift", "kept"),
        (third, None, "night shift", None),
        (third, "ham", "night shift", "kept"),
    ]
    assert second in queue(server)

    server.stop()
    model.label_many([first, third], ["spam", "ham"])
    served = load("s.demur")
    assert [(x["source"], x["count"]) for x in served.log()[-1:]] == [("reviewer night shift", 2)]
    assert future(served) == future(model)


@pytest.mark.slow
def test_two_reviewers_never_get_one_row_and_an_abandoned_one_returns(serve, visit):
    server = serve("--score a --labels ham,spam --hold 8s")
    link = server.invite("day shift")
    one, other = visit(link), visit(link)
    server.decide([{"a": 1}], ["only"])
    until(lambda: one.is_visible("#id") or other.is_visible("#id"))
    holder, waiter = (one, other) if one.is_visible("#id") else (other, one)
    end = time.monotonic() + 9
    while time.monotonic() < end:
        holder.keyboard.press("Shift")
        assert not waiter.is_visible("#id")
        time.sleep(0.2)
    waiter.locator("#id").wait_for()
    press(waiter, "1")
    holder.keyboard.press("2")
    until(lambda: "your label was not recorded" in problem(holder))
    for _ in range(2):  # The page has dealt with the first refusal by the time of the second.
        with holder.expect_response("**/hold"):
            holder.keyboard.press("Shift")
    assert "your label was not recorded" in problem(holder)
    assert verdicts(server) == [("only", "ham", "day shift", None)]


@pytest.mark.slow
def test_reviewers_at_once_share_the_queue_without_overlap(serve):
    trained(Keyed(Scored("a", 0.002, max_pending=15), "kind"), waiting=60)
    server, seen = serve(), []
    waiting = queue(server)
    reviewers = [server.client_for(server.invite(f"n{n}").partition("=")[2]) for n in range(4)]
    while True:
        rows = [re.search(r'data-row="(\d+)"', each.get("/review").text) for each in reviewers]
        if not any(rows):
            break
        for reviewer, row in zip(reviewers, rows, strict=True):
            if row:
                seen.append(row[1])
                reply = reviewer.post("/review", data={"row": row[1], "label": "ham"})
                assert reply.headers["location"] == f"review?last={row[1]}"
    assert 0 < len(verdicts(server)) == len(seen) == len({*seen}) == len(waiting)
    assert not queue(server)


@pytest.mark.slow
def test_nothing_on_the_page_marks_an_audit(serve):
    model = Scored("a", feedback="reviewed", audit=0.3)
    _, _, ids = trained(model, waiting=150)
    server, pages = serve(), {}
    audits = {made.id for made in model.recall(ids) if made.audit}
    for _ in queue(server):
        html = server.get("/review").text
        id, row = (re.search(x, html)[1] for x in (r'id="id">(\w+)', r'data-row="(\d+)"'))
        # With the data of the rows taken out, all pages are one.
        frame = re.sub(r"<(dd|h3)\b.*?</\1>|" + f"{id}|{row}", "", html)
        pages.setdefault(id in audits, set()).add(frame)
        server.post("/skip", data={"row": row})
    assert pages[True] == pages[False] and len(pages[True]) == 1
    assert "You skipped" in server.get("/review").text
    server.post("/skip")
    assert "data-row" in server.get("/review").text


@pytest.mark.slow
def test_many_labels_are_searched_and_words_are_highlighted(serve, visit):
    topics = "card loan rate fee pin cash app limit refund transfer address statement".split()  # noqa: SIM905
    rows = [
        {"text": f"please help me with my {topic} today {n}"} for n in range(40) for topic in topics
    ]
    model = Classifier()
    model.replay(rows, [f"{topic}_query" for topic in topics] * 40, ids=range(len(rows)))
    model.set(feedback="reviewed", audit=1)
    model.replay(
        [{"text": f"please help me with my Refund today {n}"} for n in "abc"], ids=[*"abc"]
    )
    model.save("s.demur")
    page = visit((server := serve()).invite("day shift"))
    assert "Refund" in page.locator("mark").all_inner_texts()
    assert page.locator(".similar article").count() == 3 and page.locator(".reasons li").count()

    page.keyboard.type("/fund qu")
    assert page.locator("#matches button:visible").first.inner_text() == "refund_query"
    press(page, "Enter")
    page.keyboard.type("/refnud\n")
    assert len(verdicts(server)) == 1
    page.keyboard.press("Tab")
    press(page, "Enter")
    assert [label for _, label, *_ in verdicts(server)] == ["refund_query", "refnud"]


@pytest.mark.slow
def test_markup_stays_text_and_every_page_fits_a_phone(serve, visit):
    server = serve("--score a --key k")
    admin, reviewer = visit(server.link, **PHONE), visit(server.invite(MARKUP), **PHONE)
    for path, advice in ("", "curl"), ("review", "No row has been decided"), ("upload", "Preview"):
        admin.goto(f"{server.url}/{path}") if path != "review" else admin.click("nav [href=review]")
        assert advice in admin.inner_text("main")
        assert_accessible(admin)

    row = {"a": 1, "k": MARKUP, MARKUP: MARKUP + "x" * 500}
    server.decide([row, row], [MARKUP, f"{MARKUP}2"])
    reviewer.locator("#id").wait_for()
    ready(reviewer)
    assert shown(reviewer) == MARKUP and MARKUP + "x" in reviewer.inner_text(".cells")
    reviewer.fill("[name=note]", MARKUP)
    reviewer.fill("[type=search]", MARKUP)
    with reviewer.expect_navigation():
        reviewer.tap("#new")
    assert verdicts(server) == [(MARKUP,) * 4]
    assert fits(reviewer) and not reviewer.locator("img").count()

    admin.goto(server.url)
    admin.fill("[name=id]", MARKUP)
    click(admin, "Find")
    assert admin.inner_text("#labels").count(MARKUP) == 3
    for url in (
        admin.url,
        server.url,
        f"{server.url}/reviewers",
        f"{server.url}/decisions",
        f"{server.url}/batches",
        f"{admin.url}+{'x' * 200}",
    ):
        admin.goto(url)
        assert "<img" in admin.content().replace("&lt;", "<")
        assert not admin.locator("img").count(), url
        assert_accessible(admin)
    assert server.metrics()["demur_queue_length"] == 1


def test_the_overview_corrects_a_decision_and_changes_a_target(serve, visit, demur):
    _, labels, ids = trained(Scored("a"), waiting=100)
    server = serve()
    server.label(ids[:1], [SWAP[labels[0]]])
    page = visit(server.link)
    assert page.inner_text("#waiting").split()[0] == str(len(queue(server)))
    assert page.locator("figure svg").count() == 3

    page.keyboard.type(f"/{ids[0]}")
    press(page, "Enter")
    page.select_option("[name=label]", labels[0])
    click(page, "Correct")
    assert "was corrected" in page.inner_text("main")
    assert verdicts(server)[-1] == (ids[0], labels[0], "admin", None)

    for target, value, said in (
        ("max_error", "12%", "Error among answers: at most 12%, from the next row on."),
        ("max_miss=spam", "10 %", "Misses of spam: at most 10%, from the next row on."),
    ):
        page.goto(server.url)
        page.select_option("[name=target]", target)
        page.fill("[name=value]", value)
        click(page, "Change")
        assert said in page.inner_text("main")
    assert "at most 12%" in page.inner_text("#targets")
    headline = page.inner_text("h1")

    server.decide([{"a": None}] * 1000, range(1000))
    until(lambda: "Columns blank" in server.get("/").text, 90)
    server.stop()
    options = demur("inspect s.demur")["options"]
    assert (options["max_error"], dict(options["max_miss"])) == (0.12, {None: 0.25, "spam": 0.1})
    assert re.match(r"demur answered [\d.]+% of 1,600 rows and was wrong on", headline)


@pytest.mark.slow
def test_the_demo_has_a_queue_and_traffic(serve, visit):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        server = serve(command="demo --serve", token=None, DEFAULT_PORT=port)
    page = visit(server.link)
    assert len(queue(server)) > 40 and "merchant" in page.inner_text(".cells")
    reasons = server.get(f"/decisions/{shown(page)}?explain=true").json()["reasons"]
    expected = []
    for label in sorted({reason["label"] for reason in reasons}):
        expected += [f"Points to {label}", *(x["text"] for x in reasons if x["label"] == label)]
    assert page.locator(".reasons :is(h2, li)").all_inner_texts() == expected and expected
    assert page.locator(".history h2").first.inner_text().startswith("Latest rows of card")
    assert_accessible(page)
    press(page, "1")
    assert [entry[1:3] for entry in verdicts(server) if entry[2]] == [("fraud", "admin")]
    answered = 'demur_decisions_total{result="answered"}'
    before = server.metrics()[answered]
    until(lambda: server.metrics()[answered] > before)
    assert server.stop() == 0
