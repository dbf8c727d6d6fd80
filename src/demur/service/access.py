"""Who is asking: the token, reviewers' links, and the cookie that signing in sets."""

import hashlib
import hmac
import os
import secrets
import time
from pathlib import Path
from typing import NamedTuple

from demur.core.atomic import atomic
from demur.errors import InputError

ADMIN = "admin"
REVIEWERS = "reviewers"
"""In the state's `meta`: the digest of each reviewer's token, by name."""
PASS_MINUTES = 15

_SHORTEST_PUBLIC = 16  # Characters in a token that guards more than this machine.


class Caller(NamedTuple):
    name: str
    session: str
    """One browser. Two people who share a link still hold different rows."""

    @property
    def is_admin(self) -> bool:
        return self.name == ADMIN


ANONYMOUS = Caller("", "")


def token_file(state: str) -> Path:
    return Path(f"{state}.token")


def token_for(state: str, is_public: bool) -> tuple[str, str]:
    """The token and where it is kept. It is made if there is none."""
    place, path = "DEMUR_TOKEN", token_file(state)
    if not (token := os.environ.get(place, "").strip()):
        if not path.exists():
            with atomic(path) as temporary:
                temporary.chmod(0o600)
                temporary.write_text(new_token() + "\n")
        token, place = path.read_text(errors="replace").strip(), str(path)
    if not (token and token.isascii() and token.isprintable()):
        raise InputError(f"the token in {place} must be one line of ASCII characters")
    if is_public and len(token) < _SHORTEST_PUBLIC:
        raise InputError(
            f"the token in {place} is too short for a service that other machines can reach. "
            f"Give it at least {_SHORTEST_PUBLIC} characters"
        )
    return token, place


def new_token() -> str:
    return secrets.token_urlsafe(32)


def digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


class Access:
    def __init__(self, token: str, reviewers: dict[str, str]) -> None:
        self._key, self._admin = token.encode(), digest(token)
        self._pass, self._pass_ends = "", 0.0
        self.admit(reviewers)

    def admit(self, reviewers: dict[str, str]) -> None:
        """These reviewers, and no others. The links and cookies of the rest stop working."""
        self.reviewers = reviewers
        self._names = {own: name for name, own in reviewers.items()} | {self._admin: ADMIN}

    def new_pass(self) -> str:
        """What stands for the token in a link that may be logged. It only signs in, and briefly."""
        self._pass = digest(made := new_token())
        self._pass_ends = time.monotonic() + 60 * PASS_MINUTES
        return made

    def by_token(self, token: str) -> Caller | None:
        name = self._names.get(digest(token))
        return None if name is None else Caller(name, name)

    def by_cookie(self, cookie: str) -> Caller | None:
        session = cookie.partition(".")[0]
        for own, name in self._names.items():
            if hmac.compare_digest(self._cookie(session, own).encode(), cookie.encode()):
                return Caller(name, session)
        return None

    def sign_in(self, token: str) -> str | None:
        """A cookie. It holds no token, since browsers send it to every port of the host."""
        own = digest(token)
        if own == self._pass and time.monotonic() < self._pass_ends:
            own = self._admin
        return self._cookie(secrets.token_hex(8), own) if own in self._names else None

    def _cookie(self, session: str, own: str) -> str:
        return f"{session}.{hmac.digest(self._key, f'{session}.{own}'.encode(), 'sha256').hex()}"
