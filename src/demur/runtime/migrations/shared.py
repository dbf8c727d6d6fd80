"""Conversions that formats 1 and 2 both need."""

from typing import Any

import msgspec

from demur.runtime.schema import InputSchema

_OLD_MAX_PENDING = 1_000_000


def input_schema(saved: dict[str, Any]) -> InputSchema:
    """The input schema, from what the command line saved."""
    return msgspec.convert(saved | {"label_file": saved.get("taught", {})}, InputSchema)


def with_safe_defaults(options: dict[str, Any]) -> dict[str, Any]:
    """Options without the old defaults that were unsafe: a known seed, and rows that expire.

    Those releases saved a default as if it had been given.
    """
    options = dict(options)
    if "audit" in options and options.get("seed") == 0:
        options["seed"] = None
    if options.get("max_pending") == _OLD_MAX_PENDING:
        options["max_pending"] = None
    return options
