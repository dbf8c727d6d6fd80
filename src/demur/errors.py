"""The one error that users are meant to read."""


class InputError(ValueError):
    """Input that demur cannot use. The message names the cause and the place."""
