"""Find, show and remove bias in image models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from detox_core.base.display import Displayed
from detox_core.base.version import __version__
from detox_core.errors import Choice, DetoxError, Notice, Question

if TYPE_CHECKING:
    from detox_core.comparison.entry import Entry
    from detox_core.comparison.goal import Goal
    from detox_core.comparison.search import Comparison
    from detox_core.data.intake import Intake
    from detox_core.data.samples import Samples
    from detox_core.evaluation.audit import Audit
    from detox_core.evaluation.change import Change
    from detox_core.evaluation.trial import Trial
    from detox_core.explain.discovery.findings import Discovery, Finding
    from detox_core.gate.check import Check, check, save_baseline
    from detox_core.methods import Settings
    from detox_core.metrics.intervals import Estimate
    from detox_core.metrics.significance import Chance
    from detox_core.models.preprocessing import Preprocessing
    from detox_core.models.saved_model.reading import Predictions, SavedModel, load
    from detox_core.present.diff import Diff
    from detox_core.result import Result
    from detox_core.spec import Spec
    from detox_core.study import Study, audit, debias, save

__all__ = [
    "Audit",
    "Chance",
    "Change",
    "Check",
    "Choice",
    "Comparison",
    "DetoxError",
    "Diff",
    "Discovery",
    "Entry",
    "Estimate",
    "Finding",
    "Goal",
    "Intake",
    "Notice",
    "Predictions",
    "Preprocessing",
    "Question",
    "Result",
    "Samples",
    "SavedModel",
    "Settings",
    "Spec",
    "Study",
    "Trial",
    "__version__",
    "audit",
    "check",
    "debias",
    "load",
    "save",
    "save_baseline",
]

# Imported on first use, so that `detox --help` loads neither torch nor pandas.
_EXPORTS = {
    "evaluation.audit": ("Audit",),
    "evaluation.trial": ("Trial",),
    "evaluation.change": ("Change",),
    "metrics.significance": ("Chance",),
    "metrics.intervals": ("Estimate",),
    "data.samples": ("Samples",),
    "data.intake": ("Intake",),
    "spec": ("Spec",),
    "comparison.entry": ("Entry",),
    "comparison.goal": ("Goal",),
    "comparison.search": ("Comparison",),
    "result": ("Result",),
    "explain.discovery.findings": ("Discovery", "Finding"),
    "methods": ("Settings",),
    "models.preprocessing": ("Preprocessing",),
    "gate.check": ("Check", "check", "save_baseline"),
    "present.diff": ("Diff",),
    "models.saved_model.reading": ("Predictions", "SavedModel", "load"),
    "study": ("Study", "audit", "debias", "save"),
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def _html(value: object) -> str | None:
    from detox_core.present.notebook import html

    return html(value)


Displayed.draw = _html
