"""A month of payments whose last week went wrong, as a lead and an analyst see it in Chromium."""

import re
from datetime import datetime, timedelta

import numpy as np
import pytest

from demur import Scored
from tests.service.browsing import PHONE, assert_accessible, click, press, problem, shown
from tests.service.harness import until

DAYS, DAILY = 70, 100


def payments():
    """From the 64th day on, half of the fraud has an honest payment's score."""
    random, count = np.random.default_rng(0), DAYS * DAILY
    is_fraud = random.random(count) < 0.1
    is_hidden = (np.arange(count) >= 63 * DAILY) & (random.random(count) < 0.5)
    scores = np.where(is_fraud & ~is_hidden, 4.0, -4.0) + random.normal(size=count)
    rows = [
        {
            "score": float(score),
            "card": f"c{number % 150}",
            "age": number % 90,
            "at": str(datetime(2026, 1, 1) + timedelta(days=number / DAILY)),
        }
        for number, score in enumerate(scores)
    ]
    return rows, ["fraud" if each else "ok" for each in is_fraud], [f"p{n}" for n in range(count)]


ROWS, LABELS, IDS = payments()
HALF = 56 * DAILY


@pytest.fixture(scope="module")
def model():
    made = Scored("score", time="at", max_error=0.1, max_miss={"fraud": 0.3})
    made.replay(ROWS[:HALF], LABELS[:HALF], ids=IDS[:HALF])
    made.set(max_error=0.08)
    good, bad = slice(HALF, 63 * DAILY), slice(63 * DAILY, None)
    made.replay(ROWS[good], LABELS[good], ids=IDS[good])
    # The last week's labels come afterwards, so that the policy cannot react to them.
    made.replay(ROWS[bad], ids=IDS[bad])
    made.label_many(IDS[bad], LABELS[bad])
    return made


@pytest.fixture(scope="module")
def server(shared_server, model):
    return shared_server(model=model)


def listed(page):
    return page.locator("#decisions td:first-child").all_inner_texts()


@pytest.mark.slow
def test_the_overview_leads_with_the_bad_week(server, visit):
    until(lambda: "from 2026-03-05 to 2026-03-11" in server.get("/").text)
    page = visit(server.link)
    assert page.inner_text("#period") == "Last 7 days, 2026-03-05 to 2026-03-11"
    assert "of 700 rows" in page.inner_text("h1")
    assert "labelled fraud" in page.inner_text("#targets .missed")
    assert "labelled fraud" in page.inner_text("#alerts")
    assert_accessible(page)

    click(page, re.compile("All rows"), "link")
    assert "labelled fraud" in page.locator("#targets .met").first.inner_text()
    assert "since 2026-02-25" in page.inner_text("#targets") and "batch" not in page.inner_text(
        "main"
    )
    points = re.findall(r"([\d.]+),([\d.]+)", page.locator("path.limit").first.get_attribute("d"))
    changed = next(float(x) for x, y in points if y != points[0][1])
    assert changed == pytest.approx(100 * HALF / len(ROWS), abs=2)
    tips = " ".join(page.locator(".misses title").all_text_contents())
    assert sum(map(int, re.findall(r"of (\d+) missed", tips))) == LABELS.count("fraud")

    page.goto(f"{server.url}/?first=2026-01-11&last=2026-01-12")
    assert "of 200 rows" in page.inner_text("h1") and "at most 10%" in page.inner_text("#targets")
    for dates in ("first=2030-01-01", "last=0001-01-01", "first=9999-12-31&last=9999-12-31"):
        assert "No row was decided" in server.get(f"/?{dates}").text


@pytest.mark.slow
def test_wrong_answers_are_one_click_away_and_can_be_filtered(server, model, visit):
    page = visit(server.link, **PHONE)
    click(page, "See the wrong answers", "link")
    week = list(zip(model.recall(IDS[-700:]), LABELS[-700:], strict=True))[::-1]
    wrong = [made.id for made, label in week if made.answer not in (None, label)]
    assert listed(page) == wrong[:50] and wrong
    assert_accessible(page)

    page.goto(f"{server.url}/decisions")
    page.select_option("[name=column]", "card")
    page.get_by_label("Its exact value").fill("c1")
    page.select_option("[name=label]", "ok")
    page.select_option("[name=answer]", "ok")
    page.get_by_label("To", exact=True).fill("2026-02-01")
    click(page, "Filter")
    own = [
        n
        for n in range(1, 32 * DAILY, 150)
        if LABELS[n] == "ok" == model.recall([IDS[n]])[0].answer
    ]
    assert listed(page) == [IDS[n] for n in reversed(own)] and own

    page.goto(f"{server.url}/decisions?column=age&value=7")
    first = listed(page)
    click(page, "Older decisions", "link")
    assert first + listed(page) == IDS[7::90][::-1]


@pytest.mark.slow
def test_a_row_comes_with_its_cards_latest_rows_but_no_measurements(server, visit):
    page = visit(server.link)
    page.goto(f"{server.url}/decision?id=p6999")
    assert page.locator(".history h2").all_inner_texts() == ["Latest rows of card c99 See all"]
    rows = [line.split("\t")[:2] for line in page.locator(".history tbody tr").all_inner_texts()]
    assert rows == [[ROWS[n]["at"][:16], LABELS[n]] for n in range(6849, 6100, -150)]
    assert_accessible(page)


@pytest.mark.slow
def test_a_change_of_target_is_confirmed_truly_and_once(serve, visit):
    server = serve("--score a --labels ok,fraud --time at")
    page = visit(server.link)
    assert "Misses of fraud (now 25%)" in page.inner_text("[name=target]")
    page.fill("[name=value]", "2")
    page.get_by_role("button", name="Change").click()
    assert "a percentage" in problem(page)
    for target, value in ("review_budget", "10/day"), ("max_miss=fraud", "5%"):
        page.select_option("[name=target]", target)
        page.fill("[name=value]", value)
        click(page, "Change")
    assert "The review budget of 10/day overrules it" in page.inner_text("#notice")
    page.reload()
    assert not page.locator("#notice").count()
    assert_accessible(page)


@pytest.mark.slow
def test_second_reviews_are_blind_and_a_lead_settles_them(serve, visit):
    server = serve("--score a --labels fraud,ok")
    server.decide([{"a": number} for number in range(3)], "xyz")
    lead = visit(server.link)
    lead.goto(f"{server.url}/reviewers")
    lead.get_by_label("Share of rows").fill("100")
    click(lead, "Set")
    first = visit(server.invite("early"))
    unlabelled = first.inner_text("main")
    first.keyboard.type("nlooks stolen\n")
    for key in "112":
        press(first, key)
    assert "Nothing to review" in first.inner_text("h1")
    second = visit(server.invite("late"))
    assert second.inner_text("main") == unlabelled
    for key in "1u212":
        press(second, key)
    server.label("yz", ["fraud", "fraud"])

    lead.reload()
    figures = [re.sub(r"\s+", " ", x) for x in lead.locator("#figures tbody tr").all_inner_texts()]
    for name, line in zip(("early", "late"), figures, strict=True):
        assert re.fullmatch(rf"{name} 3 [\d.]+ 50% 1 of 2 67% 2 of 3 Revoke", line)
    assert_accessible(lead)
    click(lead, "Settle x", "link")
    assert "ok, from late" in lead.inner_text("#second")
    lead.select_option("[name=label]", "ok")
    click(lead, "Settle")
    assert not lead.locator("#disputes").count()
    assert server.get("/decisions/x").json()["label"] == "ok"
    lead.goto(f"{server.url}/decisions?reviewer=admin")
    assert listed(lead) == ["x"]


@pytest.mark.slow
def test_a_row_is_its_holders_even_once_silence_has_labelled_it(serve, visit):
    server = serve("--score a --labels fraud,ok --time at --assume ok --after 1d")
    server.decide([{"a": n, "at": "2026-03-01 10:00"} for n in range(2)], ["old", "older"])
    link = server.invite("night shift")
    one, other = visit(link), visit(link)
    row = one.get_attribute("[data-row]", "data-row")
    assert server.post("/review", data={"row": row, "label": "ok"}).status_code == 409
    hours = [datetime(2026, 3, 1, 11) + timedelta(hours=n) for n in range(60)]
    server.decide([{"a": 0, "at": str(hour)} for hour in hours], range(60))
    assert "old" not in [each["id"] for each in server.get("/queue").json()]

    press(one, "1")
    press(other, "2")
    assert server.get("/decisions/old").json()["label"] == "fraud"
    press(one, "u")
    assert shown(one) == "old" and server.get("/decisions/old").json()["label"] is None
    assert server.get("/decisions/older").json()["label"] == "ok"


def test_undoing_a_batch_of_rows_takes_them_out_of_the_queue_and_the_figures(serve):
    server = serve("--score a --labels fraud,ok")
    server.decide([{"a": 1}, {"a": 2}], "xy")
    assert "data-row" in server.get("/review").text
    (batch,) = re.findall(r"unbatch\?batch=(\d+)", server.get("/batches").text)
    assert server.post("/unbatch", data={"batch": batch}).status_code == 303
    server.decide([{"a": 3}], "z")
    assert [each["id"] for each in server.get("/queue").json()] == ["z"]
    assert 'id="id">z<' in server.get("/review").text and "of the 1 row" in server.get("/").text
    assert server.get(f"/unbatch?batch={batch}").status_code == 404
