"""Authentication: the admin's token, API tokens, reviewers' links, and server-side sessions."""

import hmac
import math
import os
import time
from pathlib import Path
from typing import NamedTuple

from demur.commands.tokens import TOKENS, digest, name_fault, new_secret
from demur.core.atomic import atomic
from demur.errors import InputError
from demur.features.cells import fold
from demur.service.documents import Document, Documents
from demur.service.limits import Refusal
from demur.storage.addresses import is_address

ADMIN = "admin"
PASS_MINUTES = 15
SESSION_SECONDS = 30 * 86400

_REVIEWERS = "reviewers"  # A document: the digest of each reviewer's token, by name.
_SESSIONS = "sessions"  # A document: each session's name, token digest and expiry, oldest first.
_MAX_SESSIONS = 50  # For one name. Beyond that its oldest session ends.
_TOKEN_SECONDS = 1.0  # For which an API token is trusted without another look at the database.
_SHORTEST_PUBLIC = 16  # Characters in a token that guards more than this machine.


class Caller(NamedTuple):
    """Who made a request."""

    name: str
    session: str
    """One browser. Two people who share a link still hold different rows."""
    scopes: frozenset[str] = frozenset()

    @classmethod
    def of_link(cls, name: str, session: str) -> "Caller":
        """The admin, or else a reviewer."""
        return cls(name, session, frozenset({ADMIN if name == ADMIN else "reviewer"}))

    @property
    def is_admin(self) -> bool:
        """Whether the caller may do everything."""
        return ADMIN in self.scopes


ANONYMOUS = Caller("", "")
_HOLDER_OF_ADMIN_TOKEN = Caller.of_link(ADMIN, ADMIN)


def token_file(state: str) -> Path:
    """Where a state's token is kept, unless it is in the environment."""
    return Path(f"{state}.token")


def token_for(state: str, is_public: bool) -> tuple[str, str]:
    """The token and where it is kept. It is made if there is none."""
    place, path = "DEMUR_TOKEN", token_file(state)
    if not (token := os.environ.get(place, "").strip()):
        if is_address(state):
            raise InputError(
                "a state in PostgreSQL has no file beside which to keep its token. Set DEMUR_TOKEN "
                "to a long random text, the same for all of its servers"
            )
        if not path.exists():
            with atomic(path) as temporary:
                temporary.chmod(0o600)
                temporary.write_text(new_secret() + "\n")
        token, place = path.read_text(errors="replace").strip(), str(path)
    if not (token and token.isascii() and token.isprintable()):
        raise InputError(f"the token in {place} must be one line of ASCII characters")
    if is_public and len(token) < _SHORTEST_PUBLIC:
        raise InputError(
            f"the token in {place} is too short for a service that other machines can reach. "
            f"Give it at least {_SHORTEST_PUBLIC} characters"
        )
    return token, place


class Access:
    """The admin's token, the reviewers' tokens, and the sessions of those who have signed in.

    A session is kept under an HMAC of its cookie with the admin's token. So the database holds
    nothing that signs anyone in, and a new admin's token ends every session.
    """

    def __init__(self, token: str, documents: Documents) -> None:
        self._key, self._admin, self._documents = token.encode(), digest(token), documents
        self._api_callers: dict[str, Caller] = {}  # By digest.
        self._read_at = -math.inf
        self.pass_salt = new_secret()
        """It ends this process's passes with it. Servers that share a state have none."""

    def new_pass(self) -> str:
        """Make a stand-in for the token, for a link that may be logged. It signs in, briefly."""
        return self._pass_until(str(int(time.time()) + 60 * PASS_MINUTES))

    async def reviewers(self) -> list[str]:
        """The names of the reviewers who have a link."""
        return sorted(await self._documents.get(_REVIEWERS), key=str.casefold)

    async def invite(self, name: str) -> str:
        """Add a reviewer, and give their token."""
        if fault := name_fault(name):
            raise Refusal(422, fault)
        token = new_secret()

        def add(reviewers: Document) -> Document:
            if fold(name) in map(fold, [ADMIN, *reviewers]):
                raise Refusal(409, f"the name “{name}” is taken. To renew a link, first revoke it")
            return reviewers | {name: digest(token)}

        await self._documents.update(_REVIEWERS, add)
        return token

    async def revoke(self, name: str) -> None:
        """Remove a reviewer. Their link and their sessions stop working."""
        await self._documents.update(_REVIEWERS, lambda reviewers: _without(reviewers, name))

    async def by_token(self, token: str) -> Caller | None:
        """Who holds a bearer token, if anyone."""
        hashed, now = digest(token), time.monotonic()
        if hashed == self._admin:
            return _HOLDER_OF_ADMIN_TOKEN
        if hashed not in self._api_callers or now > self._read_at + _TOKEN_SECONDS:
            self._api_callers = {
                own["digest"]: Caller(name, f"token {name}", frozenset(own["scopes"]))
                for name, own in (await self._documents.get(TOKENS)).items()
            }
            self._read_at = now
        if hashed in self._api_callers:
            return self._api_callers[hashed]
        name = await self._reviewer_with(hashed)
        return None if name is None else Caller.of_link(name, name)

    async def by_link(self, token: str) -> str | None:
        """The name that a token or a pass signs in as, if any. An API token signs nobody in."""
        end = token.partition(".")[0]
        if hmac.compare_digest(
            token.encode(), self._pass_until(end).encode()
        ) and time.time() < int(end):
            return ADMIN
        return ADMIN if digest(token) == self._admin else await self._reviewer_with(digest(token))

    async def by_cookie(self, cookie: str) -> Caller | None:
        """Whose session a cookie belongs to, if that session has not ended."""
        id = self._session_id(cookie)
        session = cookie and (await self._documents.get(_SESSIONS)).get(id)
        if not session or session["expires"] <= time.time():
            return None
        name = session["name"]
        if name != ADMIN and name != await self._reviewer_with(session["token"]):
            return None
        return Caller.of_link(name, id)

    async def sign_in(self, name: str, token: str) -> str:
        """Start a session for the name that `by_link` gave for this token. Gives its cookie."""
        cookie, now = new_secret(), time.time()
        link = None if name == ADMIN else digest(token)
        session = {"name": name, "token": link, "expires": now + SESSION_SECONDS}

        def add(sessions: Document) -> Document:
            live = {id: each for id, each in sessions.items() if each["expires"] > now}
            own = [id for id, each in live.items() if each["name"] == name]
            return _without(live, *own[: 1 - _MAX_SESSIONS]) | {self._session_id(cookie): session}

        await self._documents.update(_SESSIONS, add)
        return cookie

    async def sign_out(self, caller: Caller) -> None:
        """End a session."""
        await self._documents.update(_SESSIONS, lambda found: _without(found, caller.session))

    async def _reviewer_with(self, hashed: str) -> str | None:
        reviewers = await self._documents.get(_REVIEWERS)
        return next((name for name, own in reviewers.items() if own == hashed), None)

    def _pass_until(self, end: str) -> str:
        """A signed time, so that any server of the state can check it."""
        signature = hmac.digest(self._key, f"pass {end} {self.pass_salt}".encode(), "sha512")
        return f"{end}.{signature.hex()[:32]}"

    def _session_id(self, cookie: str) -> str:
        return hmac.digest(self._key, cookie.encode(), "sha256").hex()[:32]


def _without(document: Document, *names: str) -> Document:
    return {name: value for name, value in document.items() if name not in names}
