"""The Reconstruction page: its pictures and settings, training in the background, and the results."""

from dataclasses import replace
from functools import partial

import pandas as pd
import streamlit as st

from detox_core import DetoxError, Spec
from detox_core.base.scheduler import Job
from detox_core.base.text import counted
from detox_core.present.drafting import Source
from detox_core.spec import DEMO
from detox_core.studies import reconstruction as study
from detox_core.studies.reconstruction import Analysis, Experiment, Runs, ToneData, Tones, VaeSettings
from pages.state.kinds import LONG, READING
from pages.widgets import research, sticky
from pages.widgets.download import csv_button
from pages.widgets.figures import draw
from pages.widgets.reporting import add_to_report
from pages.widgets.research import PAGE, findings_button
from pages.widgets.text import notes, plain
from pages.widgets.waiting import follow, found, is_awaited, required, retry, started, watched

_SOURCES = {"demo": "Demo portraits", "own": "Fitzpatrick17k or your own"}
_LAST_STARTED = "vae_training"
# Colour alone would not tell them apart for every reader.
_BADGES = {
    "Reproduced": ":blue-badge[:material/check_circle: Reproduced]",
    "Partly reproduced": ":violet-badge[:material/contrast: Partly reproduced]",
    "Not reproduced": ":orange-badge[:material/cancel: Not reproduced]",
    "Undecided": ":gray-badge[:material/help: Undecided]",
}


def tone_data() -> ToneData:
    """The page ends here until the pictures and their two groups are known."""
    with st.sidebar:
        kind = sticky.one(st.radio, "Pictures", _SOURCES, key="vae_data")
        hint = "Fitzpatrick17k's folder, or any other layout that Setup reads."
        path = DEMO if kind == "demo" else research.table_control(hint, "vae_path")
    if not path:
        research.ask("Give the path of Fitzpatrick17k, or of any table of pictures, in the sidebar.")
    usual = study.suggest_tones(source := research.opened(path))
    with st.sidebar.expander("Groups and diagnoses", expanded=not usual.dark):
        tones = _tones(source, usual, path)
    if not (tones.light and tones.dark):
        research.ask(
            "Choose the tone column in the sidebar, and which of its values count as light and as dark."
        )
    spec, answer = research.answered(Spec(data=path))
    key = (tones, spec.key)
    return required(
        READING.of(source), key, lambda: study.load_tones(spec, tones), slot="vae-data", answer=answer
    )


def _tones(source: Source, usual: Tones, path: str) -> Tones:
    hint = "Any two-way grouping will do. The charts call its sides light and dark."
    key = research.of_table("tone", path)
    column = research.one_or_none("Tone column", source.columns, usual.column, "(none)", help=hint, key=key)
    if not column:
        return Tones()

    def of_column(name: str) -> str:
        return f"{research.of_table(name, path)}-{source.columns.index(column)}"

    guess, values = study.suggest_tones(source, Tones(column=column)), source.values(column, Spec())
    light = sticky.several(st.multiselect, "Light", values, guess.light, key=of_column("light"))
    dark = sticky.several(st.multiselect, "Dark", values, guess.dark, key=of_column("dark"))
    conditions = sticky.several(
        st.multiselect,
        "Diagnosis columns",
        [name for name in source.columns if name != column],
        guess.conditions or (),
        help="What else may differ between the groups (confounders), the finest first.",
        key=of_column("diagnoses"),
    )
    return Tones(column=column, light=tuple(light), dark=tuple(dark), conditions=tuple(conditions))


def training_controls(data: ToneData) -> VaeSettings:
    hint = "Quick takes minutes on a CPU. Full follows the published sizes, and is meant for a GPU."
    preset = research.preset_control(study.PRESETS, hint, "preset")
    usual = study.PRESETS[preset]
    shares = sticky.several(
        st.multiselect,
        "Dark share of training",
        range(0, 101, 5),
        [round(100 * share) for share in usual.dark_shares],
        format_func="{}%".format,
        help="A model is trained for each share, on the same number of pictures.",
        key="shares",
    )
    hint = (
        "Each repeat trains afresh and tests on other pictures. More repeats narrow the intervals. Above "
        "three, each number deals the pictures anew, so it needs runs of its own."
    )
    repeats = sticky.number(
        st.number_input, "Repeats", 1, study.MOST_REPEATS, usual.repeats, help=hint, key=f"repeats-{preset}"
    )
    perceptual = sticky.one(
        st.selectbox,
        "Perceptual network",
        study.PERCEPTUAL,
        usual.perceptual,
        help="A pretrained network that judges likeness in training. It is downloaded when first used.",
        key=f"perceptual-{preset}",
    )
    matched = sticky.flag(
        st.toggle,
        "Match training sets on diagnosis",
        help="Every mix gets the same diagnoses, so only the tone differs. Needs a diagnosis column.",
        disabled=not data.levels,
        key="matched",
    )
    with st.expander("Sizes and seed"):
        epochs = sticky.number(st.number_input, "Epochs", 1, 100_000, usual.epochs, key=f"epochs-{preset}")
        size = sticky.one(
            st.select_slider, "Picture size", range(16, 257, 16), usual.image_size, key=f"pixels-{preset}"
        )
        seed = sticky.number(st.number_input, "Seed", 0, 2**32 - 1, usual.seed, key="vae_seed")
    if not shares:
        raise DetoxError("Choose at least one “Dark share of training”.")
    return replace(
        usual,
        dark_shares=tuple(share / 100 for share in shares),
        repeats=repeats,
        perceptual=perceptual,
        match_diagnoses=matched and bool(data.levels),
        epochs=epochs,
        image_size=size,
        seed=seed,
    )


def current_runs(data: ToneData, settings: VaeSettings) -> Runs:
    """The runs so far. Only the button starts training, and only it or Cancel stops one under way."""
    experiment = required(
        READING.of(data), (data, settings), lambda: _planned(data, settings), slot="vae-plan"
    )
    runs = _followed(experiment)
    earlier = None if runs.complete else experiment.finished_with_other_repeats()
    if earlier is None or len(earlier.runs) <= len(runs.runs):
        return runs
    st.warning(
        f"Below are your {counted(len(earlier.runs), 'finished run')} with "
        f"{counted(earlier.settings.repeats, 'repeat')}, which stay stored. With {settings.repeats}, the "
        "pictures are dealt anew, so none of them can be reused.",
        icon=":material/warning:",
    )
    return earlier


def _followed(experiment: Experiment) -> Runs:
    job = watched(LONG, experiment.key)
    if job and job.state == "done":
        # The job may have begun with other coarse diagnoses, which training does not depend on.
        return job.result if job.result.data is experiment.data else experiment.finished()
    if job is None:
        runs = experiment.finished()
        _other_training()
        if not runs.complete:
            _invite(experiment, runs)
        return runs
    with st.container():
        follow(
            job, lambda: _start(experiment), patience=0, watch=lambda: job.partial and job.partial.finished
        )
        if is_awaited(job):
            _live_curve(job, experiment.settings)
        elif job.state == "done":
            st.rerun()
    return experiment.finished()


def _planned(data: ToneData, settings: VaeSettings) -> Experiment:
    """Off the page's thread, since naming the experiment reads every picture."""
    experiment = Experiment(data, settings)
    _ = experiment.plan, experiment.key
    return experiment


def _start(experiment: Experiment) -> None:
    retry(LONG, experiment.key)
    st.session_state[_LAST_STARTED] = experiment.key
    started(LONG, experiment.key, experiment.run, slot="vae")


def _other_training() -> None:
    if (job := found(LONG, st.session_state.get(_LAST_STARTED))) and is_awaited(job):
        with st.container():
            st.caption("Training with your earlier choices goes on. Starting another stops it.")
            follow(job, patience=0)


def _invite(experiment: Experiment, runs: Runs) -> None:
    with st.container():
        st.markdown(
            "A variational autoencoder (VAE) squeezes a picture into a short code and redraws it. Detox "
            "trains one on each mix of light and dark pictures, and measures how well it redraws others."
        )
        row = st.container(horizontal=True, vertical_alignment="center")
        # No callback, which would train with the choices from before a number was typed.
        if row.button("Start training", type="primary", icon=":material/play_arrow:"):
            _start(experiment)
            st.rerun()
        row.caption(
            f"{counted(runs.planned - len(runs.runs), 'run')} to train. Runs with other settings stay "
            "stored, and show again with those settings."
        )
        with st.expander("Which pictures are used"):
            notes(experiment.notes)


@st.fragment(run_every=1)
def _live_curve(job: Job[Runs], settings: VaeSettings) -> None:
    if job.partial:
        show_curves(job.partial.curves, settings)


def show_curves(curves: pd.DataFrame, settings: VaeSettings) -> None:
    # The caption also keeps the chart's toolbar from covering Cancel.
    st.caption("Training loss, with a line for each run.")
    draw(study.loss_curves(curves, settings.dark_shares, settings.epochs))


def show_findings(analysis: Analysis, *, whole: bool) -> None:
    st.subheader("Do the paper's findings hold here?" + ("" if whole else " So far"), anchor=False)
    found = study.findings(analysis)
    for column, finding in zip(st.columns(len(found), border=True), found, strict=True):
        column.markdown(f"{plain(finding.meaning)}  \n{_BADGES[finding.outcome]}")
    with st.expander("The evidence for each"):
        PAGE.say(*map(str, found))


def mix_control(analysis: Analysis) -> float:
    mixes = {share: study.mix_name(share) for share in analysis.shares}
    return sticky.one(st.radio, "Mix to look into", mixes, analysis.most_even, horizontal=True, key="vae_mix")


def show_confounds(analysis: Analysis) -> None:
    share, names, levels = mix_control(analysis), analysis.levels, []
    if names:
        levels = [sticky.one(st.selectbox, "Label level", names, key="vae_level")]
    else:
        st.caption(
            "To allow for diagnoses, choose their columns under “Groups and diagnoses” in the sidebar."
        )
    study.show_confounds(PAGE, analysis, share, levels)


def _consent(runs: Runs) -> str:
    """Asked anew for each data set, and kept out of the address so that no link can give it."""
    return f"show-pictures-{runs.data.spec.key}"


def _may_show(runs: Runs) -> bool:
    return runs.data.pictures.drawn or st.session_state.get(_consent(runs), False)


def show_gallery(runs: Runs) -> None:
    if not runs.data.pictures.drawn:
        st.toggle("Show the pictures", key=_consent(runs), persist_state="session")
        st.caption("They may show skin disease. While this is off they stay out of this page and the report.")
    if _may_show(runs):
        repeats = sorted({run.repeat + 1 for run in runs.runs})
        repeat = sticky.one(st.radio, "Repeat", repeats, horizontal=True, key="vae_repeat")
        st.html(study.gallery(runs, repeat - 1))


def offer(runs: Runs) -> None:
    shown = _may_show(runs)
    identity = (runs.data, runs.settings, len(runs.runs), shown)
    make = partial(study.section, runs)
    add_to_report("reconstruction", identity, lambda pictures: make(pictures=pictures and shown))
    with st.container(horizontal=True):
        findings_button("Reconstruction", make)
        rows = partial(study.picture_rows, runs)
        csv_button("Download each picture's error", rows, "detox-reconstruction.csv")
