"""Doing things on a page, and checking how it looks."""

from axe_playwright_python.sync_playwright import Axe

PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}


def ready(page):
    """Waits until the page has loaded and, if it shows a row, takes a label."""
    page.wait_for_load_state()
    page.wait_for_selector("body:not(.review), body.ready", state="attached")
    return page


def press(page, key):
    ready(page)
    with page.expect_navigation():
        page.keyboard.press(key)
    ready(page)


def click(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).first.click()
    ready(page)


def problem(page):
    """The error that the page shows in place."""
    page.locator("#problem").wait_for()
    return page.inner_text("#problem span")


def shown(page):
    return page.inner_text("#id")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def assert_accessible(page):
    """By axe-core, in both colour schemes."""
    for scheme, options in ("dark", {"runOnly": ["color-contrast"]}), ("light", {}):
        page.emulate_media(color_scheme=scheme)
        results = Axe().run(page, options={"resultTypes": ["violations"], **options})
        assert not results.violations_count, f"{page.url}, {scheme}\n{results.generate_report()}"
    assert fits(page), page.url
