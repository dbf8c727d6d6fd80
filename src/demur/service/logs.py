"""The server's log: one JSON object a line on standard error. It never holds a row's cells."""

import logging
import sys
import traceback
from datetime import UTC, datetime

from demur.features.serialization import to_json

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class JsonFormatter(logging.Formatter):
    """Writes a record's time, level and message, with the fields given as its `extra`."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
        } | {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own message may quote a cell, so only its type and place are kept.
            frames = "".join(traceback.format_tb(error.__traceback__))
            line["stack"] = f"Traceback (most recent call last):\n{frames}{type(error).__name__}"
        return to_json(line)


def log_to_standard_error(level: str) -> None:
    """Send the log there. Other libraries add only their warnings and errors."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("demur").setLevel(level.upper())
