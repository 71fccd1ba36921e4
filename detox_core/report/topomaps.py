"""The report's section on activation maps."""

from detox_core.charts.topomaps import similarity_matrix
from detox_core.markup.topomaps import map_grid
from detox_core.report import blocks
from detox_core.report.probes import about
from detox_core.studies.probes import Subject
from detox_core.studies.topomaps import wording
from detox_core.studies.topomaps.atlas import Atlas


def maps_section(atlas: Atlas, subject: Subject | None = None) -> blocks.Section:
    parts = [about(subject) if subject else "", *wording.map_notes(atlas), map_grid(atlas)]
    parts += [blocks.subheading("What each attribute explains"), wording.VARIATION]
    parts += [blocks.table(wording.variation_rows(atlas))]
    for version, profiles in atlas.versions.items():
        title = "Which groups look alike" + (f": {version.lower()}" if atlas.after else "")
        parts += [blocks.subheading(title), blocks.chart(similarity_matrix(atlas, profiles), title)]
    return blocks.Section(f"Activation maps at {atlas.layer}", [*parts, wording.SIMILARITY])
