"""The public path of portrait generation."""

from detox_core.studies.ages.generation import PRESETS, Drawing, Grid, Outcome, generate, read_folder

__all__ = ["PRESETS", "Drawing", "Grid", "Outcome", "generate", "read_folder"]
