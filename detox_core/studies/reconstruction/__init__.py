"""Does a VAE reconstruct dark skin worse than light skin? After arXiv 2501.11752."""

from detox_core.studies.reconstruction.data import ToneData, Tones, load_tones, suggest_tones
from detox_core.studies.reconstruction.experiment import Experiment
from detox_core.studies.reconstruction.runs import Progress, Run, Runs
from detox_core.studies.reconstruction.settings import PERCEPTUAL, PRESETS, TONES, VaeSettings

__all__ = [
    "PERCEPTUAL",
    "PRESETS",
    "TONES",
    "Experiment",
    "Progress",
    "Run",
    "Runs",
    "ToneData",
    "Tones",
    "VaeSettings",
    "load_tones",
    "suggest_tones",
]
