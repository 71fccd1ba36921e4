"""The saliency section of a report."""

from markupsafe import Markup

from detox_core.explain.saliency.explainers import EXPLAINERS, USUAL_KIND
from detox_core.present.markup import THRESHOLD_NOTE, Averages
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
    found = Averages(result, USUAL_KIND, split)
    parts: list[str] = [Markup("<p>{}</p>").format(caveat) for caveat in caveats if caveat]
    parts.append(found.html(region=found.region, pictures=pictures))
    if found.region is not None and found.group in (None, *found.found.codes):
        parts.append(found.measures(found.region, found.group))
    return Markup("\n").join(parts)
