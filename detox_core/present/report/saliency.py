"""The saliency section of a report."""

from markupsafe import Markup

from detox_core.explain.saliency.explainers import EXPLAINERS, USUAL_KIND
from detox_core.explain.saliency.samples import preset_group, preset_region, sample
from detox_core.present.markup.maps import THRESHOLD_NOTE, average_maps
from detox_core.present.markup.regions import region_table
from detox_core.result import Result


def saliency_section(result: Result, split: str, *, pictures: bool = True) -> str:
    """Average maps, and the measures of a preset region. `pictures` allows average faces."""
    evaluator = result.evaluator
    if evaluator.model is None:  # An average of occlusion maps would take many minutes.
        text = f"Average maps need the model itself, and {evaluator.predictor.why_uncut}."
        return Markup("<p>{}</p>").format(text)
    caveats = [EXPLAINERS[USUAL_KIND].obstacle(evaluator.require_model().arch)]
    if not result.trial.correction.changes_network:
        caveats.append(THRESHOLD_NOTE)
    found, region = sample(result, USUAL_KIND, split), preset_region(evaluator)
    parts: list[str] = [Markup("<p>{}</p>").format(caveat) for caveat in caveats if caveat]
    parts.append(average_maps(evaluator, found, region=region, pictures=pictures))
    if region is not None:
        parts.append(region_table(evaluator, found, region, preset_group(evaluator)))
    return Markup("\n").join(parts)
