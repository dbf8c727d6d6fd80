"""A client of `demur serve`, with the `decide` and `label` of a model."""

import http.client
import json
import os
import random
import threading
import time
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

import msgspec

from demur.core.decisions import Decision, Outcome
from demur.errors import InputError

_RETRIED = frozenset({408, 429, 502, 503, 504})
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0


class Refused(InputError):
    """The service refused a request, which changed nothing. `reply` is its JSON."""

    def __init__(self, status: int, reply: dict[str, Any]) -> None:
        super().__init__(reply["error"])
        self.status, self.reply = status, reply


class Unavailable(ConnectionError):
    """No server replied in time. The request may have taken effect."""


class Client:
    """Sends requests to a service, and sends them again if it is busy or out of reach.

    Threads may share a client. Each keeps its own connections.

    Parameters
    ----------
    urls
        The service's address, or those of all its servers, which are tried in turn.
    token
        By default the variable DEMUR_TOKEN.
    timeout
        Seconds to wait for one server.
    patience
        Seconds after which a call starts no further try.
    """

    def __init__(
        self,
        urls: str | Sequence[str],
        token: str | None = None,
        timeout: float = 3.0,
        patience: float = 15.0,
    ) -> None:
        self._servers = [urlsplit(url) for url in ([urls] if isinstance(urls, str) else urls)]
        if not self._servers or any(
            url.scheme not in ("http", "https") or not url.hostname for url in self._servers
        ):
            raise InputError("a service's address starts with http:// or https://")
        token = (token or os.environ.get("DEMUR_TOKEN", "")).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise InputError("give a token, as one line of ASCII, or set DEMUR_TOKEN")
        self._headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        self._timeout, self._patience, self._current = timeout, patience, 0
        self._connections: dict[tuple[int, int], http.client.HTTPConnection] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close every connection."""
        while self._connections:
            self._connections.popitem()[1].close()

    def decide(
        self, row: Mapping[str, Any], id: Any = None, probabilities: bool = False, **more: Any
    ) -> Decision:
        """Decide a row, as `Model.decide` does.

        Parameters
        ----------
        row
            The cells, by column.
        id
            Give every row one. A row without an id is sent again only if it cannot have arrived,
            since the service might otherwise decide it twice.
        probabilities
            Whether the decision also gives each label's probability.
        **more
            The other fields of `POST /decide`, such as `action`.

        Raises
        ------
        Refused
            If the service refuses the row.
        Unavailable
            If no server replies in time.
        """
        path = "/decide?probabilities=true" if probabilities else "/decide"
        reply = self._request(path, {"row": dict(row), "id": id, **more}, id is not None)
        decision = Decision(*(reply[name] for name in Decision._fields))
        for name in ("priority", "audit_probability", "probabilities"):
            if reply.get(name) is not None:
                setattr(decision, name, reply[name])
        return decision

    def label(self, id: Any, label: Any, **more: Any) -> Outcome:
        """Give a row its label, as `Model.label` does.

        Parameters
        ----------
        id, label
            The row's id and its label.
        **more
            The other fields of `POST /label`, such as `correct`.
        """
        return Outcome(self._request("/label", {"id": id, "label": label, **more})["outcome"])

    def verdicts(self, after: int = 0, limit: int = 100) -> list[dict[str, Any]]:
        """The entries of `GET /verdicts`: how rows that waited for review were settled.

        Parameters
        ----------
        after
            The last cursor that you have seen.
        limit
            The most entries to give.
        """
        return self._request(f"/verdicts?{urlencode({'after': after, 'limit': limit})}")

    def _request(self, path: str, content: Any = None, is_repeatable: bool = True) -> Any:
        body = content and msgspec.json.encode(content, enc_hook=_plain)
        deadline, pause = time.monotonic() + self._patience, _FIRST_PAUSE
        while True:
            server, may_have_arrived = self._current, False
            connection = self._connection(server)
            try:
                if connection.sock is None or not is_repeatable:  # An idle one may have closed.
                    connection.close()
                    connection.connect()
                may_have_arrived, target = True, self._servers[server].path.rstrip("/") + path
                connection.request("POST" if body else "GET", target, body, self._headers)
                response = connection.getresponse()
                status, reply = response.status, _parsed(response.read())
            except (OSError, http.client.HTTPException) as error:
                connection.close()
                cause = str(error) or type(error).__name__
            else:
                if status == 200 and reply is not None:
                    return reply
                if not (isinstance(reply, dict) and "error" in reply):
                    reply = {"error": f"status {status}, with a reply that is not demur's"}
                if status not in _RETRIED:
                    raise Refused(status, reply)
                cause, may_have_arrived = reply["error"], status >= 500
            if time.monotonic() > deadline or (may_have_arrived and not is_repeatable):
                raise Unavailable(f"{self._servers[server].hostname} gave no reply: {cause}")
            self._current = (server + 1) % len(self._servers)
            time.sleep(random.uniform(0, pause))  # Exponential backoff with full jitter.
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _connection(self, server: int) -> http.client.HTTPConnection:
        if (key := (threading.get_ident(), server)) not in self._connections:
            url = self._servers[server]
            is_secure = url.scheme == "https"
            kind = http.client.HTTPSConnection if is_secure else http.client.HTTPConnection
            self._connections[key] = kind(url.hostname or "", url.port, timeout=self._timeout)
        return self._connections[key]


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError:
        return None


def _plain(value: Any) -> Any:
    """A cell of NumPy or pandas as a value that JSON has."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"a {type(value).__name__} cannot be sent as JSON")
