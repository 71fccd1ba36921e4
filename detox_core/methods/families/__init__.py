"""One file for each family. Every `Method` in one is offered. No file may load torch on import."""

import pkgutil
from importlib import import_module

from detox_core.methods.registry import Method, register


def load() -> None:
    for found in pkgutil.iter_modules(__path__):
        for value in vars(import_module(f"{__name__}.{found.name}")).values():
            if isinstance(value, Method):
                register(value)
