"""The Representations page: what it looks into, its four parts, and the runs behind them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import streamlit as st

from detox_core import Result, Settings, Spec, Study
from detox_core.present.drafting import PRESET_BACKBONES, Source, model_kind
from detox_core.studies import probes, topomaps
from detox_core.studies.probes import SMALLEST_CAP, VIEWS, Probes, ProbeSettings, Subject
from pages.state.kinds import LONG, READING, VIEW
from pages.widgets import research, sticky
from pages.widgets.controls import correction_controls
from pages.widgets.reporting import MakeSection, add_to_report
from pages.widgets.research import PAGE, findings_button
from pages.widgets.text import plain
from pages.widgets.waiting import finished, required

OWN = "The study's model"


@dataclass(frozen=True)
class Choice:
    source: Study | Source
    spec: Spec  # how other pictures than the study's are read
    columns: tuple[str, ...]
    models: tuple[str, ...]
    has_own_split: bool
    correction: tuple[Settings, float] | None = None

    def subjects(self, model: str) -> tuple[Subject, Subject | None] | None:
        """Before, and after any correction; or None while the page shows why not yet."""
        correction = self.correction if model == OWN else None
        backbone = None if model == OWN else PRESET_BACKBONES.get(model, model)
        arch = self.spec.arch if model_kind(backbone or "") == "checkpoint" else None
        spec, answer = research.answered(replace(self.spec, model=backbone, arch=arch))
        kind, key = READING.of(self.source), (self.source, self.columns, spec.key)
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

    def _open(self, spec: Spec, correction: tuple[Settings, float] | None) -> Subject:
        if isinstance(source := self.source, Source):
            return Subject.open(spec)
        result = correction and Result(source.trial(correction[0]), correction[1], correction[0].criterion)
        return Subject.of(source, columns=self.columns, backbone=spec.model, result=result)


def other_pictures() -> bool:
    hint = "Any labelled pictures under a pretrained network. No target is needed."
    return sticky.flag(st.toggle, "Use other pictures", help=hint, key="other_pictures")


def study_choice(study: Study) -> Choice:
    key = sticky.of_study("probed", study.spec)
    columns = _groups(list(probes.attributes_of(study)), probes.usual_columns(study), key)
    models = _models(own=study.model is not None)
    if not sticky.after_click("Open", *(model for model in models if model != OWN)):
        models = tuple(model for model in models if model == OWN or sticky.is_allowed(model))
    hint = "The correction is the one on the Debias page. Pictures that it learnt from are left out."
    offered = OWN in models and study.spec.groups
    corrected = offered and sticky.flag(st.toggle, "Before and after correction", help=hint, key="corrected")
    correction = correction_controls(study) if corrected else None
    return Choice(study, Spec(), columns, models, study.dataset.has_named_test, correction)


def folder_choice() -> Choice:
    with st.sidebar:
        hint = "In any of the layouts that Setup reads, such as FairFace's."
        path, models = research.table_control(hint, "probed_path"), _models(own=False)
        with st.expander("Model options"):
            size, arch = research.model_options("probed")
    if not path:
        research.ask("Give a label table, folder or zip in the sidebar.")
    source = research.opened(path, *models)
    with st.sidebar:
        columns = _groups(source.columns, source.suggested.groups, research.of_table("probed", path))
    spec = Spec(data=source.path, groups=columns, image_size=size, arch=arch, second_hand=True)
    return Choice(source, spec, columns, models, bool(source.suggested.split_column))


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
            probes.KINDS,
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


def show_probes(choice: Choice, settings: ProbeSettings) -> None:
    with st.container():
        runs, originals = _runs(choice, settings)
    if not runs:
        return
    latest = {name: run for name, run in runs.items() if run not in originals.values()}
    with st.container():
        PAGE.answer(_answers(latest, originals, settings))
    found = next(iter(originals or runs.values()))
    if len(runs) > 1:
        probes.show_runs(PAGE, runs, table=len(latest) > 1)
        for after, before in originals.items():
            probes.show_change(PAGE, before, after)
        PAGE.heading("One run, with its controls")
        first = next(name for name, run in runs.items() if run is found)
        found = runs[sticky.one(st.selectbox, "Run", list(runs), first, width=320, key="probed_run")]
    probes.show_layers(PAGE, found)
    _offer(found, before=originals.get(found), backbones=latest if len(latest) > 1 else {})


def _runs(choice: Choice, settings: ProbeSettings) -> tuple[dict[str, Probes], dict[Probes, Probes]]:
    """The finished runs by name, and for a corrected one the same run before the correction."""
    runs: dict[str, Probes] = {}
    originals: dict[Probes, Probes] = {}
    several = len(choice.models) > 1
    for model in choice.models:
        with st.container():
            waiting = st.empty()
            if several:
                waiting.caption(plain(model))
            if (subjects := choice.subjects(model)) is None:
                continue
            before, after = subjects
            own = settings if several else _with_layers(settings, before)
            if (original := _probed(before, own, model)) is None:
                continue
            runs[(f"{model}, before" if several else "Before") if after else model] = original
            if after and (corrected := _probed(after, own, f"after-{model}")):
                runs[f"{model}, after" if several else "After"], originals[corrected] = corrected, original
            waiting.empty()
    return runs, originals


def _answers(
    latest: dict[str, Probes], originals: dict[Probes, Probes], settings: ProbeSettings
) -> list[str]:
    sentences = []
    for name, run in latest.items():
        said = [run.answer()]
        if run in originals:
            said = run.against(originals[run])[: len(run.subject.columns)]
        sentences += [f"{name}: {' '.join(said)}"] if len(latest) > 1 else said
    if len(latest) > 1:
        return sentences
    alike = finished(
        VIEW.of(run.subject),
        ("alike", settings),
        lambda: topomaps.who_looks_alike(run.subject, settings),
        slot="alike",
    )
    return [*sentences, alike] if alike else sentences


def show_views(choice: Choice, settings: ProbeSettings) -> None:
    before, after = one_model(choice)
    settings, runs = _with_layers(settings, before), {}
    with st.container():
        for view, title in VIEWS.items():
            # One after another, so that Cancel stops them all.
            if (found := _probed(after or before, replace(settings, view=view), view)) is None:
                break
            runs[title] = found
    if runs:
        probes.show_views(PAGE, runs)
        PAGE.note("This is after the correction." * bool(after), *runs[VIEWS["original"]].notes())
    if len(runs) == len(VIEWS):
        _offer(runs[VIEWS["original"]], views=runs)


def show_errors(choice: Choice, settings: ProbeSettings) -> None:
    before, after = one_model(choice)
    with st.container():
        found = _probed(after or before, _with_layers(settings, before), "errors")
    if found is not None:
        layer = _layer("Layer to look into", before, found.layers, found.best_layer(), "errors_at")
        probes.show_errors(PAGE, found, layer)
        PAGE.limits(found.warnings())
        _offer(found, errors_at=layer)


def show_maps(choice: Choice, settings: ProbeSettings) -> None:
    before, after = one_model(choice)
    with st.container(horizontal=True):
        layer = _layer("Layer to map", before, before.layers, before.layers[-1], "map_layer")
        hint = "How similar channels are brought together. UMAP needs the `umap` extra."
        layout = sticky.one(
            st.selectbox, "Layout", topomaps.embeddings(), help=hint, width=140, key="embedding"
        )
    work = partial(topomaps.layer_maps, before, layer, settings, embedding=layout)
    atlas = required(VIEW.of(before), (before, layer, settings, layout), work, slot="maps")
    if after is not None:
        work = partial(topomaps.with_correction, atlas, after)
        atlas = required(VIEW.of(after), (atlas, after), work, slot="maps-after")
    topomaps.show_maps(PAGE, atlas)
    PAGE.note(probes.about(subject := after or before))
    _offer_section("activation maps", atlas, lambda _: topomaps.maps_section(atlas, subject), subject)


def _layer(label: str, subject: Subject, layers: Sequence[str], usual: str, key: str) -> str:
    return sticky.one(st.selectbox, label, layers, usual, format_func=subject.named, width=320, key=key)


def _with_layers(settings: ProbeSettings, subject: Subject) -> ProbeSettings:
    layers = sticky.several(
        st.sidebar.multiselect,
        "Layers to probe",
        subject.layers,
        format_func=subject.named,
        placeholder="All",
        key="probed_layers",
    )
    return replace(settings, layers=tuple(layers))


def _probed(subject: Subject, settings: ProbeSettings, slot: str) -> Probes | None:
    return finished(
        LONG.of(subject), (subject, settings), lambda: probes.probe(subject, settings), slot=f"probe-{slot}"
    )


def _offer(found: Probes, **more: Probes | dict[str, Probes] | str | None) -> None:
    """Each part of the page adds to the same section, for as long as it is about the same run."""
    earlier, known = st.session_state.get("offered_probes", (None, {}))
    parts = (known if earlier is found else {}) | more
    st.session_state["offered_probes"] = (found, parts)
    runs = [run for part in parts.values() for run in (part.values() if isinstance(part, dict) else [part])]
    _offer_section("probes", (found, *runs), lambda _: probes.section(found, **parts), found.subject)


def _offer_section(name: str, identity: object, make: MakeSection, subject: Subject) -> None:
    add_to_report(name, identity, make, subject.result)
    findings_button("Representations", lambda: make(False), name)
