"""The JSON API for changing a served state and its tokens."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from demur.commands import changes, tokens
from demur.service.endpoints import Call
from demur.service.limits import Refusal
from demur.service.messages import Count, Id, Label
from demur.service.operations import Operation


class UndoRequest(Struct, forbid_unknown_fields=True):
    """A batch to take back. Without one, the latest batch of labels."""

    batch: Count | None = None


class ForgetRequest(Struct, forbid_unknown_fields=True):
    """The rows to forget: those with these `ids`, or else those whose cells match `where`.

    Beside `ids`, `where` may give their key, which an id needs if several keys use it.
    """

    ids: list[Id] | None = None
    where: dict[str, Label] | None = None


class TokenRequest(Struct, forbid_unknown_fields=True):
    """A token to make."""

    name: str
    scopes: list[tokens.Scope]


class TokenQuery(Struct):
    """The parameters of `DELETE /tokens/{name}`."""

    name: Annotated[str, Meta(description="The token's name.")]


class _Structural(Struct):
    """The settings that are not a learner's options, which check their own values."""

    rename_labels: dict[str, Label] | None = None
    add_columns: list[str] | None = None
    drop_columns: list[str] | None = None
    roles: dict[str, str] | None = None


async def log(call: Call) -> list[dict[str, Any]]:
    """List the batches of rows, labels and settings, as `demur log --json` does."""
    return await call.service.searcher.run(lambda reader: reader.log())


async def undo(call: Call, body: UndoRequest) -> dict[str, Any]:
    """Take back a batch, as `demur undo --json` does."""
    return await _made(call, changes.Undo(body.batch))


async def change_settings(call: Call, body: dict[str, Any]) -> dict[str, Any]:
    """Change settings, which are named as in `Model.set`, as `demur set --json` does."""
    try:
        msgspec.convert(body, _Structural)
    except ValueError as error:
        raise Refusal(422, str(error)) from None
    return await _made(call, changes.Set(body))


async def forget(call: Call, body: ForgetRequest) -> dict[str, Any]:
    """Remove rows from the record and from what was learned, as `demur forget --json` does."""
    return await _made(call, changes.Forget(body.ids, body.where))


async def list_tokens(call: Call) -> list[tokens.Token]:
    """List the API tokens, without their secrets."""
    return tokens.listed(await call.service.documents.get(tokens.TOKENS))


async def add_token(call: Call, body: TokenRequest) -> tokens.Token:
    """Make an API token. Only this response has its secret."""
    secret = tokens.new_secret()
    made = await _made(call, changes.AddToken(body.name, body.scopes, tokens.digest(secret)))
    return tokens.Token(**made, token=secret)


async def revoke_token(call: Call, query: TokenQuery) -> tokens.Token:
    """Revoke an API token. Every server refuses it within a second."""
    return tokens.Token(**await _made(call, changes.RevokeToken(query.name)))


async def _made(call: Call, change: changes.Change) -> Any:
    return await call.service.writer.change(
        lambda runtime: change.apply(runtime, call.service.path)
    )


OPERATIONS = [
    Operation("GET", "/log", log, "read"),
    Operation("POST", "/changes/undo", undo),
    Operation("POST", "/changes/set", change_settings),
    Operation("POST", "/changes/forget", forget),
    Operation("GET", "/tokens", list_tokens),
    Operation("POST", "/tokens", add_token),
    Operation("DELETE", "/tokens/{name:path}", revoke_token),
]
