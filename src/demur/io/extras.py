"""Formats whose library is an optional extra."""

from importlib import import_module
from typing import Any

from demur.errors import InputError


def require_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f'the {extra} extra is missing. In demur\'s folder, run: pip install ".[{extra}]"'
        ) from None
