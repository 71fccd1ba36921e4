"""Find, show and remove bias in image models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from detox_core.base.errors import DetoxError

if TYPE_CHECKING:
    from detox_core.data.spec import Spec
    from detox_core.models.preprocessing import Preprocessing
    from detox_core.storage.export.reading import load
    from detox_core.study import Result, Study, debias, save

__version__ = "0.1.0"
__all__ = ["DetoxError", "Preprocessing", "Result", "Spec", "Study", "__version__", "debias", "load", "save"]

# Imported on first use, so that `detox --help` loads neither torch nor pandas.
_MODULE_OF = {
    "Preprocessing": "models.preprocessing",
    "Result": "study",
    "Spec": "data.spec",
    "Study": "study",
    "debias": "study",
    "load": "storage.export.reading",
    "save": "study",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
