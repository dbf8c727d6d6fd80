"""`demur token`: making, listing and revoking the API tokens of a service."""

from typing import Any, Literal

from cyclopts import App

app = App(name="token", help="Make, list and revoke a service's API tokens.", sort_key=12)


@app.command
def add(
    state: str,
    name: str,
    /,
    *,
    scope: list[Literal["decide", "label", "read", "metrics", "admin"]],
    json: bool = False,
) -> None:
    """Make a token, and print it. It cannot be shown again.

    Parameters
    ----------
    state
        The saved model, which may be being served.
    name
        What the log and the list call it.
    scope
        What it may do. Repeatable.
    json
        Print it as JSON, with its name and scopes.
    """
    from demur.cli import terminal
    from demur.commands import changes, tokens

    secret = tokens.new_secret()
    made = changes.make(state, lambda _: changes.AddToken(name, scope, tokens.digest(secret)))
    terminal.show(made | {"token": secret}, lambda summary: summary["token"], json)


@app.command(name="list")
def list_tokens(state: str, /, *, json: bool = False) -> None:
    """List the tokens, without their secrets.

    Parameters
    ----------
    state
        The saved model.
    json
        Print as JSON.
    """
    import msgspec

    from demur.cli import terminal
    from demur.commands import tokens
    from demur.runtime.reader import reading

    with reading(state) as reader:
        found = msgspec.to_builtins(tokens.listed(reader.document(tokens.TOKENS)))
    terminal.show({"tokens": found}, _lines, json)


@app.command
def revoke(state: str, name: str, /, *, json: bool = False) -> None:
    """Revoke a token. Every server refuses it within a second.

    Parameters
    ----------
    state
        The saved model, which may be being served.
    name
        The token's name.
    json
        Print as JSON.
    """
    from demur.cli import terminal
    from demur.commands import changes

    revoked = changes.make(state, lambda _: changes.RevokeToken(name))
    terminal.show(revoked, lambda summary: f"Revoked {summary['name']}.", json)


def _lines(summary: dict[str, Any]) -> str:
    lines = (f"{x['name']}: {', '.join(x['scopes'])}, made {x['made']}" for x in summary["tokens"])
    return "\n".join(lines) or "There are no tokens."
