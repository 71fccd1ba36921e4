"""The public path of saved studies."""

from detox_core.storage.saved_study import Saved, destination, dumps, loads, read, write

__all__ = ["Saved", "destination", "dumps", "loads", "read", "write"]
