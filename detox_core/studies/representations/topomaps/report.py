"""The report's section on activation maps."""

from detox_core.present.report import blocks
from detox_core.studies.representations.probes import Subject
from detox_core.studies.representations.probes.report import about
from detox_core.studies.representations.topomaps import wording
from detox_core.studies.representations.topomaps.atlas import Atlas
from detox_core.studies.representations.topomaps.charts import similarity_matrix
from detox_core.studies.representations.topomaps.markup import map_grid


def maps_section(atlas: Atlas, subject: Subject | None = None) -> blocks.Section:
    parts = [about(subject) if subject else "", *wording.map_notes(atlas), map_grid(atlas)]
    parts += [blocks.subheading("What each attribute explains"), wording.VARIATION]
    parts += [blocks.table(wording.variation_rows(atlas))]
    for version, profiles in atlas.versions.items():
        title = "Which groups look alike" + (f": {version.lower()}" if atlas.after else "")
        parts += [blocks.subheading(title), blocks.chart(similarity_matrix(atlas, profiles), title)]
    return blocks.Section(f"Activation maps at {atlas.layer}", [*parts, wording.SIMILARITY])
