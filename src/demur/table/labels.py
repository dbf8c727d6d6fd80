"""Label names, and the codes that learners know them by."""

from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from demur.core.contract import NO_LABEL
from demur.errors import InputError
from demur.table.cells import as_text

_EMPTY = {"", "?", "na", "n/a", "<na>", "nan", "null"}


def label_key(label: Any) -> str | None:
    """What all spellings of a label share: "Spam " and "spam", or 1 and "1.0". None if empty."""
    text = "" if label is None else str(label).strip().casefold()
    if text in _EMPTY:
        return None
    try:
        return str(Decimal({"true": "1", "false": "0"}.get(text, text)).normalize())
    except (InvalidOperation, ArithmeticError):
        return text


class Labels:
    """Codes count from 0 in order of first mention. A name keeps its first spelling."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.names: list[Any] = []
        self.unseen: set[int] = set()  # Named by an option, and by no row so far.
        self._codes: dict[str, int] = {}

    def reserve(self, label: Any) -> int:
        """The code of a label that an option names. The rows' own spelling will replace it."""
        key = label_key(label)
        if key is None:
            raise InputError(f"{label!r} cannot name a label: it stands for an empty one")
        if key not in self._codes:
            if len(self.names) == self.limit:
                known = ", ".join(repr(name) for name in self.names[:5])
                raise InputError(
                    f"{label!r} is one label too many: this learner takes {self.limit} "
                    f"and already has {known}{', ...' if self.limit > 5 else ''}. "
                    "Is this the right label column?"
                )
            self._codes[key] = len(self.names)
            self.unseen.add(len(self.names))
            self.names.append(label)
        return self._codes[key]

    def code(self, label: Any) -> int:
        """The code of a row's label, or NO_LABEL if it is empty."""
        if label_key(label) is None:
            return NO_LABEL
        code = self.reserve(label)
        if code in self.unseen:
            self.unseen.remove(code)
            label = label.item() if isinstance(label, np.generic) else label
            self.names[code] = label.strip() if isinstance(label, str) else label
        return code

    def codes(self, labels: pa.Array) -> NDArray[np.int16]:
        encoded = labels.dictionary_encode(null_encoding="encode")
        codes = np.array([self.code(label) for label in encoded.dictionary.to_pylist()], np.int16)
        return codes[encoded.indices.to_numpy()]

    def snapshot(self) -> dict[str, Any]:
        """Everything that `restore` needs, as plain JSON values."""
        names = [n if isinstance(n, str | int | float) else as_text(n) for n in self.names]
        return {"names": names, "unseen": sorted(self.unseen)}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.names, self.unseen = list(snapshot["names"]), set(snapshot["unseen"])
        self._codes = {str(label_key(name)): code for code, name in enumerate(self.names)}
