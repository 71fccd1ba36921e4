"""The public path of `Spec`."""

from detox_core.data.spec import DEMO, Spec

__all__ = ["DEMO", "Spec"]
