"""The limits on requests, and the error that refuses one."""

MAX_BODY = 4 << 20
MAX_FORM = 64 << 10
MAX_SIGN_IN = 8 << 10  # The only body that is read without a token.
MAX_HEADERS = 64 << 10
MAX_UPLOAD = 16 << 20
MAX_BATCH = 1000
MAX_WAITING = 512  # Requests for one route that have been read and not yet answered.
MAX_WAITING_BYTES = 64 << 20  # Of all bodies in memory.
MAX_NAME = 256  # Characters in an id, a label or a reviewer's name.
MAX_NOTE = 2000

MAX_SILENCE = 20  # Seconds that a client may pause in the middle of a request.
MIN_RATE = 1000  # Bytes a second that a request must average once those seconds are used up.


class Refusal(Exception):
    """An HTTP error: a request, or one item of a batch, was refused and changed nothing."""

    def __init__(
        self, status: int, message: str, field: str | None = None, resume: int | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.field, self.resume = status, field, resume
