"""The public path of the probes."""

from detox_core.studies.representations.probes import *  # noqa: F403
