"""Which pictures, models and correction the page looks into."""

from dataclasses import dataclass

import streamlit as st

from detox_core.data.sources import open_source
from detox_core.data.spec import Spec
from detox_core.methods.registry import Settings
from detox_core.models.choice import PRESET_BACKBONES
from detox_core.studies.representations.probes import Subject
from detox_core.study import Result, Study
from pages.state.kinds import READING
from pages.widgets.controls import KEPT, correction_controls
from pages.widgets.text import plain
from pages.widgets.waiting import finished

OWN = "The study's model"


@dataclass(frozen=True)
class Folder:
    """Pictures that are not the study's. `reading` counts the times that they were asked for afresh."""

    path: str
    image_size: int | None
    reading: int


@dataclass(frozen=True)
class Choice:
    source: Study | Folder
    columns: tuple[str, ...]
    models: tuple[str, ...]
    has_own_split: bool
    correction: tuple[Settings, float] | None = None

    def subjects(self, model: str) -> tuple[Subject, Subject | None] | None:
        """Before, and after any correction; or None while the page shows why not yet."""
        correction = self.correction if model == OWN else None
        key = (self.source, self.columns, model)
        kind = READING if isinstance(self.source, Folder) else READING.of(self.source.evaluator)
        subject = finished(
            kind, (*key, correction), lambda: self._open(model, correction), slot=f"subject-{model}"
        )
        if subject is None or correction is None:
            return None if subject is None else (subject, None)
        # Kept apart, so that what was found before the correction outlasts a change of strength.
        before = finished(kind, (*key, correction[0].refit), lambda: subject.before, slot=f"before-{model}")
        return None if before is None else (before, subject)

    def _open(self, model: str, correction: tuple[Settings, float] | None) -> Subject:
        source, backbone = self.source, None if model == OWN else PRESET_BACKBONES.get(model, model)
        if isinstance(source, Folder):
            spec = Spec(
                data=source.path,
                groups=self.columns,
                model=backbone,
                image_size=source.image_size,
                second_hand=True,
            )
            return Subject.open(spec)
        result = correction and Result(source.trial(correction[0]), correction[1], correction[0].criterion)
        return Subject.of(source, columns=self.columns, backbone=backbone, result=result)


def other_pictures() -> bool:
    hint = "Any labelled pictures under a pretrained network. No target is needed."
    return st.toggle("Use other pictures", help=hint, key="other_pictures", **KEPT)


def study_choice(study: Study) -> Choice:
    columns = _attributes(list(study.dataset.attributes), study.spec.groups, study.spec.key[:4])
    models = _models(own=study.model is not None)
    hint = "The correction is the one on the Debias page. Pictures that it learnt from are left out."
    corrected = OWN in models and st.toggle("Before and after correction", help=hint, key="corrected", **KEPT)
    return Choice(
        study,
        columns,
        models,
        study.dataset.has_named_test,
        correction_controls(study) if corrected else None,
    )


def folder_choice() -> Choice | None:
    hint = "A table of labels, or a folder or zip in one of the layouts that Setup reads."
    path = st.text_input("Data path", help=hint, key="probed_path", persist_state="session").strip()
    size = st.number_input(
        "Image size", 32, 1024, None, 32, placeholder="The model's own", key="probed_size", **KEPT
    )
    if not path:
        return None
    if st.button("Read again", icon=":material/refresh:", help="After the files have changed."):
        st.session_state["readings"] = st.session_state.get("readings", 0) + 1
    folder = Folder(path, size, st.session_state.get("readings", 0))
    source = finished(
        READING, ("probed", path, folder.reading), lambda: open_source(path), slot="probed-source"
    )
    if source is None:
        return None
    usual = source.suggested.groups
    columns = _attributes(list(source.columns), usual, Spec(data=path).key[:4])
    return Choice(folder, columns, _models(own=False), bool(source.suggested.split_column))


def _attributes(names: list[str], usual: tuple[str, ...], data_key: str) -> tuple[str, ...]:
    hint = "Each is probed alone, and so is every combination of them (intersectional groups)."
    default = [name for name in usual if name in names]
    return tuple(st.multiselect("Attributes", names, default, help=hint, key=f"probed-{data_key}", **KEPT))


def _models(*, own: bool) -> tuple[str, ...]:
    chosen = st.multiselect(
        "Models",
        [OWN] * own + list(PRESET_BACKBONES),
        [OWN if own else "ResNet-18"],
        accept_new_options=True,
        help="Pretrained networks are downloaded when first chosen. You can also type a name on the hub.",
        key=f"probed-models-{own}",
        persist_state="session",
    )
    return tuple(chosen)


def one_model(choice: Choice) -> tuple[Subject, Subject | None]:
    """For the parts that show one model at a time. The page ends here until it is loaded."""
    model = choice.models[0]
    if len(choice.models) > 1:
        model = st.selectbox("Model", choice.models, width=320, key="probed_model", persist_state="session")
    if (found := choice.subjects(model)) is None:
        st.stop()
    st.caption(plain(found[0].name))
    return found
