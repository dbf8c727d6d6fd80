"""A checkpoint's bytes: NumPy's npz holding a JSON manifest, sealed by a digest of the whole file.

Nothing in it is pickled, so opening one runs no code.
"""

import json
import os
import zipfile
import zlib
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from demur.errors import InputError
from demur.store.atomic import atomic

VERSION = 1
MAX_BYTES = 4 << 30  # Once inflated.

Arrays = dict[str, NDArray[Any]]

_MANIFEST = "manifest.json"
_SEAL_SIZE = 32  # The zip comment, which ends the file.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError)


def write(
    path: str | PathLike[str], manifest: dict[str, Any], arrays: Arrays, compress: bool = True
) -> None:
    text = to_json({"version": VERSION, **manifest})
    _check_size(path, len(text) + sum(array.nbytes + 4096 for array in arrays.values()))
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    try:
        with atomic(path) as temporary, temporary.open("w+b") as file:
            with zipfile.ZipFile(file, "w", method, compresslevel=1) as members:
                members.comment = bytes(_SEAL_SIZE)
                with members.open(_MANIFEST, "w", force_zip64=True) as member:
                    member.write(text)
                for name, array in arrays.items():
                    with members.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)
            file.write(_seal(file))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def read(path: str | PathLike[str]) -> tuple[dict[str, Any], Arrays]:
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot open {path}: {error.strerror}") from None
    with file:
        if file.read(2) != b"PK":
            raise InputError(f"{path} is not a demur checkpoint")
        _check_size(path, os.fstat(file.fileno()).st_size)
        try:
            return _read_members(path, file)
        except InputError:
            raise
        except (*_DAMAGE, MemoryError, TypeError) as error:
            raise damaged(path, error) from None


def damaged(path: str | PathLike[str], cause: object) -> InputError:
    return InputError(f"{path} is damaged, or is not a demur checkpoint ({cause})")


def to_json(value: Any) -> bytes:
    return json.dumps(value, default=_plain).encode()


def _read_members(path: str | PathLike[str], file: IO[bytes]) -> tuple[dict[str, Any], Arrays]:
    with zipfile.ZipFile(file) as members:
        _check_size(path, sum(member.file_size for member in members.infolist()))
        manifest = json.loads(members.read(_MANIFEST))
        if manifest["version"] != VERSION:
            raise InputError(
                f"{path} is a version {manifest['version']} checkpoint, "
                f"and this demur reads version {VERSION}. A newer demur may open it"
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


def _check_size(path: str | PathLike[str], size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds {size / 2**30:.1f} GiB, past the limit of {MAX_BYTES >> 30} GiB"
        )


def _plain(value: Any) -> Any:
    """An option may name a label that JSON lacks. Labels are matched by their text."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)
