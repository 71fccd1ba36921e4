"""The report's section on how well a VAE redraws each skin tone."""

from detox_core.present.report import blocks
from detox_core.studies.reconstruction import Experiment, Runs, charts, verdicts
from detox_core.studies.reconstruction import analysis_tables as tables
from detox_core.studies.reconstruction.analysis import analyse
from detox_core.studies.reconstruction.markup import gallery

TITLE = "Reconstruction by skin tone"


def section(runs: Runs, *, pictures: bool = False) -> blocks.Section:
    """Clinical pictures, and reconstructions of them, go in only with `pictures`."""
    if not runs.runs:
        return blocks.Section(TITLE, ["No training run has finished."])
    analysis = analyse(runs)
    share = analysis.most_even
    parts: list[str] = [
        f"Data: {runs.data.spec.data}. {tables.what_was_trained(runs)} {verdicts.interval_note(analysis)}",
        blocks.cautions([] if runs.complete else [f"Only {len(runs.runs)} of {runs.planned} runs finished."]),
        blocks.subheading("The findings of arXiv 2501.11752"),
        blocks.bullets(map(str, verdicts.findings(analysis))),
        blocks.table(tables.gap_rows(analysis)),
    ]
    for measure, title in charts.MEASURES.items():
        parts += [
            blocks.subheading(title),
            blocks.chart(charts.by_mix(analysis, measure), f"{title} by mix and tone; rings are repeats"),
            blocks.chart(charts.gaps(analysis, measure), f"{title}, dark minus light"),
        ]
    parts += [
        f"{tables.DEVIATION} {verdicts.deviation_and_error(analysis, share)}",
        blocks.chart(charts.error_by_deviation(analysis, share), "Error by latent deviation"),
    ]
    for level, name in analysis.levels.items():
        parts += [
            blocks.subheading(f"Diagnoses: {name}"),
            tables.mix_summary(analysis, level),
            blocks.chart(charts.diagnosis_mix(analysis, level), "The diagnoses of each tone"),
            verdicts.diagnosis_verdict(analysis, share, level),
            blocks.chart(charts.within_diagnoses(analysis, share, level), "The gap within diagnoses"),
        ]
    parts += [
        blocks.subheading("Contrast"),
        f"{tables.CONTRAST} {verdicts.contrast_verdict(analysis, share)}",
    ]
    if pictures:
        parts += [blocks.subheading("Pictures"), gallery(runs, runs.runs[0].repeat)]
    notes = Experiment(runs.data, runs.settings).notes
    return blocks.Section(TITLE, [*parts, blocks.subheading("How this was measured"), blocks.bullets(notes)])
