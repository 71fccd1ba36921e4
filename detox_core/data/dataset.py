"""The public path of the readers."""

from detox_core.data.reading import load_dataset, load_pictures
from detox_core.data.samples import Samples as Dataset

__all__ = ["Dataset", "load_dataset", "load_pictures"]
