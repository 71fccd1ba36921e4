"""The public path of the topographic maps."""

from detox_core.studies.representations.topomaps import (
    Atlas,
    atlas_of,
    embeddings,
    layer_maps,
    with_correction,
)

__all__ = ["Atlas", "atlas_of", "embeddings", "layer_maps", "with_correction"]
