"""The public path of the readers."""

from detox_core.data.samples import Samples as Dataset
from detox_core.data.samples import load_dataset, load_pictures

__all__ = ["Dataset", "load_dataset", "load_pictures"]
