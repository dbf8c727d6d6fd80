"""PostgreSQL addresses, and keeping their passwords out of everything that is printed."""

import re
from urllib.parse import quote, unquote, urlencode

_SCHEMES = ("postgresql://", "postgres://")
# A password reaches to the last @, since people seldom escape theirs. What follows a host's colon
# is instead a port, if parameters come before that @.
_USER_AND_PASSWORD = re.compile(r"(\w+://[^:/?\[]*):(?!\d+[/?,][^@]*=)(.*)@", re.DOTALL)
_SECRET_PARAMETERS = ("password", "sslpassword")

_secrets: dict[str, dict[str, str]] = {}  # By the address that `concealed` took them from.


def is_address(place: object) -> bool:
    """Whether a state's place is a PostgreSQL address, and not a path."""
    return isinstance(place, str) and place.startswith(_SCHEMES)


def split_secrets(address: str) -> tuple[str, dict[str, str]]:
    """An address without its passwords, and those passwords as parameters for libpq."""
    secrets = {}
    if found := _USER_AND_PASSWORD.match(address):
        secrets["password"] = unquote(found[2])
        address = f"{found[1]}@{address[found.end() :]}"
    for name in _SECRET_PARAMETERS:
        address, value = split_parameter(address, name)
        if value is not None:
            secrets[name] = value
    return address, secrets or _secrets.get(address, {})


def split_parameter(address: str, name: str) -> tuple[str, str | None]:
    """An address without one parameter of its query string, and that parameter's value."""
    start, _, query = address.partition("?")
    kept, value = [], None
    for pair in filter(None, query.split("&")):
        if pair.partition("=")[0].lower() == name:
            value = unquote(pair.partition("=")[2])
        else:
            kept.append(pair)
    return f"{start}?{'&'.join(kept)}" if kept else start, value


def revealed(place: str) -> str:
    """The inverse of `concealed`, for handing a state to another process."""
    if secrets := _secrets.get(place):
        return place + ("&" if "?" in place else "?") + urlencode(secrets, quote_via=quote)
    return place


def concealed(text: str) -> str:
    """A path or an argument, with the passwords taken out of any address in it.

    This process remembers them, so the result opens the same state and is safe to print.
    """
    flag, equals, value = text.partition("=")
    if flag.startswith("--") and is_address(value):
        return flag + equals + concealed(value)
    if not is_address(text):
        return text
    address, _secrets[address] = split_secrets(text)
    return address
