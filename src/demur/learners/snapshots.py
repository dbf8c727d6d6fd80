"""A learner as bytes: a JSON manifest, and each part's arrays compressed. Nothing is pickled."""

import json
import math
import struct
from collections import UserDict
from collections.abc import Collection
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from demur.core.parts import SEALED, Arrays, Parts, require
from demur.core.pending import Entries
from demur.features.serialization import to_json

MANIFEST = "manifest"
MAX_BYTES = 4 << 30  # Of one part, once inflated.

MemoLayout = dict[str, int]
"""The sections of a pending row's memo, in order, each with its count of floats."""

Held = tuple[Entries, MemoLayout]
"""Pending rows outside a learner, with the layout that their memos had when they left it."""

_SIZES = struct.Struct("<QQ")  # Of the contents once inflated, and of the JSON that starts them.
_description = cache(dtype_to_descr)


class Snapshot(NamedTuple):
    """A learner's saved form, without its pending rows."""

    data: dict[str, bytes]
    """The bytes of each part by its name, and those of the manifest under `MANIFEST`."""

    @classmethod
    def of(cls, manifest: dict[str, Any], parts: Parts, stored: Collection[str] = ()) -> "Snapshot":
        """Compress a learner's contents. The manifest also lists the parts already `stored`."""
        data = {name: pack(None, dict(arrays)) for name, arrays in parts.items()}
        return cls(data | {MANIFEST: to_json(manifest | {"parts": [*parts, *stored]}).encode()})

    def manifest(self) -> dict[str, Any]:
        """All but the arrays, as JSON values."""
        return json.loads(self.data[MANIFEST])

    def parts(self) -> Parts:
        """The arrays of each part, which are read-only."""
        return _LazyParts({name: self.data[name] for name in self.manifest()["parts"]})  # type: ignore[return-value]

    def without_sealed_parts(self) -> "Snapshot":
        """The snapshot of a learner that has forgotten all that its sealed parts hold."""
        manifest = self.manifest()
        manifest["parts"] = [name for name in manifest["parts"] if SEALED not in name]
        return Snapshot(self.data | {MANIFEST: to_json(manifest).encode()})


class _LazyParts(UserDict[str, Any]):
    """Parts that are inflated when they are read. A sealed one may be large, and is not kept."""

    def __getitem__(self, name: str) -> Arrays:
        part = self.data[name]
        arrays = unpack(part)[1] if isinstance(part, bytes) else part
        if SEALED not in name:
            self.data[name] = arrays
        return arrays


def pack(header: Any, arrays: Arrays) -> bytes:
    """Compress a JSON header and named arrays with Zstandard."""
    layout = [(name, _description(array.dtype), array.shape) for name, array in arrays.items()]
    text = to_json([header, layout]).encode()
    contents = b"".join([text, *(array.tobytes() for array in arrays.values())])
    return _SIZES.pack(len(contents), len(text)) + pa.compress(contents, "zstd", asbytes=True)


def unpack(data: bytes) -> tuple[Any, Arrays]:
    """The header and the arrays that `pack` was given."""
    require(len(data) > _SIZES.size, "the size of a part")
    size, start = _SIZES.unpack_from(data)
    require(size <= MAX_BYTES, "the size of a part")
    contents = memoryview(pa.decompress(data[_SIZES.size :], size, "zstd"))
    header, layout = json.loads(bytes(contents[:start]))
    arrays = {}
    for name, description, shape in layout:
        cells = np.frombuffer(contents, _dtype(to_json(description)), math.prod(shape), start)
        arrays[name], start = cells.reshape(shape), start + cells.nbytes
    return header, arrays


@lru_cache(maxsize=256)
def _dtype(description: str) -> np.dtype[Any]:
    return descr_to_dtype(json.loads(description))
