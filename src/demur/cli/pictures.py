"""The file behind a `--plot` flag."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from demur.errors import InputError


@contextmanager
def picture(path: Path | None) -> Iterator[Path | None]:
    """Where to draw. A bad path fails before the work starts."""
    from demur.io import atomic

    if path is None:
        yield None
    elif path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"cannot draw to {path}: its name must end in .png, .svg or .pdf")
    else:
        with atomic(path) as temporary:
            yield temporary
