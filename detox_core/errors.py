"""The public path of `DetoxError`."""

from detox_core.base.errors import DetoxError

__all__ = ["DetoxError"]
