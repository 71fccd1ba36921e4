"""The public path of the topographic maps."""

from detox_core.studies.representations.topomaps import *  # noqa: F403
