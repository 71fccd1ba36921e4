"""The one error that users are meant to see."""


class DetoxError(Exception):
    """Bad input or a refused request. The message names the cause and the remedy."""
