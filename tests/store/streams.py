"""Rows to give a model, and a way to tell whether two models are the same."""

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
