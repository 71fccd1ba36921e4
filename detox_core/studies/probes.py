"""The public path of the probes."""

from detox_core.studies.representations.probes import (
    KINDS,
    VIEWS,
    Probes,
    ProbeSettings,
    Subject,
    probe,
    probe_views,
)

__all__ = ["KINDS", "VIEWS", "ProbeSettings", "Probes", "Subject", "probe", "probe_views"]
