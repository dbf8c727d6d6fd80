"""Packing tokens into the arrays of `Rows`, which are in compressed sparse row (CSR) form."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats32, Integers, Rows
from demur.features.encoder import Encoded


class Tokens(NamedTuple):
    """The tokens that one column gives some rows."""

    rows: Integers
    counts: Integers  # For each of those rows.
    tokens: NDArray[np.uint32]
    weights: Any  # For each token.


def packed(rows: Iterable[Encoded]) -> Iterator[Rows]:
    """Encoded rows as `Rows`, cut wherever their width changes."""
    for _, alike in groupby(rows, key=lambda row: len(row[0])):
        while piece := list(islice(alike, 512)):
            numbers, tokens, weights = zip(*piece, strict=True)
            yield Rows(
                np.array(numbers, np.float64),
                _starts([len(some) for some in tokens]),
                np.fromiter(chain.from_iterable(tokens), np.uint32),
                np.fromiter(chain.from_iterable(weights), np.float32),
            )


def spread(rows: Integers, codes: Integers, cells: Sequence[tuple[list[int], float]]) -> Tokens:
    """Each row's tokens, from its index in `codes` into the distinct cells' tokens and weights."""
    lengths = np.array([len(tokens) for tokens, _ in cells], np.int64)
    tokens = np.fromiter(chain.from_iterable(tokens for tokens, _ in cells), np.uint32)
    weights = np.array([weight for _, weight in cells], np.float32)
    counts = lengths[codes]
    sources = _ranges(_starts(lengths)[codes], counts)
    return Tokens(rows, counts, tokens[sources], np.repeat(weights[codes], counts))


def merged(length: int, parts: Sequence[Tokens]) -> tuple[Integers, NDArray[np.uint32], Floats32]:
    """The starts, tokens and weights of `length` rows. A row's tokens keep the parts' order."""
    counts = np.zeros(length, np.int64)
    for part in parts:
        counts[part.rows] += part.counts
    if len(filled := [part for part in parts if len(part.tokens)]) == 1:
        return _starts(counts), filled[0].tokens, filled[0].weights.astype(np.float32, copy=False)
    starts = _starts(counts) if parts else np.zeros(length + 1, np.int64)
    tokens, weights = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
    cursors = starts.copy()
    for part in parts:
        places = _ranges(cursors[part.rows], part.counts)
        tokens[places], weights[places] = part.tokens, part.weights
        cursors[part.rows] += part.counts
    return starts, tokens, weights


def _starts(counts: Sequence[int] | Integers) -> Integers:
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def _ranges(firsts: Integers, counts: Integers) -> Integers:
    """The ranges with these first values and lengths, end to end."""
    starts = _starts(counts)
    return np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])
