"""Changes to a state, as values. A command makes one itself, or hands it to the state's server."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from demur.commands import models, tokens
from demur.commands.label import (
    LabelFile,
    LabelOptions,
    give_file,
    label_stopped_state,
    label_summary,
    read_labels,
)
from demur.errors import InputError
from demur.monitoring.summaries import LabellingSummary, StateCounts
from demur.runtime.handing_over import hand_over
from demur.runtime.monitoring_view import MonitoringView
from demur.runtime.opening import changing
from demur.runtime.reader import RecordReader, reading
from demur.runtime.runtime import Runtime
from demur.storage.connector import StateInUse
from demur.storage.locations import locate

Summary = dict[str, Any]


class Undo(Struct, tag=True):
    """Take back a batch, by default the latest of labels."""

    batch: int | None

    def apply(self, runtime: Runtime, path: str) -> Summary:
        return {"undone": runtime.undo(self.batch), "state": _counts(runtime, path)}


class Set(Struct, tag=True):
    """Change settings, which are named as in `Model.set`."""

    settings: dict[str, Any]

    def apply(self, runtime: Runtime, path: str) -> Summary:
        return {"changes": runtime.set(self.settings), "state": _counts(runtime, path)}


class SetByFlags(Set):
    """`Set`, with errors that name the flags of `demur set`."""

    def apply(self, runtime: Runtime, path: str) -> Summary:
        with models.named_by_flags(type(runtime.learner)):
            return super().apply(runtime, path)


class Forget(Struct, tag=True):
    """Forget rows, which are named as in `Model.forget`."""

    ids: list[Any] | None
    where: dict[str, Any] | None

    def apply(self, runtime: Runtime, path: str) -> Summary:
        return asdict(runtime.forget(self.ids, self.where)) | {"state": _counts(runtime, path)}


class Label(Struct, tag=True):
    """Learn a file of labels that has been read."""

    file: LabelFile

    def apply(self, runtime: Runtime, path: str) -> LabellingSummary:
        return label_summary(runtime, give_file(runtime, self.file), path)


class AddToken(Struct, tag=True):
    """Store the digest of a new API token."""

    name: str
    scopes: list[tokens.Scope]
    digest: str

    def apply(self, runtime: Runtime, path: str) -> Summary:
        return msgspec.to_builtins(tokens.add(runtime, self.name, self.scopes, self.digest))


class RevokeToken(Struct, tag=True):
    """Delete an API token."""

    name: str

    def apply(self, runtime: Runtime, path: str) -> Summary:
        return msgspec.to_builtins(tokens.revoke(runtime, self.name))


Change = Undo | Set | SetByFlags | Forget | Label | AddToken | RevokeToken
"""Each has a method `apply`, which makes the change and gives the command's summary."""


class _Request(Struct):
    """What a command hands to a server, with the path by which its summary names the state."""

    change: Change
    path: str


class _Reply(Struct):
    """What the server hands back: a summary, or else the message of an error."""

    summary: Any = None
    error: str | None = None


def make(path: str, describe: Callable[[RecordReader], Change]) -> Any:
    """Make the change that `describe` gives, whether or not the state is being served."""
    try:
        with changing(path) as runtime:
            return describe(runtime.reader()).apply(runtime, path)
    except StateInUse:
        if not locate(path).is_served():
            raise
    summary = _through_server(path, describe)
    if "state" in summary:
        summary["state"] = msgspec.convert(summary["state"], StateCounts)
    return summary


def label_state(path: str, asked: LabelOptions) -> LabellingSummary:
    """Give a file's labels to a state, whether or not it is being served."""
    try:
        return label_stopped_state(path, asked)
    except StateInUse:
        if not locate(path).is_served():
            raise
    summary = _through_server(path, lambda reader: Label(read_labels(reader, asked)))
    return msgspec.convert(summary, LabellingSummary)


def decoded(request: bytes) -> Callable[[Runtime], bytes]:
    """For a server, the work that a command has asked for. It gives the reply."""
    try:
        asked = msgspec.msgpack.decode(request, type=_Request)
    except ValueError:
        raise InputError("the server is of another release of demur than this command") from None
    return lambda runtime: msgspec.msgpack.encode(_Reply(asked.change.apply(runtime, asked.path)))


def refusal(message: str) -> bytes:
    """For a server, the reply to a change that failed."""
    return msgspec.msgpack.encode(_Reply(error=message))


def _through_server(path: str, describe: Callable[[RecordReader], Change]) -> Summary:
    with reading(path) as reader:
        change = describe(reader)
    try:
        request = msgspec.msgpack.encode(_Request(change, path))
    except (OverflowError, UnicodeError) as error:
        raise InputError(f"the change cannot be sent to the state's server: {error}") from None
    reply = msgspec.msgpack.decode(hand_over(locate(path), request), type=_Reply)
    if reply.error is not None:
        raise InputError(reply.error)
    return reply.summary


def _counts(runtime: Runtime, path: str) -> StateCounts:
    return MonitoringView(runtime.reader()).counts(path)
