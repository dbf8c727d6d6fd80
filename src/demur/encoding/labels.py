"""Label names, and the codes that learners know them by."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from demur.core.contract import NO_LABEL
from demur.encoding.cells import BOOLEANS, MISSING, as_text, fold
from demur.encoding.frames import as_column
from demur.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d{1,3})?")
_MAX_REMEMBERED = 1000


def label_key(label: Any) -> str | None:
    """What all spellings of a label share: "Spam " and "spam", or 1 and "1.0". None if empty."""
    text = fold(as_text(label) or "")
    if text in MISSING:
        return None
    number = text.replace("−", "-").replace(",", ".")
    if text in BOOLEANS or _NUMBER.fullmatch(number):
        return str(Decimal(BOOLEANS.get(text, number)).normalize() + 0)
    return text.removesuffix(".") or text


class Labels:
    """Codes count from 0 in order of first mention. A name keeps its first spelling."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.taker = "this learner"  # What sets the limit.
        self.names: list[Any] = []
        self.unseen: set[int] = set()  # Named by an option, and by no row so far.
        self._codes: dict[str | None, int] = {}  # By `label_key`.
        self._remembered: dict[Any, int] = {}  # By the label as a row gave it.

    def reserve(self, label: Any) -> int:
        """The code of a label that an option names. The rows' own spelling will replace it."""
        key = label_key(label)
        if key is None:
            raise InputError(f"{label!r} cannot name a label: it stands for an empty one")
        if key not in self._codes:
            self._check_room([label])
            self._codes[key] = len(self.names)
            self.unseen.add(len(self.names))
            self.names.append(_tidy(label))
        return self._codes[key]

    def code(self, label: Any) -> int:
        """The code of a row's label, or NO_LABEL if it is empty."""
        try:
            return self._remembered[label]
        except KeyError:
            code = NO_LABEL if label_key(label) is None else self.reserve(label)
        except TypeError:
            raise InputError(f"a label must be a single value, not {label!r}") from None
        if code in self.unseen:
            self.unseen.remove(code)
            self.names[code] = _tidy(label)
        if len(self._remembered) < _MAX_REMEMBERED:
            self._remembered[label] = code
        return code

    def codes(self, labels: pa.Array) -> NDArray[np.int16]:
        """The same for a column. If it has too many labels, none of them is kept."""
        encoded = as_column(labels).dictionary_encode(null_encoding="encode")
        distinct = encoded.dictionary.to_pylist()
        new: dict[str, Any] = {}
        for label in distinct:
            if (key := label_key(label)) is not None and key not in self._codes:
                new.setdefault(key, label)
                self._check_room(list(new.values()))
        codes = np.array([self.code(label) for label in distinct], np.int16)
        return codes.take(encoded.indices.to_numpy())

    def seen(self) -> list[Any]:
        """The names that some row has had."""
        return [name for code, name in enumerate(self.names) if code not in self.unseen]

    def snapshot(self) -> dict[str, Any]:
        """Everything that `restore` needs, as plain JSON values."""
        names = [n if isinstance(n, str | int | float) else as_text(n) for n in self.names]
        return {"names": names, "unseen": sorted(self.unseen)}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.names, self.unseen = list(snapshot["names"]), set(snapshot["unseen"])
        self._codes = {label_key(name): code for code, name in enumerate(self.names)}
        self._remembered = {}

    def _check_room(self, new: list[Any]) -> None:
        *known, last = self.names + new
        if len(known) >= self.limit:
            listed = ", ".join(_shown(name) for name in known[:5]) + " and more" * (len(known) > 5)
            hint = "Is this the right label column?"
            if self.unseen:
                hint = "Check the label column, and the labels that options name"
            raise InputError(
                f"{_shown(last)} is one label too many: {self.taker} takes {self.limit} "
                f"and already has {listed}. {hint}"
            )


def _tidy(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    return label.strip() if isinstance(label, str) else label


def _shown(label: Any) -> str:
    return repr(label[:40] if isinstance(label, str) else label)
