"""The report's section on activation maps, and its words, which the page shares."""

import pandas as pd

from detox_core.present.report import blocks
from detox_core.studies.probes import Subject
from detox_core.studies.probes.report import about
from detox_core.studies.topomaps.atlas import SMALL_GROUP, Atlas
from detox_core.studies.topomaps.charts import similarity_matrix
from detox_core.studies.topomaps.likeness import likeness
from detox_core.studies.topomaps.markup import map_grid
from detox_core.studies.topomaps.variation import PERMUTATIONS

VARIATION = (
    "The share of the differences between pictures that each attribute explains, beyond the other "
    f"attributes. The p-value comes from {PERMUTATIONS} shuffles of the attribute (a permutation test), so "
    f"it cannot be below {1 / (PERMUTATIONS + 1):.3f}. More values explain more by chance alone."
)
SIMILARITY = (
    "How alike two groups' maps are (cosine similarity), with similar groups placed together. Maps show "
    "differences from the mean of all groups, so two groups alone are always opposites. This ignores how "
    "strong the maps are."
)


def maps_section(atlas: Atlas, subject: Subject | None = None) -> blocks.Section:
    parts = [*answers(atlas), about(subject) if subject else "", *map_notes(atlas), map_grid(atlas)]
    parts += [blocks.subheading("What each attribute explains"), VARIATION]
    parts += [blocks.table(variation_rows(atlas))]
    for version, profiles in atlas.versions.items():
        title = "Which groups look alike" + (f": {version.lower()}" if atlas.after else "")
        parts += [blocks.subheading(title), blocks.chart(similarity_matrix(atlas, profiles), title)]
    return blocks.Section(f"Activation maps {atlas.where}", [*parts, SIMILARITY])


def answers(atlas: Atlas) -> list[str]:
    """Which groups look alike: one sentence, or one before the correction and one after."""
    if atlas.after is None or atlas.after is atlas.before:
        return [likeness(atlas.before, atlas.grouping, atlas.where)]
    versions = {"without": atlas.before, "with": atlas.after}
    return [
        likeness(own, atlas.grouping, f"{atlas.where}, {word} the correction")
        for word, own in versions.items()
    ]


def map_notes(atlas: Atlas) -> list[str]:
    found = [
        f"Each disc holds the {len(atlas.layout.points):,} channels {atlas.where}, placed by "
        f"{atlas.layout.embedding} so that similar ones lie together. Position itself means nothing. "
        f"The number under a disc counts its pictures, of {atlas.sizes.sum():,} in all.",
        "The random groups are the same pictures dealt by chance. Trust only what is stronger than they are.",
    ]
    if small := int((atlas.sizes < SMALL_GROUP).sum()):
        found.append(
            f"⚠ marks the {small} groups under {SMALL_GROUP} pictures: noise alone makes them vivid."
        )
    return [*found, *atlas.notes]


def variation_rows(atlas: Atlas) -> pd.DataFrame:
    table = atlas.variation.sort_values("attribute", kind="stable")
    rows = pd.DataFrame(
        {
            "Attribute": table["attribute"],
            "Model": table["version"],
            "Explains": table["share"].map("{:.2%}".format),
            "By chance": table["chance"].map("{:.2%}".format),
            "p-value": table["p"].map("{:.3f}".format),
        }
    )
    return rows if atlas.after else rows.drop(columns="Model")
