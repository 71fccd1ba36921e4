"""The Compare page's second view: the study's model against another, on the same pictures."""

import streamlit as st

from detox_core import DetoxError, Diff, Notice, Spec, Study
from detox_core.live import studies as live
from detox_core.present import readable, tables
from detox_core.present.charts import before_and_after
from pages.state.kinds import LIVE, LONG
from pages.widgets import sticky
from pages.widgets.controls import criterion_control
from pages.widgets.download import csv_button
from pages.widgets.field_names import FIELDS
from pages.widgets.figures import draw, headlines, show_table
from pages.widgets.text import notes, plain, warnings
from pages.widgets.waiting import finished, follow, retry, started, watched

_VIEWS = {"corrections": "Corrections", "model": "Another model"}
_SOURCES = {"model": "A model", "scores": "Columns of scores"}
_OPTIONS = {
    "arch": ("Its architecture", "resnet18"),
    "image_size": ("Its image size", "224 or 256x128"),
    "mean": ("Its mean", "0.485,0.456,0.406"),
    "std": ("Its deviation", "0.229,0.224,0.225"),
    "outputs": ("Its output for each class", "0,1"),
    "phrases": ("Its phrase for each class", "For a zero-shot model"),
    "threshold": ("Its threshold", "As the study's"),
}
_FIELDS = FIELDS | {f"against_{name}": f"“{label}”" for name, (label, _) in _OPTIONS.items()}
_FIELDS["against"] = "“The other model”"
_PICTURES = 6


def is_chosen() -> bool:
    return sticky.one(st.segmented_control, "Compare with", _VIEWS, key="with") == "model"


def show(study: Study) -> None:
    with st.sidebar:
        against, texts = _controls(study)
        criterion = criterion_control(study)
    if not against:
        st.info(
            "Name the other model in the sidebar, to see who gains and who loses by it.",
            icon=":material/compare:",
        )
    elif found := _compared(study, against, texts):
        _figures(found, criterion)
        _pictures(found)


def _controls(study: Study) -> tuple[str | list[str], dict[str, str]]:
    against: str | list[str]
    spec, usual = study.dataset.spec, "scores" if study.spec.scores else "model"
    source = sticky.one(st.radio, "It comes from", _SOURCES, usual, key=sticky.of_study("source", spec))
    if source == "model":
        hint = "A checkpoint, a Detox export or an ONNX file on this machine, or a name on the hub."
        against = sticky.text(
            st.text_input, "The other model", key=sticky.of_study("against", spec), help=hint
        )
    else:
        taken = (spec.target, spec.image_column, spec.split_column, spec.identity_column, *spec.groups)
        columns = [column for column in study.dataset.table if column not in taken]
        hint = "One column of scores or predicted classes, or a column for each class."
        key = sticky.of_study("columns", spec)
        against = sticky.several(st.multiselect, "The other model", columns, key=key, help=hint)
    with st.expander("Its own options"):
        texts = {
            name: sticky.text(
                st.text_input, label, key=sticky.of_study(f"its_{name}", spec), placeholder=example
            )
            for name, (label, example) in _OPTIONS.items()
            if source == "model" or name == "threshold"
        }
    return against.strip().strip("\"'") if isinstance(against, str) else against, texts


def _worded(notice: str) -> str:
    return notice.naming(_FIELDS) if isinstance(notice, Notice) else notice


def _compared(study: Study, against: str | list[str], texts: dict[str, str]) -> Diff | None:
    """A model is loaded only on a click, so that a link alone opens no file and starts no download."""

    def work() -> Diff:
        try:
            found = Diff.typed(study, against, texts, study.device, **answers)
            found.summary()
        except DetoxError as error:
            if error.questions:
                raise
            raise DetoxError(_worded(error.notice)) from error
        return found

    stamps = live.model_stamps(Spec(model=against)) if isinstance(against, str) else []
    asked = (repr(against), *texts.items(), *stamps)
    answers = st.session_state.setdefault("second_answers", {}).setdefault((study.spec.key, asked), {})
    kind, key = LONG.of(study), (*asked, repr(answers))
    if isinstance(against, str) and not answers and not watched(kind, key):
        st.caption(f"{plain(against)} will see the same pictures as the study's model.")
        if not st.button("Compare the two", type="primary", icon=":material/compare:"):
            return None
        started(kind, key, work, slot="another-model")
        st.rerun()
    job = started(kind, key, work, slot="another-model")

    def again() -> None:
        retry(kind, key)
        started(kind, key, work, slot="another-model")

    return job.result if follow(job, again, answer=lambda choice: answers.update(choice.settings)) else None


def _figures(found: Diff, criterion: str) -> None:
    change = found.change
    st.info(plain(found.summary(criterion)), icon=":material/compare:")
    shown = f"{change.after.n:,} {readable.SPLIT_NAMES[found.split]}"
    notes(["From {} (before) to {} (after), on {}.".format(*found.names, shown)])
    warnings(map(_worded, found.warnings()))
    headlines(readable.change_headlines(change, criterion))
    if change.before.compared_cells.any():
        st.subheader("Who gains and who loses", anchor=False)
        draw(before_and_after(change))
    with st.expander("All figures"):
        show_table(tables.changed_cells_table(change.cell_table(), change.before))
        show_table(tables.changed_figures_table(change), height="content")
        notes([*found.sides(), *map(_worded, found.notes())])
    if len(found.unpaired()):
        csv_button("Rows that were left out", found.unpaired, "left-out.csv")


def _pictures(found: Diff) -> None:
    pictures = found.disagreements()
    st.subheader("Where they disagree", anchor=False)
    if pictures.empty:
        st.caption("They give the same answer for every picture.")
        return
    counts = pictures["change"].value_counts(sort=False)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        which = sticky.one(
            st.segmented_control, "Answers", list(counts.index), key="answers", format_func=str.capitalize
        )
        csv_button(f"All {len(pictures):,} as CSV", found.disagreements, "disagreements.csv")
    chosen = pictures[pictures["change"] == which]
    if found.first.samples.pictures is None:
        st.dataframe(chosen.rename(columns=str.capitalize), hide_index=True)
        return
    rows = found.some(chosen.index.to_numpy(), _PICTURES)
    st.caption(f"{len(rows)} of {len(chosen):,}, taking the groups in turn.")
    if found.first.predictor.inputs and found.second.predictor.inputs:
        st.caption("Compare where the maps lie, not how strong they are: their scale and kind may differ.")
    if html := finished(LIVE.of(found.first), (found, which), lambda: found.looks(rows), slot="two-maps"):
        for stage, name, part in zip(("Before", "After"), found.names, html, strict=True):
            st.markdown(f"**{stage}: {plain(name)}**")
            st.html(part)
