"""Opening a saved model, and keeping two writers from one file."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import locket

from demur.errors import InputError
from demur.learners.catalog import learner_named
from demur.shell import archive, snapshot
from demur.shell.model import Model


def load(path: str | PathLike[str]) -> Model:
    """The model that `Model.save` or `demur run --state` wrote, ready to go on where it stopped."""
    manifest, arrays = archive.read(path)
    try:
        model = learner_named(manifest["learner"])(**manifest["options"])
        snapshot.restore(model, manifest, arrays)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise archive.damaged(path, error) from None
    return model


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
