"""Do generated portraits show the age that was asked for? (arXiv 2502.03420)"""

from detox_core.studies.ages.audit import Ages, audit_ages
from detox_core.studies.ages.settings import (
    DECADE,
    DEFAULT_BACKBONE,
    DEFAULT_IMAGE_SIZE,
    OUTLIER_YEARS,
    TOLERANCE_YEARS,
    AgeSpec,
)

__all__ = [
    "DECADE",
    "DEFAULT_BACKBONE",
    "DEFAULT_IMAGE_SIZE",
    "OUTLIER_YEARS",
    "TOLERANCE_YEARS",
    "AgeSpec",
    "Ages",
    "audit_ages",
]
