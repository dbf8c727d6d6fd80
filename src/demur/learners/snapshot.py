"""A model as a manifest and named arrays, and back.

Kernels check no bounds, so `restore` checks every shape, index and code that it hands them.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from demur.core import pending
from demur.core.contract import NO_LABEL, Reason, Records, is_compiled
from demur.core.engine import Engine
from demur.core.pending import UNSCHEDULED, Pending
from demur.store.archive import Arrays
from demur.store.history import RECORD, History

if TYPE_CHECKING:
    from demur.learners.model import Model


def take(model: "Model") -> tuple[dict[str, Any], Arrays]:
    if model.label_room:
        model.make_room(model.engine.width)
    engine = model.engine
    manifest = {
        "learner": model.name,
        "options": model.options,
        "width": engine.width if model.label_room else None,
        "encoder": model.encoder.snapshot(),
        "labels": model.labels.snapshot(),
        "outcomes": model.outcomes,
        "metadata": model.metadata,
        "ids": list(model.history.slots),
    }
    log = pending.compacted(engine.pending, engine.width, engine.memo_size, rows=0, tokens=0)
    arrays = {"history": model.history.read(), **dict(_leaves("pending", log))}
    if is_compiled(engine.state):
        arrays.update(_leaves("state", model.in_use(engine.state)))
    elif engine.state is not None:
        arrays.update({f"state.{name}": array for name, array in engine.state.snapshot().items()})
    return manifest, arrays


def restore(model: "Model", manifest: dict[str, Any], arrays: Arrays) -> None:
    """Fill a blank model. A ValueError, KeyError or TypeError means that the parts do not fit."""
    model.encoder.restore(manifest["encoder"])
    model.labels.restore(manifest["labels"])
    _require(len(model.labels.names) <= model.max_labels, "the labels")
    model.outcomes.update(manifest["outcomes"])
    model.metadata = dict(manifest["metadata"])

    if manifest["width"] is not None:
        _require(0 <= manifest["width"] <= len(model.encoder.names), "the columns")
        model.make_room(manifest["width"])
        _fill(model, {n: a for n, a in arrays.items() if n.startswith("state.")})
    engine = model.engine
    log = _checked_log(model, Pending(*(arrays[f"pending.{name}"] for name in Pending._fields)))
    model.engine = Engine(engine.state, log, engine.width, engine.memo_size)

    records = arrays["history"]
    _require(records.dtype == RECORD and records.shape == (len(manifest["ids"]),), "the history")
    _check_decisions(model, records, NO_LABEL)
    model.history = History(manifest["ids"], records.tobytes())
    _require(len(model.history.slots) == len(records), "the ids")


def _leaves(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(value, np.ndarray):
        yield name, value
    else:
        for field, part in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            yield from _leaves(f"{name}.{field}", part)


def _fill(model: "Model", arrays: Arrays) -> None:
    state = model.engine.state
    if not is_compiled(state):
        state.restore({name.removeprefix("state."): array for name, array in arrays.items()})
        return
    blanks = dict(_leaves("state", state))
    _require(blanks.keys() == arrays.keys(), "the learner's arrays")
    for name, blank in blanks.items():
        saved = arrays[name]
        start = blank[: len(saved)]
        _require((saved.shape, saved.dtype) == (start.shape, start.dtype), name)
        # A page of zeros takes no memory until it is written. Floats could differ in sign alone.
        np.copyto(start, saved, where=saved != start if saved.dtype.kind in "iu" else True)
    for name, array in _leaves("state", model.in_use(state)):
        _require(array.shape == arrays[name].shape, name)


def _checked_log(model: "Model", log: Pending) -> Pending:
    """The saved log, which must be compact: open entries only, and no spare room."""
    engine, count, tokens = model.engine, len(log.entries), len(log.tokens)
    shapes = [
        (1,),
        (count,),
        (count, engine.width),
        (count, engine.memo_size),
        (tokens,),
        (tokens,),
    ]
    for name, shape in zip(Pending._fields, shapes, strict=True):
        array, blank = getattr(log, name), getattr(engine.pending, name)
        _require((array.shape, array.dtype) == (shape, blank.dtype), f"pending.{name}")
    cursor = engine.pending.cursor.copy()
    cursor[["rows", "expired"]] = log.cursor[["rows", "expired"]]
    cursor[["used", "open", "tokens_used"]] = (count, count, tokens)
    entries, sizes = log.entries, log.entries["token_count"]
    _require(
        (cursor == log.cursor).all()
        and entries["open"].all()
        and _within(sizes, 0, tokens + 1)
        and sizes.sum() == tokens
        and _within(entries["row"], 1, cursor[0]["rows"] + 1)
        and (np.diff(entries["row"]) > 0).all(),
        "the pending rows",
    )
    _check_decisions(model, entries, UNSCHEDULED)
    return log._replace(cursor=cursor)


def _check_decisions(model: "Model", records: Records, lowest_label: int) -> None:
    _require(
        _within(records["guess"], NO_LABEL, model.label_room)
        and _within(records["label"], lowest_label, len(model.labels.names))
        and _within(records["reason"], 0, len(Reason)),
        "the saved decisions",
    )


def _within(values: NDArray[Any], start: int, stop: int) -> bool:
    return bool(((start <= values) & (values < stop)).all())


def _require(condition: Any, part: str) -> None:
    if not condition:
        raise ValueError(f"a mismatch in {part}")
