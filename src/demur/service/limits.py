"""What the service refuses, and how it says so."""

MAX_BODY = 4 << 20
MAX_FORM = 64 << 10
MAX_UPLOAD = 16 << 20
MAX_BATCH = 1000
MAX_WAITING = 512  # Requests that have been read and not yet answered.
MAX_WAITING_BYTES = 64 << 20  # Of all bodies in memory.
MAX_NAME = 256  # Characters in an id, a key, a label or a reviewer's name.
MAX_NOTE = 2000

# The events that a correction or an undo may have the model learn again. Decisions wait for that.
REACH = 100_000


class Refusal(Exception):
    """A request, or one item of a batch, that changed nothing."""

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status, self.field = status, field
