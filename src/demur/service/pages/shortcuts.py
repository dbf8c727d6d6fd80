"""Which key gives which label. A digit never changes its meaning when labels are added."""

from collections.abc import Container, Sequence
from itertools import zip_longest
from typing import NamedTuple

from demur.features.labels import label_key
from demur.service.documents import Document, Documents

_DIGITS = "123456789"
_LETTERS = "qwerty"
_MAX_BUTTONS = 12  # With more labels, only those suggested for the row get a button.
_POSITIONS = "label_positions"  # A document: each label's place in the order, by its `label_key`.


class Button(NamedTuple):
    """A label's button, and the key that presses it, if any."""

    label: str
    key: str


async def in_order(documents: Documents, labels: Sequence[str]) -> list[str]:
    """The labels in the order in which the page first met them, with "" for any that has gone."""
    by_key = {label_key(label) or label: label for label in labels}

    def extended(positions: Document) -> Document:
        return {key: at for at, key in enumerate(dict.fromkeys([*positions, *by_key]))}

    positions = await documents.get(_POSITIONS)
    if not by_key.keys() <= positions.keys():
        positions = await documents.update(_POSITIONS, extended)
    return [by_key.get(key, "") for key in positions]


def buttons(ordered: Sequence[str], suggested: Container[str | None]) -> list[Button]:
    """A few labels each get a digit. Among many, those suggested for the row get a letter."""
    if sum(map(bool, ordered)) > _MAX_BUTTONS:
        return list(map(Button, [label for label in ordered if label in suggested], _LETTERS))
    return [Button(*pair) for pair in zip_longest(ordered, _DIGITS, fillvalue="") if pair[0]]
