"""A keyed state keeps open only as many learners as fit in its memory budget."""

import numpy as np
import pytest

from demur import Classifier, Keyed
from demur.runtime import memory_budget

KEYS = 6


def tickets(count):
    words = np.random.default_rng(0).integers(5000, size=(count, 12))
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    return {"text": texts, "shop": np.arange(count) % KEYS}, words[:, 0] % 2


def decided(singly):
    """The decisions on text under several keys, and how many learners are left open."""
    model, (table, labels) = Keyed(Classifier(trees=False, seed=0), "shop"), tickets(240)
    first = 228 if singly else 240
    made = list(
        model.replay({name: cells[:first] for name, cells in table.items()}, labels[:first])
    )
    for at in range(first, 240):
        made.append(model.decide({name: cells[at] for name, cells in table.items()}))
    with model.changing() as runtime:
        return made, sum(stream.is_open for stream in runtime._state.streams.loaded.values())


@pytest.mark.slow
@pytest.mark.parametrize("singly", [False, True])
def test_learners_are_packed_by_their_bytes_and_decide_the_same(singly, monkeypatch):
    expected, unlimited = decided(singly)
    monkeypatch.setattr(memory_budget, "MAX_BYTES", 3 << 20)
    found, limited = decided(singly)
    assert found == expected
    assert unlimited == KEYS and 1 < limited < KEYS


def test_pages_that_were_never_written_are_not_counted():
    table = np.zeros(1 << 23, np.uint8)
    table[: len(table) // 4] = 1
    assert memory_budget._resident_bytes(table) == pytest.approx(table.nbytes / 4, rel=0.2)
