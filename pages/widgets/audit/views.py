"""The details of an audit, one view at a time."""

from collections.abc import Callable
from typing import NamedTuple

import streamlit as st

from detox_core import Audit, Study
from detox_core.evaluation.words.glossary import BEYOND, GLOSSARY, GROUP_MEASURES
from detox_core.present import readable, tables
from detox_core.present.charts import (
    MOST_CLASSES,
    MOST_GROUPS,
    class_map,
    crude_and_adjusted,
    heat_map,
    histograms,
    key,
    measure_term,
    ranked_columns,
    reliability,
    roc,
    runs_chart,
    telling_groups,
)
from detox_core.present.markup import confusion_tables, worst_first
from detox_core.present.tables import gaps_table
from pages.state.kinds import VIEW
from pages.widgets import address, sticky
from pages.widgets.audit.answers import confusion_browser, current_audit
from pages.widgets.figures import clicked, draw, show_table
from pages.widgets.session import load
from pages.widgets.text import notes, plain, warnings
from pages.widgets.waiting import required

_ESTIMATES = (
    "≈ marks an estimate: a small group borrows strength from the groups that share an attribute with it "
    "(partial pooling)."
)


class Shown(NamedTuple):
    study: Study
    split: str
    audit: Audit
    criterion: str

    def key(self, name: str) -> str:
        """For a control whose choices depend on the data and the slicing."""
        return "-".join([sticky.of_study(name, self.study.dataset.spec), *self.audit.grouping.columns])


def offered(study: Study, audit: Audit) -> dict[str, Callable[[Shown], None]]:
    views = {
        "Every label": (labels_view, study.has_several_labels),
        "Every run": (runs_view, study.has_several_runs),
        "Groups": (groups_view, audit.compared_cells.any()),
        "What hurts it": (ranking_view, True),
        "Same mix": (mix_view, audit.compared_cells.any() and len(_other_columns(study, audit)) > 0),
        "Intersections": (
            intersections_view,
            len(study.dataset.attributes.columns) > 1 and audit.compared_cells.any(),
        ),
        "Classes": (classes_view, len(audit.classes) > 2),
        "Scores": (scores_view, audit.curves.has_scores),
        "Answers": (answers_view, True),
        "All figures": (figures_view, True),
    }
    return {name: view for name, (view, suits) in views.items() if suits}


def labels_view(shown: Shown) -> None:
    study, by = shown.study, shown.audit.grouping.columns
    view = "labels", shown.split, by, shown.criterion
    labels = required(
        VIEW.of(study), view, lambda: study.labels(shown.split, by=by, criterion=shown.criterion)
    )
    st.markdown(plain(labels.summary()))
    show_table(tables.labels_table(labels))
    for label, why in study.unaudited.items():
        st.caption(f"{plain(label)} is not audited. {plain(why)}")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        label = sticky.one(st.selectbox, "Label", labels.worst_first, width=320, key=shown.key("label"))
        st.button("Work on this label", on_click=load, args=(study.by_label()[label].spec,))


def _other_columns(study: Study, audit: Audit) -> list[str]:
    return [name for name in study.dataset.attributes if name not in audit.grouping.columns]


def runs_view(shown: Shown) -> None:
    study, split, audit, criterion = shown
    view = split, audit.grouping.columns, criterion
    runs = required(
        VIEW.of(study), ("runs", *view), lambda: study.runs(split, by=view[1], criterion=criterion)
    )
    draw(runs_chart(runs))
    st.markdown(plain(runs.summary()))
    warnings(runs.warnings())
    show_table(gaps_table(runs))


def ranking_view(shown: Shown) -> None:
    study, split, _, criterion = shown
    ranking = required(
        VIEW.of(study), ("rank", split, criterion), lambda: study.rank(split, criterion=criterion)
    )
    if (name := clicked(ranked_columns(ranking), "ranking").get("column")) in ranking.audits:
        address.update({sticky.of_study("by", study.dataset.spec): [name], "details": "Groups"})
        st.rerun()
    st.markdown(plain(ranking.summary()))
    order = "The surest gap is first. A bar is the widest gap of any two values. Click one to slice by it."
    notes([order, *ranking.notes])


def mix_view(shown: Shown) -> None:
    study, _, audit, criterion = shown
    found = [own.columns[0] for own in audit.confounders(criterion)[:1]]
    names = sticky.several(
        st.multiselect,
        "Hold equal",
        _other_columns(study, audit),
        audit.adjust_for or found,
        placeholder="Choose a column that may go with the groups",
        help="Compares the groups as if, for each label, they had the same mix of these (direct "
        "standardisation). The gap as counted stays the finding.",
        width=480,  # Clear of the chart's toolbar.
        key=shown.key("equal"),
    )
    if names and (adjusted := audit.adjusted(names)).shown:
        draw(crude_and_adjusted(adjusted))
        st.markdown(plain(audit.at_the_same_mix(names)))
        show_table(tables.adjusted_table(adjusted))


def groups_view(shown: Shown) -> None:
    audit, criterion = shown.audit, shown.criterion
    measure, picture = audit.telling_rate(criterion), st.container()
    if not audit.every_class:
        terms = {name: measure_term(audit, name) for name in GROUP_MEASURES}
        measure = sticky.one(
            st.segmented_control,
            "Colour shows",
            list(terms),
            default=measure,
            format_func=lambda name: terms[name].title,
            help="\n\n".join(f"**{about.title}.** {about.help}" for about in terms.values()),
            key="measure",
        )
    with picture:
        draw(heat_map(audit, measure, criterion))
    dash = f"{key(audit, criterion)} A dash means nothing to measure it on."
    if len(audit.grouping.columns) == 1 and len(audit.classes) > MOST_CLASSES:
        dash += f" Of {len(audit.classes):,} classes, the {MOST_CLASSES} that matter most are shown."
    notes([dash, *[_ESTIMATES] * audit.estimated, *readable.too_fine(audit)])
    findings = [note for note in audit.findings(criterion) if note not in audit.explanations(criterion)]
    st.markdown("\n".join(f"- {plain(finding)}" for finding in findings))
    show_table(tables.groups_table(audit, criterion))
    notes(
        ["The groups that fare worst in the first rate come first. Click a heading to sort.", *audit.notes()]
    )


def intersections_view(shown: Shown) -> None:
    """From one attribute down to the intersections of one of its values."""
    study, audit = shown.study, shown.audit
    by, summary, bar = audit.grouping.columns, st.container(), st.container(horizontal=True)
    if len(by) > 1:
        names = [driver.attribute for driver in audit.pooled.drivers if driver.attribute] or by
        attribute = sticky.one(bar.selectbox, "Start from", names, key=shown.key("from"))
    else:
        attribute, others = by[0], _other_columns(study, audit)
        further = sticky.one(bar.selectbox, "Split further by", others, key=shown.key("further"))
        audit = current_audit(study, shown.split, (attribute, further))
    with summary:
        show_table(tables.attributes_table(audit, shown.criterion))
    alone = audit.by(attribute)
    values = [alone.grouping.keys[code][0] for code in worst_first(alone)]
    value = sticky.one(bar.selectbox, "Look inside", values, key=shown.key(f"inside-{attribute}"))
    st.markdown(plain(f"By {attribute} alone"))
    show_table(tables.groups_table(alone, shown.criterion))
    st.markdown(plain(f"Inside “{value}”"))
    show_table(tables.groups_table(audit, shown.criterion, audit.grouping.having(attribute, value)))
    if audit is not shown.audit:
        notes(audit.findings(shown.criterion))


def classes_view(shown: Shown) -> None:
    audit = shown.audit
    draw(class_map(audit, shown.criterion))
    many = [f"The chart shows the {MOST_CLASSES} classes that matter most."] * (
        len(audit.classes) > MOST_CLASSES
    )
    notes(["Right answers for each class and group.", *many, *[_ESTIMATES] * audit.estimated])
    show_table(tables.classes_table(audit))


def scores_view(shown: Shown) -> None:
    audit, bar = shown.audit, st.container(horizontal=True)
    if len(audit.classes) > 2:
        names = audit.class_table()["class"].tolist()
        first = None if audit.every_class else audit.classes[audit.positive]
        about = sticky.one(bar.selectbox, "Class", names, first, width=260, key=shown.key("class"))
        audit = audit.of_class(audit.classes.index(about))
    labels = audit.grouping.labels
    chosen = sticky.several(
        bar.multiselect,
        "Groups to draw",
        [labels[code] for code in sorted(worst_first(audit))],
        placeholder="Those furthest apart, and the largest",
        max_selections=MOST_GROUPS,
        key=shown.key("drawn"),
    )
    codes = [labels.index(name) for name in chosen] or telling_groups(audit)
    left, right = st.columns(2)
    with left:
        st.markdown("**Found against false alarms**", help="The ROC curve: every threshold at once.")
        draw(roc(audit, codes))
        st.caption("Curves that lie together differ only by threshold. A lower one needs better data.")
    with right:
        st.markdown("**Can its confidence be trusted?**", help="A reliability chart (calibration).")
        if audit.curves.has_probabilities:
            draw(reliability(audit, codes))
            st.caption("On the diagonal, a probability of 70% comes true 70 times in 100.")
        else:
            st.caption("These scores are not probabilities, so they make no claim to check.")
    st.markdown("**Where the scores fall**", help="Score histograms. The dashed line is the threshold.")
    draw(histograms(audit, codes))
    show_table(tables.scores_table(audit))
    notes([f"{GLOSSARY[name].title}: {GLOSSARY[name].help}" for name in BEYOND])


def answers_view(shown: Shown) -> None:
    st.caption("How the model answers each label (confusion tables). Choose a cell to see its pictures.")
    confusion_browser(shown.study, shown.split, shown.audit)
    if (every := st.expander("Every group's table", key="every_table", on_change="rerun")).open:
        every.html(confusion_tables(shown.audit, worst_first(shown.audit)))


def figures_view(shown: Shown) -> None:
    show_table(tables.figures_table(shown.audit), height="content")
    notes(
        [
            "“By chance” is the counted gap with the groups shuffled; 19 shuffles in 20 stay within “Up to”.",
            "“Lowest / highest” is the same comparison as a ratio: 100% means no gap.",
        ]
    )
