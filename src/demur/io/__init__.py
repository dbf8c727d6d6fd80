"""Rows in from files and pipes, and decisions out."""

from demur.io.format import is_positional
from demur.io.reading import FORMATS, Source, read
from demur.io.writing import write_decisions
from demur.store.atomic import atomic

__all__ = ["FORMATS", "Source", "atomic", "is_positional", "read", "write_decisions"]
