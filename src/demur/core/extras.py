"""Features whose library is an optional extra."""

from importlib import import_module
from typing import Any

from demur.errors import InputError


class MissingExtraError(InputError, ImportError):
    """Also an ImportError, since importing an adapter raises it."""


def require_extra(module: str, extra: str) -> Any:
    """Refuse a feature whose library is not installed, naming its extra."""
    try:
        return import_module(module)
    except ImportError:
        raise MissingExtraError(
            f'the {extra} extra is missing. In demur\'s folder, run: pip install ".[{extra}]"'
        ) from None
