import os
import shutil

import pytest

from tests.cli.conftest import demur
from tests.service.browsing import ready
from tests.service.harness import Server

__all__ = ["demur"]

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
_FLAGS += ["--disable-component-update", "--disable-sync", "--no-first-run"]


_SERVERS = pytest.StashKey[list]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Shows the end of each server's log when a test fails."""
    report = yield
    if report.failed:
        for server in (x for node in item.listchain() for x in node.stash.get(_SERVERS, ())):
            title = f"log of {getattr(server, 'url', 'a server')}, exit {server.process.exitcode}"
            report.sections.append((title, server.log[-10_000:]))
    return report


def _servers(node, folder):
    servers = node.stash[_SERVERS] = []

    def start(options="", command="serve s.demur", model=None, **keywords):
        if model:
            model.save(folder / "s.demur")
        servers.append(Server(f"{command} {options}", folder, **keywords))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
    for server in servers:
        assert "Traceback" not in server.log, server.log
        assert not hasattr(server, "token") or server.token not in server.log


@pytest.fixture
def serve(request, tmp_path):
    yield from _servers(request.node, tmp_path)


@pytest.fixture(scope="module")
def shared_server(request, tmp_path_factory):
    """Like `serve`, for a server that all of a module's tests use."""
    yield from _servers(request.node, tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which(os.environ.get("CHROMIUM", "chromium"))):
        pytest.skip("the service's pages were not tested: install Chromium, or name it in CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield (launched := playwright.chromium.launch(executable_path=path, args=_FLAGS))
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a link in a browser of its own, which must meet no error and load nothing else."""
    contexts, faults = [], []

    def opened(link, **options):
        contexts.append(browser.new_context(**options))
        contexts[-1].set_default_timeout(120_000)  # Only a test that has failed waits so long.
        page, origin = contexts[-1].new_page(), link.rpartition("/")[0]
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda made: made.url.startswith(origin) or faults.append(made.url))
        page.goto(link, wait_until="commit")
        page.get_by_role("button", name="Sign out").wait_for()
        return ready(page)

    yield opened
    for context in contexts:
        context.close()
    assert not faults
