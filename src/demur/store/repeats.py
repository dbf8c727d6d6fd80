"""Rows that come again, and the decisions that they were given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import NO_LABEL, Codes, Floats32, Records
from demur.core.decisions import Decisions, completed
from demur.errors import InputError
from demur.features import fingerprints
from demur.features.cells import name_key
from demur.features.dicts import is_within
from demur.features.serialization import cells_from
from demur.store.lines import RowLine
from demur.store.recovery import Names
from demur.store.state import State


class ReusedId(InputError):
    """An id came again with another row."""


def recalled(
    state: State, ids: Sequence[Any], lines: Sequence[RowLine], probabilities: bool = False
) -> Decisions:
    """The decisions that rows were given, with the labels that they have had since."""
    names, labels = Names(state.record), state.labels
    texts = state.record.labels_of(lines)
    codes = {text: names.guess(labels, text) for text in dict.fromkeys(texts)}
    truth = np.array([codes[text] for text in texts], np.int16)
    predictions = names.predictions(labels, lines)
    chances = np.full((len(lines), probabilities * len(labels.names)), np.nan, np.float32)
    for index, line in enumerate(lines if probabilities else ()):
        if line.probabilities:
            chances[index] = 0
            for text, chance in cells_from(line.probabilities.decode()).items():
                if (code := labels.find(text)) not in (None, NO_LABEL):
                    chances[index, code] += chance
    return decisions_of(state, ids, predictions, truth, chances, probabilities)


def reasons_of(state: State, line: RowLine) -> list[dict[str, Any]]:
    if line.cells is None:
        return []
    return state.shared.reasons(
        np.frombuffer(line.evidence or b"", np.float32), cells_from(line.cells)
    )


def new_rows(
    state: State, pairs: list[Any], cells: list[str], known: dict[Any, RowLine]
) -> NDArray[np.bool_]:
    """Which rows are the first with their key and id. The others must be the same rows again."""
    first: dict[Any, RowLine] = dict(known)
    is_new, lines, again = [], [], []
    for pair, text in zip(pairs, cells, strict=True):
        is_new.append(pair not in first)
        if is_new[-1]:
            first[pair] = RowLine(0, pair[0], 0, pair[1], 0, text, None, None, None, 0)
        else:
            lines.append(first[pair])
            again.append(text)
    check_same(state, lines, again)
    return np.array(is_new, bool)


def check_same(state: State, lines: Sequence[RowLine], cells: Sequence[str]) -> None:
    pairs = [(line, text) for line, text in zip(lines, cells, strict=True) if line.cells != text]
    if not pairs:
        return

    def digests(texts: Sequence[str | None], left_out: set[str], legacy: bool = False) -> list[int]:
        rows = [cells_from(text or "{}") for text in texts]
        if left_out:
            rows = [{n: c for n, c in row.items() if not is_within(n, left_out)} for row in rows]
        return fingerprints.of_rows(rows, legacy).view(np.int64).tolist()

    # Columns may have been added or dropped since the row first came.
    changed, again = state.unstored | {*map(name_key, state.added)}, [text for _, text in pairs]
    olds, news = digests([line.cells for line, _ in pairs], changed), digests(again, changed)
    # A row without cells has only its fingerprint, which an earlier release may have made.
    forms = [digests(again, left, legacy) for left in (changed, set()) for legacy in (False, True)]
    for (line, _), old, new, *saved_as in zip(pairs, olds, news, *forms, strict=True):
        if new == old if line.cells else line.fingerprint in saved_as:
            continue
        where = f"in the rows of key {line.key!r}: " * (state.key_column is not None)
        raise ReusedId(
            f"{where}id {line.id!r} already belongs to a row with different content. "
            "Each row needs its own id"
        )


def decisions_of(
    state: State, ids: Any, predictions: Records, truth: Codes, chances: Floats32, wanted: bool
) -> Decisions:
    names = tuple(state.labels.names)
    if state.aliases:  # A model from before a merge may still guess the label that is gone.
        predictions["guess"] = np.array([*map(state.labels.reserve, names), NO_LABEL])[
            predictions["guess"]
        ]
    table = completed(chances, predictions, len(names)) if wanted else None
    return Decisions(ids, names, predictions, truth, table)
