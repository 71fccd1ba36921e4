"""The saliency section of a report."""

from markupsafe import Markup

from detox_core.evaluation.outcome import Result
from detox_core.explain.saliency.explainers import EXPLAINERS
from detox_core.explain.saliency.samples import preset_group, preset_region, sample
from detox_core.present.markup.maps import THRESHOLD_NOTE, average_maps
from detox_core.present.markup.regions import region_table


def saliency_section(result: Result, split: str, *, pictures: bool = True) -> str:
    """Average Grad-CAM maps, and the measures of a preset region. `pictures` allows average faces."""
    study = result.trial.study
    caveats = [EXPLAINERS["grad-cam"].obstacle(study.require_model().arch)]
    if not result.trial.correction.changes_network:
        caveats.append(THRESHOLD_NOTE)
    found, region = sample(result, "grad-cam", split), preset_region(study)
    parts: list[str] = [Markup("<p>{}</p>").format(caveat) for caveat in caveats if caveat]
    parts.append(average_maps(study, found, region=region, pictures=pictures))
    if region is not None:
        parts.append(region_table(study, found, region, preset_group(study)))
    return Markup("\n").join(parts)
