import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xxhash import xxh3_64_intdigest

from demur.core import tags
from demur.features.cells import fold
from demur.features.texts import TextBatch
from demur.features.tokens import terms, tokenize

PIECES = [*"ab1_ \n.!$-", "to ", "é", "ि", "क", "ั", "ก", "語", "👍", "\ufe0f", "\u200d", "𠀀"]
CELLS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join).map(fold)


def tagged(cell, tag):
    texts = TextBatch("note", [cell])
    _, tokens, weights = texts.with_ngrams(texts.words())
    return tokens[weights == tag].tolist()


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(CELLS, min_size=1, max_size=4))
def test_compiled_words_are_those_of_python(cells):
    starts, tokens, weights = TextBatch("a\ncolumn", cells).words()
    for cell, start, stop in zip(cells, starts, starts[1:], strict=False):
        found, weight = tokenize("a\ncolumn", None, cell) if cell else ([], 0)
        assert tokens[start:stop].tolist() == found
        assert (weights[start:stop] == np.float32(weight)).all()


@settings(max_examples=200, deadline=None, derandomize=True)
@given(CELLS.filter(bool))
def test_character_ngrams_are_equal_where_their_text_is(cell):
    chunks = [f" {chunk} " for chunk in cell.replace("\ufe0f", " ").split()]
    grams = [
        c[at : at + n] for c in chunks for at in range(len(c)) for n in (3, 4) if at + n <= len(c)
    ]
    found = tagged(cell, tags.CHARACTERS)
    assert len(found) == len(grams)
    assert len(set(found)) == len(set(grams)) == len(set(zip(found, grams, strict=True)))


def test_pairs_depend_on_both_words_and_their_order():
    start, ab, ba, again = tagged("red car red, car", tags.WORD_PAIR)
    assert len({start, ab, ba}) == 3
    assert again == ab


def test_a_long_text_keeps_all_words_and_a_bounded_number_of_ngrams():
    cell = " ".join(f"w{index}" for index in range(50_000))
    assert len(TextBatch("note", [cell]).words()[1]) == 50_000
    assert len(tagged(cell, tags.CHARACTERS)) <= 800


@pytest.mark.parametrize(
    "cell",
    ["free entry!! win £100, text 'go_now' to 87121?", "größe café 東京タワー 5%", "привет, мир"],
)
def test_words_keep_the_hashes_of_the_first_release(cell):
    pattern = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+|[$£€¥!?%]"
    words = dict.fromkeys(re.findall(pattern, cell))
    hashes = [xxh3_64_intdigest(f"note\0{word}".encode()) & 0xFFFFFFFF for word in words]
    assert TextBatch("note", [cell]).words()[1].tolist()[: len(words)] == hashes


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("यह दिन दान है", ["यह", "दिन", "दान", "है"]),
        ("நான் படி பாடி இது", ["நான்", "படி", "பாடி", "இது"]),
        ("ดีมาก", ["ดี", "ม", "า", "ก"]),
        ("so good👍🏽❤\ufe0f", ["so", "good", "👍", "❤"]),
    ],
)
def test_words_in_other_scripts(cell, words):
    assert terms(None, cell) == words
