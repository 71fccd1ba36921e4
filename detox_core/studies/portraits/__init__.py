"""Ask a text-to-image model for portraits of given ages. `studies.ages` judges what it drew."""

from detox_core.studies.portraits.folder import Drawing, read_folder
from detox_core.studies.portraits.grid import PRESETS, Grid
from detox_core.studies.portraits.run import Outcome, generate

__all__ = ["PRESETS", "Drawing", "Grid", "Outcome", "generate", "read_folder"]
