"""What the review page shows, and that a slip records no wrong label. In Chromium."""

import time

import pytest

from tests.service.browsing import PHONE, assert_accessible, press, problem, ready, shown

INTENTS = ["card_payment_wrong_exchange_rate", "exchange_rate", "exchange_charge"]
INTENTS += [f"question_about_topic_number_{number}" for number in range(74)]


@pytest.fixture(scope="module")
def server(shared_server):
    started = shared_server("--labels ok,fraud")
    started.decide([{"amount": number} for number in range(30)], range(30))
    return started


def given(server, reviewer):
    verdicts = server.get("/verdicts").json()
    return [(x["id"], x["label"], x["note"]) for x in verdicts if x["reviewer"] == reviewer]


@pytest.mark.slow
def test_a_double_click_labels_one_row(server, visit):
    page = visit(server.invite("clicker"))
    first, box = shown(page), page.get_by_role("button", name="fraud").first.bounding_box()
    page.clock.pause_at(time.time() + 3600)  # So that no time passes between the clicks.
    for _ in range(2):  # The second lands on the next row's page.
        page.mouse.click(box["x"] + 20, box["y"] + 20)
        page.locator(".last").wait_for()
        page.wait_for_load_state()
    assert not page.locator("body.ready").count()
    page.clock.resume()
    ready(page)
    assert given(server, "clicker") == [(first, "fraud", None)]


@pytest.mark.slow
def test_enter_takes_the_best_match_and_a_new_label_renumbers_no_key(server, visit):
    page = visit(server.invite("typist"))
    page.keyboard.type("/fr")
    press(page, "Enter")
    page.keyboard.type("/abuse\n")
    assert len(given(server, "typist")) == 1
    assert_accessible(page)
    page.keyboard.press("Tab")
    for key in ("Enter", "1", "2", "3"):
        press(page, key)
    labels = [label for _, label, _ in given(server, "typist")]
    assert labels == ["fraud", "abuse", "fraud", "ok", "abuse"]


@pytest.mark.slow
def test_a_failed_save_stays_on_the_page_and_can_be_tried_again(server, visit):
    page = visit(server.invite("offline"))
    id = shown(page)
    page.get_by_label("Note").fill("called the bank")
    page.context.set_offline(True)
    page.get_by_role("button", name="fraud").first.click()
    assert "could not be reached" in problem(page)
    assert_accessible(page)
    page.context.set_offline(False)
    with page.expect_navigation():
        page.get_by_role("button", name="Try again").click()
    assert given(server, "offline") == [(id, "fraud", "called the bank")]


@pytest.mark.slow
def test_cells_are_exact_and_long_ones_fold(server, visit):
    row = {
        "flood": "A" * 300_000 + "Z",
        "hebrew": "\u202bשלום, עולם\u202c",
        "card": 4111111111111111.0,
        "sum": 12345678901234.56,
        "sizes": list(range(500)),
    }
    server.decide([row], ["long"])
    page = visit(server.link)
    page.goto(f"{server.url}/decision?id=long")
    cells = page.locator(".cells dd")
    assert cells.all_inner_texts()[1:4] == [row["hebrew"], "4111111111111111", "12345678901234.56"]
    assert cells.nth(1).locator("p").evaluate("p => getComputedStyle(p).direction") == "rtl"
    assert cells.nth(3).bounding_box()["y"] < page.viewport_size["height"]
    assert_accessible(page)
    for name, whole in ("All 300,001 characters", row["flood"]), ("All 500 items", row["sizes"]):
        page.get_by_text(name).click()
        assert page.locator("details[open] .whole").last.text_content() == str(whole)


@pytest.mark.slow
def test_many_labels_leave_a_phone_room_for_the_ticket(serve, visit):
    server = serve(f"--labels {','.join(INTENTS)}")
    server.decide([{"text": f"what is the rate today {n}"} for n in range(9)], range(9))
    server.label(range(6), INTENTS[3:9])
    server.decide([{"text": "what is the rate"}], ["last"])
    server.label([6, 7, 8], INTENTS[3:6])
    page = visit(server.link.replace("/#", "/review#"), **PHONE)
    assert page.locator("#buttons button").count() >= 3
    assert page.locator(".verdict").bounding_box()["height"] < 130
    assert_accessible(page)
    page.get_by_label("Find a label").fill("exchange rate")
    press(page, "Enter")
    assert given(server, "admin") == [("last", "exchange_rate", None)]
