"""A snapshot as one compressed string of bytes, for a model that is one of thousands.

It is many times quicker to make and to open than an archive, and likewise holds no pickle.
"""

import json
import math
import struct
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from demur.store.archive import MAX_BYTES, Arrays, to_json

_SIZES = struct.Struct("<QQ")  # Of the contents once inflated, and of the JSON that starts them.
_description = cache(dtype_to_descr)


def pack(manifest: dict[str, Any], arrays: Arrays) -> bytes:
    layout = [(name, _description(array.dtype), array.shape) for name, array in arrays.items()]
    text = to_json([manifest, layout])
    contents = b"".join([text, *(array.tobytes() for array in arrays.values())])
    return _SIZES.pack(len(contents), len(text)) + pa.compress(contents, "zstd", asbytes=True)


def unpack(parcel: bytes) -> tuple[dict[str, Any], Arrays]:
    size, start = _SIZES.unpack_from(parcel)
    if size > MAX_BYTES:
        raise ValueError("a model is past the limit of size")
    contents = memoryview(pa.decompress(parcel[_SIZES.size :], size, "zstd"))
    manifest, layout = json.loads(bytes(contents[:start]))
    arrays = {}
    for name, description, shape in layout:
        cells = np.frombuffer(contents, descr_to_dtype(description), math.prod(shape), start)
        arrays[name], start = cells.reshape(shape), start + cells.nbytes
    return manifest, arrays
