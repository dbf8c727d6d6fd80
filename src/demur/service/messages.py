"""The JSON of requests and responses. These types parse them and make the OpenAPI schema."""

import re
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from demur.core.decisions import ActionOutcome, Outcome
from demur.errors import MAX_NESTING, nested_too_deeply
from demur.runtime.requests import NewAction, NewLabel, NewRow
from demur.service.limits import MAX_BATCH, MAX_NAME, MAX_NOTE, Refusal

Name = Annotated[str, Meta(max_length=MAX_NAME)]
Id = Name | int
Label = Name | int | float | bool
Count = Annotated[int, Meta(ge=0, le=2**62)]
Limit = Annotated[int, Meta(ge=1, le=MAX_BATCH, description="The most items to give.")]
Explain = Annotated[bool, Meta(description="Add `reasons` and `likeliest`.")]


Action = Annotated[Label, Meta(description="The label that is acted on, or `review`.")]
Source = Literal["outcome", "reviewer", "model", "assumed"]


class DecideQuery(Struct):
    """The parameters of `POST /decide`."""

    explain: Explain = False
    probabilities: Annotated[bool, Meta(description="Add each label's probability.")] = False


class LabelQuery(Struct):
    """The parameters of `POST /label`."""

    force: Annotated[bool, Meta(description="Take a list even if its labels look swapped.")] = False


class DecisionQuery(Struct):
    """The parameters of `GET /decisions/{id}`."""

    id: Annotated[str, Meta(description="The row's id.")]
    key: Annotated[str | None, Meta(description="Its key, where several have this id.")] = None
    explain: Explain = False


class QueueQuery(Struct):
    """The parameters of `GET /queue`."""

    limit: Limit = 100
    offset: Annotated[Count, Meta(description="Rows to pass over.")] = 0


class ClaimQuery(Struct):
    """The parameters of `POST /claim`."""

    limit: Limit = 1
    seconds: Annotated[
        float, Meta(gt=0, le=86400, description="For how long nobody else is given the rows.")
    ] = 300


class SummaryQuery(Struct):
    """The parameters of `GET /summary`."""

    since: Annotated[str | None, Meta(description="A batch, or a duration such as 7d.")] = None


class VerdictQuery(Struct):
    """The parameters of `GET /verdicts`."""

    after: Annotated[Count, Meta(description="The last `cursor` that you have seen.")] = 0
    limit: Limit = 100


class DecideRequest(NewRow, forbid_unknown_fields=True):
    """A row to decide. The same id and row again get the same decision, and change nothing.

    JSON has no NaN, so send null for a missing cell. Rows without an `id` are numbered.
    """

    row: dict[str, Any]
    id: Id | None = None
    action: Action | None = None


class ActionRequest(NewAction, forbid_unknown_fields=True):
    """What was really done with a row that was decided."""

    id: Id
    action: Action | None
    key: str | int | None = None


class LabelRequest(NewLabel, forbid_unknown_fields=True):
    """The label of a row that was decided. The fields are the parameters of `Model.label`.

    With `correct` it replaces any other label. `key` is needed only where keys share an id.
    """

    id: Id
    label: Label | None
    correct: bool = False
    key: str | int | None = None
    time: Name | float | None = None
    reviewer: Annotated[str, Meta(min_length=1, max_length=MAX_NAME)] | None = None
    note: Annotated[str, Meta(max_length=MAX_NOTE)] | None = None
    source: Source | None = None


class DecisionResponse(Struct):
    """A decision. `answer` is null for an abstention, and `reason` for an answer."""

    id: str | int
    answer: Label | None
    guess: Label | None
    risk: float | None
    reason: str | None
    audit: bool
    priority: float | None
    audit_probability: float | UnsetType = UNSET
    probabilities: dict[str, float | None] | UnsetType = UNSET
    likeliest: list[dict[str, Any]] | UnsetType = UNSET
    reasons: list[dict[str, Any]] | UnsetType = UNSET


class LabelResponse(Struct):
    """What became of a label."""

    id: str | int
    outcome: Outcome


class ActionResponse(Struct):
    """What became of an action."""

    id: str | int
    outcome: ActionOutcome


class RowLabel(Struct):
    """One of a row's labels. `at` is null for one that came with the row."""

    label: Label
    replaced: Label | None = None
    reviewer: str | None = None
    note: str | None = None
    at: str | None = None
    source: str = "outcome"


class DecisionDetails(DecisionResponse, kw_only=True):
    """A decision with its row, which is null past the retention limit, and its labels."""

    key: str | None
    row: dict[str, Any] | None
    label: Label | None
    labels: list[RowLabel]
    action: Label | None


class QueuedRow(DecisionResponse, kw_only=True):
    """A row that waits for a person. An audit has the `priority` of a random abstention."""

    key: str | None
    row: dict[str, Any] | None
    since: str


class VerdictResponse(Struct):
    """How a row that was held for review was settled, or how that changed.

    `label`, `source` and `action` are what the row has from then on. `kind` says what happened:

    - `label`: it was given a label, from any source. `replaced` is the one that it had.
    - `answer`: the model answered it with `action`, after it had learned more.
    - `undo`: it lost the label `replaced`, or an action. If `label` is null, it may be in the queue
      again.
    - `action`: a label was recorded as its action.
    - `timeout`: it passed `--after` or the retention limit unreviewed. `label` is the assumed one,
      or null if silence cannot label the row.
    """

    cursor: int
    id: str
    key: str | None
    kind: Annotated[str, Meta(description="`label`, `answer`, `undo`, `action` or `timeout`.")]
    label: Label | None
    source: str | None
    action: Label | None
    replaced: Label | None
    reviewer: str | None
    note: str | None
    at: str


class HealthResponse(Struct):
    """The sign that the service can decide rows."""

    status: str


class ErrorResponse(Struct, omit_defaults=True):
    """Why a request, or this item of a batch, changed nothing."""

    error: str
    status: int
    field: str | None = None
    id: str | int | None = None
    resume: Annotated[int | None, Meta(description="The cursor to go on from, after a 410.")] = None

    @classmethod
    def of(cls, refusal: Refusal, id: str | int | None = None) -> "ErrorResponse":
        """The response for a refusal, with the id of the item that was refused."""
        return cls(str(refusal), refusal.status, refusal.field, id, refusal.resume)


T = TypeVar("T", DecideRequest, LabelRequest)

_LIST = re.compile(rb"\s*\[")
_NOT_FINITE = re.compile(rb"[:,\[]\s*-?(NaN|Infinity)")
_FIELD = re.compile(r"at `\$\.(\w+)|field `(.*)`", re.S)
_NESTED = frozenset({dict, list})
_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_value = msgspec.json.Decoder(msgspec.Raw).decode


class _Identified(Struct):
    id: Id | None = None


def id_error(id: Any) -> ErrorResponse | None:
    """Why a row's id cell could not be the `id` of a request, if it could not."""
    try:
        msgspec.convert(id, Id | None)
    except ValueError as error:
        return ErrorResponse(f"the id in the row is not valid: {error}", 422, "id")
    return _blank_id_error(id)


def _blank_id_error(id: Any) -> ErrorResponse | None:
    return ErrorResponse("an id cannot be empty", 422, "id") if _is_blank(id) else None


def _is_blank(id: Any) -> bool:
    return type(id) is str and not id.strip()


class BatchParser(Generic[T]):
    """A parser of bodies that hold one request of the type `kind`, or a list of them."""

    def __init__(self, kind: type[T]) -> None:
        self._decode: Any = msgspec.json.Decoder(kind).decode
        self._decode_all: Any = msgspec.json.Decoder(list[kind]).decode  # type: ignore[valid-type]
        self._objects = 2 if kind is DecideRequest else 1

    def __call__(self, body: bytes) -> tuple[list[T | ErrorResponse], bool]:
        """The items, each parsed by itself, and whether they came as a list."""
        body = body.removeprefix(b"\xef\xbb\xbf")
        is_list = _LIST.match(body) is not None
        if items := self._all_valid(body, is_list):
            return items, is_list
        try:
            parts = _list(body) if is_list else [_value(body)]
        except RecursionError:
            raise Refusal(413, str(nested_too_deeply())) from None
        except ValueError as error:
            message = f"the body is not JSON ({error})"
            if _NOT_FINITE.search(body):
                message += ". JSON has no NaN or Infinity: send null"
            raise Refusal(400, message) from None
        if len(parts) > MAX_BATCH:
            raise Refusal(413, f"a batch takes at most {MAX_BATCH:,} items, not {len(parts):,}")
        return list(map(self._item, parts)), is_list

    def _all_valid(self, body: bytes, is_list: bool) -> list[Any] | None:
        """The items of a usual body, at twice the speed. None if any may have to be refused."""
        try:
            items = self._decode_all(body) if is_list else [self._decode(body)]
        except (ValueError, RecursionError):
            return None
        # The brackets beyond those that every item has are a bound on the nesting.
        others = body.count(b"[") + body.count(b"{") - self._objects * len(items)
        if len(items) > MAX_BATCH or others >= MAX_NESTING:
            return None
        return None if any(_is_blank(item.id) for item in items) else items

    def _item(self, part: msgspec.Raw) -> T | ErrorResponse:
        try:
            item = self._decode(part)
        except RecursionError:
            return ErrorResponse(str(nested_too_deeply()), 413, "row")
        except ValueError as error:
            found = _FIELD.search(message := str(error)[:300])
            return ErrorResponse(message, 422, found and (found[1] or found[2]), _id_in(part))
        row = item.row if type(item) is DecideRequest else {}
        if not _NESTED.isdisjoint(map(type, row.values())) and _is_too_deep(row):
            return ErrorResponse(str(nested_too_deeply()), 413, "row", item.id)
        return _blank_id_error(item.id) or item


def _id_in(part: msgspec.Raw) -> str | int | None:
    try:
        return msgspec.json.decode(part, type=_Identified).id
    except (ValueError, RecursionError):
        return None


def _is_too_deep(row: dict[str, Any]) -> bool:
    level: list[Any] = [row]
    for _ in range(MAX_NESTING):
        inner = (each.values() if type(each) is dict else each for each in level)
        if not (level := [cell for cells in inner for cell in cells if type(cell) in _NESTED]):
            return False
    return True
