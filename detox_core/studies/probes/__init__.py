"""Where in a network the attributes can be read: arXiv 2506.03664, with controls."""

from detox_core.studies.probes.findings import Probes
from detox_core.studies.probes.probing import probe, probe_views
from detox_core.studies.probes.settings import KINDS, VIEWS, ProbeSettings
from detox_core.studies.probes.subject import Subject

__all__ = ["KINDS", "VIEWS", "ProbeSettings", "Probes", "Subject", "probe", "probe_views"]
