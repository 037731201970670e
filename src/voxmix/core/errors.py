"""Errors that are the user's to fix."""


class InputError(ValueError):
    """Bad input or usage. The message names the input, what was found and what to try."""
