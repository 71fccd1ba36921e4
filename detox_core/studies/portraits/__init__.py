"""Ask a text-to-image model for portraits of given ages. `studies.ages` judges what it drew."""

from detox_core.studies.portraits.folder import Drawing, read_folder
from detox_core.studies.portraits.generation import Outcome, generate
from detox_core.studies.portraits.grid import PRESETS, Grid

__all__ = ["PRESETS", "Drawing", "Grid", "Outcome", "generate", "read_folder"]
