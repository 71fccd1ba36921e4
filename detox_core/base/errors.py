"""The one error that users are meant to see."""

from typing import Any

from detox_core.base.notices import Notice


class DetoxError(Exception):
    """Bad input or a refused request. The message names the cause and the remedy.

    A remedy that names a setting is given apart, in the form that `Notice` describes.
    """

    def __init__(self, message: str = "", remedy: str = "", *, code: str = "refused", **values: Any) -> None:
        self.notice = message if isinstance(message, Notice) else Notice(code, message, remedy, **values)
        super().__init__(self.notice)
