"""Compiled tokenisation of free text: words, word bigrams and character n-grams, all hashed.

The words are those of `tokens.tokenize`, whose rules these kernels call. That Python version stays
for short cells, so that a stream without text compiles nothing here. Character n-grams stay within
a word's boundaries, as in fastText (Bojanowski et al., 2017).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from demur.core import tags
from demur.core.contract import Floats32, Integers
from demur.core.jit import kernel
from demur.core.steps import step
from demur.features.tokens import SPACE, class_of, keeps_whole, next_word, token, word_weight

Hashes = NDArray[np.uint32]
Packed = tuple[Integers, Hashes, Floats32]  # The starts, tokens and weights of `Rows`.

# N-grams come from the start of a cell. A long text has words enough, and its row stays small.
_NGRAM_CHARACTERS = 400
_MOST_PER_CHARACTER = 4  # A trigram and a 4-gram, and a word's tag and its pair.
_BLANK = ord(" ")
_RECENT_WORDS = 1 << 14
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_CLASSES = np.zeros(0x110000, np.uint8)  # By code point. Filled in as characters are met.


class TextBatch:
    """A batch of one column's folded cells, split into words. A row without text has ""."""

    def __init__(self, key: str, cells: list[str]) -> None:
        self._key, self._cells, joined = key, cells, "\0".join(["", *cells, ""])
        self._points = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
        self._classes, self._seed = np.empty(len(joined), np.uint8), token(key, "")
        while not _classify(self._points, _CLASSES, self._classes):
            for point in np.unique(self._points[self._classes == 0]).tolist():
                _CLASSES[point] = class_of(chr(point))
        self._bounds, self._firsts = np.empty((2, len(cells) + 1), np.int64)
        self._spans, places = np.empty((2, len(joined)), np.int64)
        spelled = np.empty(2 * len(joined), np.uint32)
        text = self._points, self._classes, self._bounds, self._firsts, self._spans
        recent = np.zeros((min(len(joined), _RECENT_WORDS), 3), np.int32)
        size = _split(*text, recent, places, spelled)
        # Each word follows a NUL. No UTF-8 holds the byte FF.
        terms = str(spelled[:size].data, "utf-32-le").encode()
        named = terms.replace(b"\0", b"\xff" + key.encode(errors="replace") + b"\0").split(b"\xff")
        hashes = np.fromiter(map(xxh3_64_intdigest, named), np.uint64, len(named)).astype(np.uint32)
        self._words = hashes[1:].take(places[: self._firsts[-1]])

    def words(self) -> Packed:
        """The tokens of each cell's distinct words, with their weights."""
        starts, wholes = np.empty((2, len(self._firsts)), np.int64)
        size = len(self._words) + len(self._cells)
        tokens, weights = np.empty(size, np.uint32), np.empty(size, np.float32)
        most_words = int((self._firsts[1:] - self._firsts[:-1]).max())
        seen = np.zeros(4 << most_words.bit_length(), np.int64)
        text = self._classes, self._bounds, self._firsts, self._words
        if count := _distinct_words(*text, seen, starts, tokens, weights, wholes):
            hashes = [token(self._key, self._cells[cell]) for cell in wholes[:count].tolist()]
            tokens[starts[wholes[:count] + 1] - 1] = hashes
        return starts, tokens[: starts[-1]], weights[: starts[-1]]

    def with_ngrams(self, rows: Packed) -> Packed:
        """The rows' tokens, each followed by the n-grams of its cell."""
        characters = min(len(self._points), (_NGRAM_CHARACTERS + 1) * len(self._cells))
        size = len(rows[1]) + _MOST_PER_CHARACTER * characters
        starts = np.empty_like(self._firsts)
        both = np.empty((2, size), np.uint32)  # As one block, malloc reuses it from batch to batch.
        tokens, weights = both[0], both[1].view(np.float32)
        text = self._points, self._classes, self._bounds, self._firsts, self._spans, self._words
        _append_ngrams(*text, self._seed, *rows, starts, tokens, weights)
        return starts, tokens[: starts[-1]], weights[: starts[-1]]


@kernel
def _classify(points: Hashes, table: Any, classes: Any) -> bool:
    """Look up each character's class. Returns whether the table had them all."""
    known = True
    for at in range(len(points)):
        classes[at] = table[points[at]]
        known &= classes[at] != 0
    return known


@kernel
def _split(
    points: Hashes,
    classes: Any,
    bounds: Integers,
    firsts: Integers,
    spans: Integers,
    recent: NDArray[np.int32],
    places: Integers,
    out: Hashes,
) -> int:
    """Find the cells' bounds and the words' starts. Write the words to `out`, each after a NUL.

    Python is slow to hash them, so a word is not written again while it is in `recent`, a
    direct-mapped cache of starts, stops and places. `places` gets each word's position among those
    written.
    """
    words = written = size = 0
    start, stop = next_word(classes, 0)
    while start < stop:
        # A loop over the whole word would end in a mispredicted branch.
        hashed = _mixed(np.uint64(stop - start), points[start])
        for at in start + 1, (start + stop) // 2, stop - 2, stop - 1:
            hashed = _mixed(hashed, points[min(max(at, start), stop - 1)])
        entry = recent[(hashed >> np.uint64(32)) * np.uint64(len(recent)) >> np.uint64(32)]
        if not _are_equal(points, start, stop, entry[0], entry[1]):
            entry[0], entry[1], entry[2] = start, stop, written
            out[size] = 0
            for at in range(start, stop):
                out[size + 1 + at - start] = points[at]
            written, size = written + 1, size + 1 + stop - start
        spans[words], places[words] = start, entry[2]
        words += 1
        start, stop = next_word(classes, stop)
    cell = word = 0
    for at in range(len(points)):
        if points[at] == 0:
            while word < words and spans[word] < at:
                word += 1
            bounds[cell], firsts[cell] = at, word
            cell += 1
    return size


@step
def _are_equal(points: Hashes, start: int, stop: int, other_start: int, other_stop: int) -> bool:
    is_equal = stop - start == other_stop - other_start
    for offset in range(stop - start if is_equal else 0):
        is_equal &= points[start + offset] == points[other_start + offset]
    return is_equal


@kernel
def _distinct_words(
    classes: Any,
    bounds: Integers,
    firsts: Integers,
    words: Hashes,
    seen: Integers,
    starts: Integers,
    tokens: Hashes,
    weights: Floats32,
    wholes: Integers,
) -> int:
    """Write each cell's distinct words, and leave room after them for any token of the whole cell.

    The cells that need one go in `wholes`. Returns their count.
    """
    size = count = starts[0] = 0
    for cell in range(len(starts) - 1):
        for index in range(firsts[cell], firsts[cell + 1]):
            tokens[size] = words[index]
            size += _is_new(seen, cell, words[index])
        start, stop = bounds[cell] + 1, bounds[cell + 1]
        if keeps_whole(size - starts[cell]) and start < stop:
            first, last = next_word(classes[:stop], start)
            if first != start or last != stop:  # Otherwise the cell is its only word.
                wholes[count] = cell
                size, count = size + 1, count + 1
        for index in range(starts[cell], size):
            weights[index] = word_weight(size - starts[cell])
        starts[cell + 1] = size
    return count


@step
def _is_new(seen: Integers, cell: int, hashed: Any) -> bool:
    """Add to a set with open addressing. What earlier cells left in it counts as empty."""
    entry, mask = (cell + 1) << 32 | np.int64(hashed), len(seen) - 1
    place = np.int64(hashed) & mask
    while seen[place] >> 32 == cell + 1 and seen[place] != entry:
        place = (place + 1) & mask
    new = seen[place] != entry
    seen[place] = entry
    return new


@kernel
def _append_ngrams(
    points: Hashes,
    classes: Any,
    bounds: Integers,
    firsts: Integers,
    spans: Integers,
    words: Hashes,
    seed: int,
    old_starts: Integers,
    old_tokens: Hashes,
    old_weights: Floats32,
    starts: Integers,
    tokens: Hashes,
    weights: Floats32,
) -> None:
    """Copy each row's tokens, and append its words, bigrams and padded character n-grams.

    Those have three and four characters. Five as well was no more accurate.
    """
    size = starts[0] = 0
    for cell in range(len(starts) - 1):
        for index in range(old_starts[cell], old_starts[cell + 1]):
            tokens[size], weights[size] = old_tokens[index], old_weights[index]
            size += 1
        word, previous, end = firsts[cell], np.uint64(seed), bounds[cell + 1]
        second, third = _BLANK, _character(points, classes, bounds[cell] + 1)
        fourth = _character(points, classes, min(bounds[cell] + 2, end))
        for at in range(bounds[cell], min(end, bounds[cell] + _NGRAM_CHARACTERS)):
            if word < firsts[cell + 1] and spans[word] <= at + 1:
                tokens[size], weights[size] = words[word], tags.WORD
                pair = _mixed(_mixed(previous, 1), words[word])
                tokens[size + 1], weights[size + 1] = pair >> np.uint64(32), tags.WORD_PAIR
                word, previous, size = word + 1, np.uint64(words[word]), size + 2
            first, second, third = second, third, fourth
            fourth = _character(points, classes, min(at + 3, end))
            # Both n-grams are written, and kept unless they have a blank inside. Branches on that
            # would be mispredicted at every word.
            trigram = _mixed(_mixed(_mixed(np.uint64(seed), first), second), third)
            tokens[size], weights[size] = trigram >> np.uint64(32), tags.CHARACTERS
            size += second != _BLANK
            tokens[size], weights[size] = _mixed(trigram, fourth) >> np.uint64(32), tags.CHARACTERS
            size += (second != _BLANK) & (third != _BLANK)
        starts[cell + 1] = size


@step
def _character(points: Hashes, classes: Any, at: int) -> int:
    """A character's code point, which is that of a blank for any kind of space."""
    point = points[at]
    return _BLANK if classes[at] == SPACE else point


@step
def _mixed(hashed: Any, value: Any) -> Any:
    return (hashed ^ hashed >> np.uint64(29) ^ np.uint64(value)) * _MULTIPLIER
