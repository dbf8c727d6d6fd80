"""Input and output: reading rows from files and pipes, and writing decisions."""

from demur.io.base import is_positional
from demur.io.reading import FORMATS, Source, read
from demur.io.writing import write_decisions

__all__ = ["FORMATS", "Source", "is_positional", "read", "write_decisions"]
