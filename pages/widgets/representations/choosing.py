"""Which pictures, models and correction the page looks into."""

from collections.abc import Sequence
from dataclasses import dataclass

import streamlit as st

from detox_core import Result, Settings, Spec, Study
from detox_core.present.drafting import PRESET_BACKBONES, Source, model_kind
from detox_core.studies.probes import (
    KINDS,
    SMALLEST_CAP,
    ProbeSettings,
    Subject,
    attributes_of,
    usual_columns,
)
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
        spec, answer = research.answered(self._spec(model))
        key = (self.source, self.columns, spec.key)
        kind = READING.of(self.source.source if isinstance(self.source, Folder) else self.source)
        subject = finished(
            kind,
            (*key, correction),
            lambda: self._open(spec, correction),
            slot=f"subject-{model}",
            answer=answer,
        )
        if subject is None or correction is None:
            return None if subject is None else (subject, None)
        # Kept apart, so that what was found before the correction outlasts a change of strength.
        before = finished(kind, (*key, correction[0].refit), lambda: subject.before, slot=f"before-{model}")
        return None if before is None else (before, subject)

    def _spec(self, model: str) -> Spec:
        source, backbone = self.source, None if model == OWN else PRESET_BACKBONES.get(model, model)
        if not isinstance(source, Folder):
            return Spec(model=backbone)
        return Spec(
            data=source.source.path,
            arch=source.arch if model_kind(backbone or "") == "checkpoint" else None,
            groups=self.columns,
            model=backbone,
            image_size=source.image_size,
            second_hand=True,
        )

    def _open(self, spec: Spec, correction: tuple[Settings, float] | None) -> Subject:
        if isinstance(source := self.source, Folder):
            return Subject.open(spec)
        result = correction and Result(source.trial(correction[0]), correction[1], correction[0].criterion)
        return Subject.of(source, columns=self.columns, backbone=spec.model, result=result)


def other_pictures() -> bool:
    hint = "Any labelled pictures under a pretrained network. No target is needed."
    return sticky.flag(st.toggle, "Use other pictures", help=hint, key="other_pictures")


def study_choice(study: Study) -> Choice:
    columns = _groups(list(attributes_of(study)), usual_columns(study), sticky.of_study("probed", study.spec))
    models = _models(own=study.model is not None)
    if not sticky.after_click("Open", *(model for model in models if model != OWN)):
        models = tuple(model for model in models if model == OWN or sticky.is_allowed(model))
    hint = "The correction is the one on the Debias page. Pictures that it learnt from are left out."
    offered = OWN in models and study.spec.groups
    corrected = offered and sticky.flag(st.toggle, "Before and after correction", help=hint, key="corrected")
    correction = correction_controls(study) if corrected else None
    return Choice(study, columns, models, study.dataset.has_named_test, correction)


def folder_choice() -> Choice:
    with st.sidebar:
        hint = "In any of the layouts that Setup reads, such as FairFace's."
        path, models = research.table_control(hint, "probed_path"), _models(own=False)
        with st.expander("Model options"):
            own = "The model's own"
            size = sticky.number(
                st.number_input, "Image size", 32, 1024, None, step=32, placeholder=own, key="probed_size"
            )
            hint = "A checkpoint's architecture, such as resnet18."
            arch = sticky.text(st.text_input, "Architecture", placeholder=own, help=hint, key="probed_arch")
    if not path:
        research.ask("Give a label table, folder or zip in the sidebar.")
    source = research.opened(path, *models)
    with st.sidebar:
        columns = _groups(source.columns, source.suggested.groups, research.of_table("probed", path))
    folder = Folder(source, size, arch.strip() or None)
    return Choice(folder, columns, models, bool(source.suggested.split_column))


def _groups(names: list[str], usual: Sequence[str], key: str) -> tuple[str, ...]:
    hint = "The attributes to probe for. Each is probed alone, and so is their combination (intersection)."
    return tuple(sticky.several(st.multiselect, "Groups", names, usual, help=hint, key=key))


def _models(*, own: bool) -> tuple[str, ...]:
    chosen = research.several_or_typed(
        "Model",
        [OWN] * own + list(PRESET_BACKBONES),
        [OWN if own else "ResNet-18"],
        help="Choose several to compare them. Pretrained networks are downloaded when first opened. You can "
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


def probe_controls(choice: Choice, *, fits_probes: bool) -> ProbeSettings:
    usual = ProbeSettings()
    with st.expander("Probe options"):
        kind = sticky.one(
            st.selectbox,
            "Kind of probe",
            list(KINDS),
            format_func=KINDS.__getitem__,
            help="A probe is a small classifier that guesses the attribute from one layer. Maps keep where "
            "things are in the picture, and are slow. A non-linear probe finds what linear erasure leaves.",
            disabled=not fits_probes,
            key="probe_kind",
        )
        cap = sticky.number(
            st.number_input, "Most pictures per group", SMALLEST_CAP, None, usual.cap, step=16, key="cap"
        )
        hint = "Its test or validation split gives the new pictures. Otherwise they are drawn at random."
        official = choice.has_own_split and sticky.flag(
            st.toggle, "Judge on the table's own split", help=hint, key="official"
        )
        seed = sticky.number(st.number_input, "Seed", 0, 2**32 - 1, usual.seed, key="probe_seed")
    return ProbeSettings(kind=kind if fits_probes else usual.kind, cap=cap, official=official, seed=seed)
