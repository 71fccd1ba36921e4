"""The public path of portrait generation."""

from detox_core.studies.ages.generation import *  # noqa: F403
