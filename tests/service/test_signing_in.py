"""Sessions, invitations and revocation, in Chromium."""

import pytest

from tests.service.browsing import assert_accessible, click, press, problem, ready, shown


@pytest.fixture(scope="module")
def server(shared_server):
    started = shared_server("--score a --labels ham,spam")
    started.decide([{"a": number} for number in range(40)], range(40))
    return started


@pytest.mark.slow
def test_signing_out_ends_the_session_on_the_server(server, visit):
    page = visit(server.link)
    cookies = {each["name"]: each["value"] for each in page.context.cookies()}
    thief = server.client_for()
    thief.cookies.update(cookies)
    assert thief.get("/queue").status_code == 200
    click(page, "Sign out")
    assert thief.get("/queue").status_code == 401

    page.goto(f"{server.url}/decision?id=7")
    assert_accessible(page)
    page.get_by_label("Link or token").fill("wrong")
    page.keyboard.press("Enter")
    assert "is wrong" in problem(page)
    page.get_by_label("Link or token").fill(server.token)
    click(page, "Sign in")
    assert page.url == f"{server.url}/decision?id=7"


@pytest.mark.slow
def test_an_invitation_is_shown_once_and_a_revocation_is_confirmed(server, visit):
    admin, name = visit(server.link), "夜\u3000勤\xa0می\u200cرود"
    admin.goto(f"{server.url}/reviewers")
    admin.get_by_label("Name", exact=True).fill(name)
    click(admin, "Make a link")
    link = admin.input_value("#invitation")
    assert name in admin.text_content("#notice")
    assert_accessible(admin)
    admin.reload()
    assert admin.is_hidden("#invitation") and not admin.locator("#notice").count()

    reviewer = visit(link)
    held = shown(reviewer)
    with reviewer.expect_navigation():
        reviewer.goto("about:blank")
    reviewer.goto(link)
    reviewer.wait_for_timeout(300)
    assert shown(ready(reviewer)) == held

    admin.locator("tr", has_text="夜").get_by_text("Revoke").click()
    assert_accessible(ready(admin))
    assert server.client_for(link.partition("=")[2]).get("/session").status_code == 200
    click(admin, "Revoke")
    assert shown(visit(server.invite("next shift"))) == held
    reviewer.evaluate("dispatchEvent(new Event('focus'))")
    assert problem(reviewer) == "Your sign-in has ended."


@pytest.mark.slow
def test_an_admin_who_opens_an_invitation_is_asked_first(server, visit):
    first = visit(server.link)
    first.goto(f"{server.url}/review")
    second = first.context.new_page()
    second.goto(server.invite("day shift"))
    assert "signed in as admin" in problem(second)
    press(first, "1")
    click(second, "Switch")
    assert "day shift" in second.inner_text("nav")
    first.keyboard.press("1")
    assert "now signed in as day shift" in problem(first)
    assert [each["reviewer"] for each in server.get("/verdicts").json()] == ["admin"]


@pytest.mark.slow
def test_an_empty_page_notices_that_its_sign_in_has_ended(serve, visit):
    server = serve("--score a --hold 1s")
    page = visit(server.invite("day shift"))
    server.post("/revoke", data={"name": "day shift"})
    page.get_by_role("heading", name="Sign in").wait_for()
