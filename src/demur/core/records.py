"""Copying NumPy record arrays as bytes. NumPy itself would copy them a field at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Records


def as_bytes(records: Records) -> NDArray[Any]:
    """A view in which each record is one block of bytes."""
    return records.view(f"V{records.itemsize}")


def joined(parts: Sequence[Records]) -> Records:
    """Record arrays of one type, end to end."""
    blocks = [np.ascontiguousarray(as_bytes(part)).view(np.uint8) for part in parts]
    return np.concatenate(blocks).view(parts[0].dtype)
