"""Opening a saved model, and keeping two writers from one file.

A checkpoint holds one model, or from `demur run --key` a parcel for each key.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import locket
import numpy as np

from demur.errors import InputError, first_few
from demur.learners import snapshot
from demur.learners.catalog import learner_named
from demur.learners.model import Model
from demur.store import archive, parcel
from demur.store.archive import Arrays
from demur.store.history import id_text


def load(path: str | PathLike[str], key: Any = None) -> Model:
    """The model that `Model.save` or `demur run --state` wrote, ready to go on where it stopped.

    A state made with `--key` holds many models, and `key` picks one.
    """
    manifest, arrays = archive.read(path)
    with checking(path):
        parcels = parcels_in(manifest, arrays)
        if parcels is None and key is None:
            return restored(manifest, arrays)
        if parcels and key is not None and id_text(key) in parcels:
            return unpacked(parcels[id_text(key)])
    if parcels is None:
        raise InputError(f"{path} holds a single model, and takes no key")
    some = first_few(list(map(repr, parcels)), 5)
    fault = "name one" if key is None else f"none is {key!r}"
    raise InputError(f"{path} holds a model for each of the keys {some}: {fault}")


def blank(manifest: dict[str, Any]) -> Model:
    return learner_named(manifest["learner"])(**manifest["options"])


def restored(manifest: dict[str, Any], arrays: Arrays) -> Model:
    model = blank(manifest)
    snapshot.restore(model, manifest, arrays)
    return model


def packed(model: Model) -> bytes:
    return parcel.pack(*snapshot.take(model))


def unpacked(model: bytes) -> Model:
    return restored(*parcel.unpack(model))


def write_keyed(path: str, manifest: dict[str, Any], parcels: dict[str, bytes]) -> None:
    """Members go by number, so that a key is never a name in the archive."""
    arrays = {f"model.{n}": np.frombuffer(p, np.uint8) for n, p in enumerate(parcels.values())}
    archive.write(path, manifest | {"keys": list(parcels)}, arrays, compress=False)


def parcels_in(manifest: dict[str, Any], arrays: Arrays) -> dict[str, bytes] | None:
    """Takes each key's parcel out of the arrays. None if they are a single model's."""
    if "keys" not in manifest:
        return None
    return {key: arrays.pop(f"model.{n}").tobytes() for n, key in enumerate(manifest["keys"])}


@contextmanager
def checking(path: str | PathLike[str]) -> Iterator[None]:
    """Report contents that do not fit together as damage."""
    try:
        yield
    except (AttributeError, LookupError, OSError, TypeError, ValueError) as error:
        raise archive.damaged(path, error) from None


@contextmanager
def locked(path: str | PathLike[str]) -> Iterator[None]:
    """Hold a checkpoint from loading to saving. The lock ends with the process, however it ends."""
    target = Path(path).resolve()
    lock = locket.lock_file(target.with_name(f".{target.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except locket.LockError:
        raise InputError(f"{path} is in use by another demur. Try again when it ends") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
