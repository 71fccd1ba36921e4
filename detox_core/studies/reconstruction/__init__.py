"""Does a VAE reconstruct dark skin worse than light skin? The experiment, and what is shown of it."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from detox_core.base import jobs
from detox_core.base.cache import cache_dir, sweep
from detox_core.present.report import blocks
from detox_core.studies.reconstruction import charts, verdicts
from detox_core.studies.reconstruction.analysis import MEASURES, Analysis
from detox_core.studies.reconstruction.charts import gallery, loss_curves
from detox_core.studies.reconstruction.data import ToneData, Tones, load_tones, suggest_tones
from detox_core.studies.reconstruction.plan import (
    MOST_REPEATS,
    PERCEPTUAL,
    PRESETS,
    Plan,
    VaeSettings,
    make_plan,
)
from detox_core.studies.reconstruction.runs import VERSION, Progress, Runs, read_run, write_run
from detox_core.studies.reconstruction.verdicts import findings, mix_name
from detox_core.studies.sheets import Paper, Report, Sheet, as_text

__all__ = ["PERCEPTUAL", "PRESETS", "Tones", "load_tones", "loss_curves", "mix_name", "suggest_tones"]

PAPER = Paper(
    "Does a generative model redraw dark skin worse than light skin, and why?",
    "López-Pérez, Hauberg and Feragen",
    "Are generative models fair? A study of racial bias in dermatological image generation",
    "2501.11752",
)
# Raise this when the same settings come to mean another network, loss or sample.
_RECIPE = 1


@dataclass(frozen=True, eq=False)
class Experiment:
    data: ToneData
    settings: VaeSettings = field(default_factory=VaeSettings)
    device: str | None = None

    @cached_property
    def plan(self) -> Plan:
        """Who is trained and tested on. It has `training_size` and `notes`."""
        return make_plan(self.data.table, self.settings)

    @cached_property
    def folder(self) -> Path:
        """Where the runs are kept. The shares are no part of its name, so adding one reuses the others."""
        options = asdict(self.settings) | {"dark_shares": None, "repeats": self.settings.folds}
        key = json.dumps([VERSION, _RECIPE, self.data.digest, options], sort_keys=True)
        return cache_dir() / "reconstruction" / hashlib.sha256(key.encode()).hexdigest()[:32]

    @property
    def key(self) -> tuple[object, ...]:
        """Names this experiment to the scheduler."""
        return "reconstruction", self.folder.name, self.settings

    @property
    def notes(self) -> list[str]:
        """Which rows were read, repaired and left out, and how the rest were dealt."""
        return [self.data.intake.summary(), *self.data.intake.notes, *self.plan.notes]

    def finished(self) -> Runs:
        """The runs on disk. Nothing is trained or downloaded."""
        found = (read_run(self._path(*wanted), self.data.table) for wanted in self._wanted())
        return Runs(self.data, self.settings, tuple(run for run in found if run))

    def finished_with_other_repeats(self) -> Runs | None:
        """The most runs on disk that differ only in their test folds, and so cannot count towards these."""
        counts = range(1, MOST_REPEATS + 1)
        others = (Experiment(self.data, replace(self.settings, repeats=count)) for count in counts)
        found = [
            other.finished() for other in others if other.folder != self.folder and other.folder.is_dir()
        ]
        # Of equals the first has the fewest repeats, and so the fewest runs missing.
        return max((runs for runs in found if runs.runs), key=lambda runs: len(runs.runs), default=None)

    def run(self) -> Runs:
        """Train what is missing, storing each run as it ends. Publishes a `Progress` after each epoch."""
        runs = self.finished()
        done = {(run.dark_share, run.repeat) for run in runs.runs}
        if not (missing := [wanted for wanted in self._wanted() if wanted not in done]):
            return runs
        from detox_core.studies.reconstruction.vae import Trainer

        sweep(self.folder)
        rows = [self.plan.training_rows(*wanted) for wanted in missing]
        rows += [self.plan.test_rows[repeat] for _, repeat in missing]
        trainer = Trainer(self.data, self.settings, np.unique(np.concatenate(rows)), self.device)
        for count, (share, repeat) in enumerate(missing, len(done)):
            step = f"Training run {count + 1} of {runs.planned} ({share:.0%} dark, repeat {repeat + 1})"
            with jobs.part(step, count, runs.planned):
                run = trainer.train(self.plan, share, repeat, partial(_publish, runs, share, repeat))
            write_run(self._path(share, repeat), run)
            in_order = sorted([*runs.runs, run], key=attrgetter("repeat", "dark_share"))
            runs = replace(runs, runs=tuple(in_order))
        return runs

    def _wanted(self) -> list[tuple[float, int]]:
        """Repeat by repeat, so that a study stopped early can already compare the mixes."""
        return [
            (share, repeat) for repeat in range(self.settings.repeats) for share in self.settings.dark_shares
        ]

    def _path(self, share: float, repeat: int) -> Path:
        return self.folder / f"share-{share}-repeat-{repeat}.npz"


def _publish(finished: Runs, share: float, repeat: int, curve: pd.DataFrame) -> None:
    curves = curve.assign(dark_share=share, repeat=repeat)
    if finished.runs:
        curves = pd.concat([finished.curves, curves], ignore_index=True)
    jobs.publish(Progress(len(finished.runs), curves))


def show_answer(sheet: Sheet, runs: Runs) -> None:
    sheet.answer([verdicts.answer(runs.analysis, runs.data.tones.names)])
    sheet.note(verdicts.what_was_trained(runs))


def show_errors(sheet: Sheet, analysis: Analysis) -> None:
    _show_measure(sheet, analysis, "mse")
    sheet.note(f"Pixels run from 0 to 1, and rings are single repeats. {verdicts.interval_note(analysis)}")
    sheet.table(verdicts.gap_rows(analysis))


def _show_measure(sheet: Sheet, analysis: Analysis, measure: str) -> None:
    name = charts.MEASURES[measure]
    drawn = {f"{name} by mix and tone": charts.by_mix, f"{name}, dark minus light": charts.gaps}
    for title in sheet.side_by_side(list(drawn)):
        sheet.chart(drawn[title](analysis, measure), title)


def show_deviation(sheet: Sheet, analysis: Analysis, share: float) -> None:
    sheet.heading("Does uncertainty warn of the gap?")
    sheet.note(verdicts.DEVIATION)
    _show_measure(sheet, analysis, "latent_std")
    sheet.say(verdicts.deviation_and_error(analysis, share))
    sheet.chart(charts.error_by_deviation(analysis, share), "Error by latent deviation")


def show_confounds(sheet: Sheet, analysis: Analysis, share: float, levels: Iterable[str]) -> None:
    for level in levels:
        sheet.heading(f"Diagnoses: {analysis.levels[level]}")
        sheet.say(verdicts.diagnosis_verdict(analysis, share, level), verdicts.mix_summary(analysis, level))
        drawn = {
            "The diagnoses of each tone": charts.diagnosis_mix(analysis, level),
            "The gap within diagnoses": charts.within_diagnoses(analysis, share, level),
        }
        for title in sheet.side_by_side(list(drawn)):
            sheet.chart(drawn[title], title)
        sheet.note("The adjusted gap weighs every diagnosis equally. Errors are pooled over the test folds.")
    sheet.heading("Is it the contrast?")
    sheet.say(verdicts.contrast_verdict(analysis, share))
    sheet.chart(charts.relative_gaps(analysis), "The gap relative to contrast")
    sheet.note(verdicts.CONTRAST)


def section(runs: Runs, *, pictures: bool = False) -> blocks.Section:
    """Clinical pictures, and reconstructions of them, go in only with `pictures`."""
    analysis = runs.analysis
    show_answer(sheet := Report(PAPER, f"Data: {Path(runs.data.spec.data).name}."), runs)
    sheet.limits([] if runs.complete else [f"Only {len(runs.runs)} of {runs.planned} runs finished."])
    sheet.heading("The paper's findings")
    sheet.say(*map(str, findings(analysis)))
    show_errors(sheet, analysis)
    show_deviation(sheet, analysis, analysis.most_even)
    show_confounds(sheet, analysis, analysis.most_even, analysis.levels)
    if pictures:
        sheet.heading("Pictures")
        sheet.html(gallery(runs, runs.runs[0].repeat))
    sheet.heading("How this was measured")
    sheet.say(*Experiment(runs.data, runs.settings).notes)
    return sheet.section("Reconstruction by skin tone", runs.data.names)


def paragraphs(runs: Runs) -> list[str]:
    analysis = runs.analysis
    return [
        verdicts.answer(analysis, runs.data.tones.names),
        verdicts.what_was_trained(runs),
        *as_text(
            {f"Gaps are dark minus light. {verdicts.interval_note(analysis)}": verdicts.gap_rows(analysis)}
        ),
        "\n".join(map(str, findings(analysis))),
        verdicts.deviation_and_error(analysis, analysis.most_even),
        "\n".join(verdicts.confounds(analysis)),
    ]


def values(runs: Runs) -> dict[str, Any]:
    analysis, levels = runs.analysis, runs.data.levels
    gaps = [
        {"dark_share": share}
        | {measure: analysis.gap(share, measure).to_dict() for measure in MEASURES}
        | {"excess": analysis.excess(share).to_dict()}
        | {"relative_to_contrast": analysis.relative_gap(share).to_dict()}
        | {"adjusted": {name: analysis.adjusted(share, at).gap.to_dict() for at, name in levels.items()}}
        for share in analysis.shares
    ]
    return {
        "results": runs.means.to_dict("records"),
        "answer": verdicts.answer(analysis, runs.data.tones.names),
        "gaps": gaps,
        "findings": [asdict(finding) for finding in findings(analysis)],
        "confounds": verdicts.confounds(analysis),
        "settings": asdict(runs.settings),
        "tones": asdict(runs.data.tones),
    }


def picture_rows(runs: Runs) -> pd.DataFrame:
    """A line for each test picture and mix, with the diagnoses under their own names."""
    return runs.pictures.drop(columns=["row", "unit", "fold"]).rename(columns=runs.data.levels)
