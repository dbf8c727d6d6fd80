"""Rows to give a model, and a way to tell whether two models are the same."""

from demur.runtime import undoing
from tests.cli.harness import orders, without

SWAP = {"ham": "spam", "spam": "ham"}


def day(count, seed=0, first=1):
    """Rows, labels and ids."""
    rows = orders(count, seed, first)
    return without(rows, "id", "label"), [row["label"] for row in rows], [r["id"] for r in rows]


def future(model, count=150):
    """What a model makes of further rows, ids aside."""
    rows, labels, _ = day(count, seed=99)
    return [decision[1:] for decision in model.replay(rows, labels, delay=3)]


def retract_latest_label(model):
    """Take back one label, as a reviewer's Undo does, whoever gave it."""
    with model.transaction(), model.reading() as reader:
        for label in reader.record.repository.labels.latest(1, 0, reader.header.event):
            undoing.retract(model._runtime._state, label)
