"""Clients that stall lose their own connections, and keep nobody else out."""

import resource
import socket
import time
from contextlib import ExitStack, suppress

import pytest

from demur.service import limits


@pytest.fixture
def send():
    """Sends the start of a request to a server, and gives the open connection."""
    with ExitStack() as stack:

        def start(server, data):
            address = "127.0.0.1", int(server.url.rpartition(":")[2])
            connection = stack.enter_context(socket.create_connection(address, timeout=60))
            with suppress(ConnectionError):
                connection.sendall(data)
            return connection

        yield start


def head(path, length, token=""):
    headers = "host: x", f"authorization: Bearer {token}", f"content-length: {length}"
    return "\r\n".join([f"POST {path} HTTP/1.1", *headers, "", ""]).encode()


def status(connection):
    return int(connection.recv(1000).split()[1])


def test_stalled_uploads_give_way_to_whole_requests(serve, send):
    server, size = serve("--score a"), limits.MAX_BODY
    stalled = [
        send(server, head("/decide", size, server.token) + b" " * (size - 1)) for _ in range(20)
    ]
    assert status(stalled[0]) == 429
    for padding in (0, size - 100):
        assert (
            server.post("/decide", content='{"row": {"a": 1}}' + " " * padding).status_code == 200
        )
    stalled[-1].sendall(b"1")
    assert status(stalled[-1]) == 422


@pytest.mark.slow
def test_a_request_that_stalls_or_drips_is_dropped_and_a_steady_one_is_not(serve, send):
    server = serve("--score a", MAX_SILENCE="6")
    silent = send(server, b"")
    refused = send(server, head("/decide", 100))
    assert status(refused) == 401
    slow = [
        send(server, b"GET /healthz HTTP/1.1\r\nhost"),
        send(server, head("/signin", 100) + b"token="),
        send(server, head("/label", 100, server.token) + b"{"),
    ]
    dripping = send(server, head("/decide", 100, server.token))
    steady = send(server, head("/decide", 14 * 2000 + 17, server.token))
    for _ in range(14):
        steady.sendall(b" " * 2000)
        for connection in dripping, refused:
            with suppress(ConnectionError):
                connection.sendall(b" ")
        time.sleep(0.5)
    steady.sendall(b'{"row": {"a": 1}}')
    assert status(steady) == 200
    assert [status(connection) for connection in [*slow, dripping]] == [408] * 4
    assert silent.recv(1) == b""
    with suppress(ConnectionError):
        while refused.recv(1000):
            pass


def test_endless_headers_are_refused(serve, send):
    connection = send(serve("--score a"), b"GET / HTTP/1.1\r\n")
    with suppress(ConnectionError):
        for _ in range(40):
            connection.sendall(b"a: " + b"b" * 4000 + b"\r\n")
            time.sleep(0.01)
    assert status(connection) == 431


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it limits another process's files")
def test_stalled_connections_cannot_use_up_the_file_descriptors(serve, send):
    server = serve("--score a", MAX_SILENCE="600")
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (200, 200))
    for count in range(300):
        send(server, b"GET /healthz HTTP/1.1\r\n")
        if count % 50 == 0:
            assert server.client_for().get("/healthz").status_code == 200
    assert "error" not in server.decide([{"a": 1}], ["r"])[0]
