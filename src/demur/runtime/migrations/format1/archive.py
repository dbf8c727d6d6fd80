"""Reading the state files of demur 0.1.0: NumPy's npz with a JSON manifest, sealed by a digest."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from xxhash import xxh3_128

from demur.core.parts import Arrays
from demur.errors import InputError, StorageError
from demur.learners.snapshots import MAX_BYTES, unpack
from demur.storage.connector import damaged
from demur.storage.sqlite import Place

Saved = tuple[dict[str, Any], Arrays]

_MANIFEST = "manifest.json"
_SEAL_SIZE = 32  # The zip comment, which ends the file.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError)


def read(path: Place) -> Saved:
    """A file's manifest and arrays."""
    with Path(path).open("rb") as file:
        _check_size(path, os.fstat(file.fileno()).st_size)
        try:
            return _read_members(path, file)
        except InputError:
            raise
        except (*_DAMAGE, MemoryError, TypeError) as error:
            raise damaged(path, error) from None


def models_in(manifest: dict[str, Any], arrays: Arrays) -> Iterator[tuple[str, Saved]]:
    """Each key's model. An unkeyed state has the empty key."""
    if "keys" not in manifest:
        yield "", (manifest, arrays)
    for number, key in enumerate(manifest.get("keys", ())):
        yield key, unpack(arrays.pop(f"model.{number}").tobytes())


def _read_members(path: Place, file: IO[bytes]) -> Saved:
    with zipfile.ZipFile(file) as members:
        _check_size(path, sum(member.file_size for member in members.infolist()))
        manifest = json.loads(members.read(_MANIFEST))
        if manifest["version"] != 1:
            raise StorageError(
                f"{path} is a state of format {manifest['version']}, which this demur does not "
                "read. Upgrade demur to open it"
            )
        if _seal(file) != file.read():
            raise damaged(path, "its checksum is wrong")
        arrays = {}
        for name in set(members.namelist()) - {_MANIFEST}:
            with members.open(name) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
            arrays[name.removesuffix(".npy")] = array
        return manifest, arrays


def _seal(file: IO[bytes]) -> bytes:
    """The digest of all that precedes the seal, where the file is left standing."""
    left, digest = file.seek(0, os.SEEK_END) - _SEAL_SIZE, xxh3_128()
    file.seek(0)
    while block := file.read(min(left, 1 << 20)):
        digest.update(block)
        left -= len(block)
    return digest.hexdigest().encode()


def _check_size(path: Place, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds {size / 2**30:.1f} GiB, past the limit of {MAX_BYTES >> 30} GiB"
        )
