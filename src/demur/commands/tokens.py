"""API tokens, each with a name and scopes. The state keeps only their digests."""

import hashlib
import secrets
import unicodedata
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from demur.errors import InputError
from demur.features.cells import fold
from demur.runtime.runtime import Runtime

Scope = Literal["decide", "label", "read", "metrics", "admin"]

TOKENS = "tokens"
"""A document: each token's digest, scopes and date, by name."""

_MAX_NAME = 256


class Token(msgspec.Struct, omit_defaults=True):
    """An API token. `token` itself is given only once, when it is made."""

    name: str
    scopes: list[Scope]
    made: str
    token: str | None = None


def new_secret() -> str:
    """A token that nobody can guess."""
    return secrets.token_urlsafe(32)


def digest(token: str) -> str:
    """What the state keeps in place of a token."""
    return hashlib.sha256(token.encode()).hexdigest()


def name_fault(name: str) -> str | None:
    """Why a text cannot name a token or a person, if it cannot."""
    has_controls = any(unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp") for each in name)
    if has_controls or not fold(name) or len(name) > _MAX_NAME:
        return f"a name takes 1 to {_MAX_NAME} characters, on one line"
    return None


def listed(document: dict[str, Any] | None) -> list[Token]:
    """The tokens in a state's document, oldest first."""
    return [Token(name, own["scopes"], own["made"]) for name, own in (document or {}).items()]


def add(runtime: Runtime, name: str, scopes: list[Scope], hashed: str) -> Token:
    """Store the digest of a new token."""
    if fault := name_fault(name):
        raise InputError(fault)
    if not scopes:
        raise InputError("give the token at least one scope")
    token = Token(name, [*dict.fromkeys(scopes)], datetime.now(UTC).isoformat(timespec="seconds"))

    def added(tokens: dict[str, Any] | None) -> dict[str, Any]:
        if fold(name) in map(fold, ["admin", *(tokens or ())]):
            raise InputError(f"the name {name!r} is taken. Choose another, or revoke that token")
        own = {"digest": hashed, "scopes": token.scopes, "made": token.made}
        return (tokens or {}) | {name: own}

    runtime.update_document(TOKENS, added)
    return token


def revoke(runtime: Runtime, name: str) -> Token:
    """Delete a token. Gives it as it was listed."""
    with runtime.transaction():
        for token in listed(runtime.reader().document(TOKENS)):
            if token.name == name:
                runtime.update_document(TOKENS, lambda old: {n: old[n] for n in old if n != name})
                return token
    raise InputError(f"no token is called {name!r}")
