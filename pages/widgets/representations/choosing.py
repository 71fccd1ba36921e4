"""Which pictures, models and correction the page looks into."""

from collections.abc import Sequence
from dataclasses import dataclass

import streamlit as st

from detox_core.data.sources import Source
from detox_core.methods.registry import Settings
from detox_core.models.choice import PRESET_BACKBONES, model_kind
from detox_core.result import Result
from detox_core.spec import Spec
from detox_core.studies.probes import Subject
from detox_core.studies.probes.subject import attributes_of, usual_columns
from detox_core.study import Study
from pages.state.kinds import READING
from pages.widgets import research, sticky
from pages.widgets.controls import correction_controls
from pages.widgets.waiting import finished

OWN = "The study's model"


@dataclass(frozen=True)
class Folder:
    """Pictures that are not the study's, and how a model is to read them."""

    source: Source
    image_size: int | None
    arch: str | None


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
        kind = READING.of(self.source.source if isinstance(self.source, Folder) else self.source)
        subject = finished(
            kind, (*key, correction), lambda: self._open(model, correction), slot=f"subject-{model}"
        )
        if subject is not None:
            research.cautions([*subject.notes, *subject.model.notes])
        if subject is None or correction is None:
            return None if subject is None else (subject, None)
        # Kept apart, so that what was found before the correction outlasts a change of strength.
        before = finished(kind, (*key, correction[0].refit), lambda: subject.before, slot=f"before-{model}")
        return None if before is None else (before, subject)

    def _open(self, model: str, correction: tuple[Settings, float] | None) -> Subject:
        source, backbone = self.source, None if model == OWN else PRESET_BACKBONES.get(model, model)
        if isinstance(source, Folder):
            spec = Spec(
                data=source.source.path,
                arch=source.arch if model_kind(backbone or "") == "checkpoint" else None,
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
    return sticky.flag(st.toggle, "Use other pictures", help=hint, key="other_pictures")


def study_choice(study: Study) -> Choice:
    columns = _groups(list(attributes_of(study)), usual_columns(study), sticky.of_study("probed", study.spec))
    models = _models(own=study.model is not None)
    hint = "The correction is the one on the Debias page. Pictures that it learnt from are left out."
    offered = OWN in models and study.spec.groups
    corrected = offered and sticky.flag(st.toggle, "Before and after correction", help=hint, key="corrected")
    correction = correction_controls(study) if corrected else None
    return Choice(study, columns, models, study.dataset.has_named_test, correction)


def folder_choice() -> Choice | None:
    path = research.table_control(
        "In any of the layouts that Setup reads, such as FairFace's.", "probed_path"
    )
    with st.expander("Model options"):
        size = sticky.number(
            st.number_input,
            "Image size",
            32,
            1024,
            None,
            step=32,
            placeholder="The model's own",
            key="probed_size",
        )
        hint = "A checkpoint's architecture, such as resnet18."
        arch = sticky.text(st.text_input, "Architecture", placeholder="Guessed", help=hint, key="probed_arch")
    if not path:
        return None
    research.read_again_button(path)
    if (source := research.opened(path, "probed-source")) is None:
        st.stop()
    columns = _groups(source.columns, source.suggested.groups, research.of_table("probed", path))
    folder = Folder(source, size, arch.strip() or None)
    return Choice(folder, columns, _models(own=False), bool(source.suggested.split_column))


def _groups(names: list[str], usual: Sequence[str], key: str) -> tuple[str, ...]:
    hint = "The attributes to probe for. Each is probed alone, and so is their combination (intersection)."
    return tuple(sticky.several(st.multiselect, "Groups", names, usual, help=hint, key=key))


def _models(*, own: bool) -> tuple[str, ...]:
    chosen = research.several_or_typed(
        "Model",
        [OWN] * own + list(PRESET_BACKBONES),
        [OWN if own else "ResNet-18"],
        help="Choose several to compare them. Pretrained networks are downloaded when first chosen. You can "
        "also type a name on the hub, or the path of a checkpoint.",
        key="probed_models" if own else "probed_backbones",
    )
    return tuple(model for model in chosen if own or model != OWN)


def one_model(choice: Choice) -> tuple[Subject, Subject | None]:
    """For the parts that show one model at a time. The page ends here until it is loaded."""
    model = choice.models[0]
    with st.container():
        if len(choice.models) > 1:
            model = sticky.one(st.selectbox, "Model to show", choice.models, width=320, key="probed_model")
        if (found := choice.subjects(model)) is None:
            st.stop()
    return found
