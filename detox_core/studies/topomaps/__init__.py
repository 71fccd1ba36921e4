"""Neuron activation profiles of groups, as topographic maps."""

from detox_core.studies.topomaps.atlas import Atlas, atlas_of
from detox_core.studies.topomaps.layout import embeddings
from detox_core.studies.topomaps.mapping import layer_maps, with_correction

__all__ = ["Atlas", "atlas_of", "embeddings", "layer_maps", "with_correction"]
