"""Single sign-on: a proxy such as oauth2-proxy signs people in, and names them in a header."""

import re
from collections.abc import Sequence
from ipaddress import ip_address, ip_network

from starlette.requests import Request

from demur.commands.tokens import name_fault
from demur.errors import InputError
from demur.features.cells import fold
from demur.service.access import ADMIN, Caller
from demur.service.limits import Refusal


class SingleSignOn:
    """Believes a header, but only on connections from the proxy.

    Everyone whom the proxy lets through may review, and the `admins` may do everything.
    """

    def __init__(self, header: str, proxies: Sequence[str], admins: Sequence[str]) -> None:
        if not re.fullmatch(r"[A-Za-z0-9-]+", header):
            raise InputError("--user-header takes a header's name, such as X-Forwarded-Email")
        try:
            self._proxies = [ip_network(proxy) for proxy in proxies]
        except ValueError as error:
            raise InputError(f"--trusted-proxy takes an IP address or network: {error}") from None
        if not self._proxies or any(network.prefixlen == 0 for network in self._proxies):
            raise InputError(
                "--user-header needs --trusted-proxy, with the proxy's own address. Otherwise "
                "anyone could claim any name"
            )
        self._header, self._admins = header, {*admins}

    def caller(self, request: Request, peer: str) -> Caller | None:
        """Whom the proxy names, if this request came from it. `peer` is the sender's address."""
        values = request.headers.getlist(self._header)
        if not any(values) or not any(ip_address(peer) in network for network in self._proxies):
            return None
        name = values[0].encode("latin-1").decode(errors="replace").strip()
        if values[1:] or name_fault(name):
            raise Refusal(401, f"the proxy must send one name in {self._header}")
        if name in self._admins:
            return Caller(name, f"user {name}", frozenset({"admin"}))
        if fold(name) == ADMIN:  # Their verdicts would pass for the admin's.
            raise Refusal(403, f"the name “{ADMIN}” is reserved")
        return Caller(name, f"user {name}", frozenset({"reviewer"}))
