"""The guided tour's steps, each worked out from the current study."""

from dataclasses import dataclass, replace

import numpy as np

from detox_core.errors import DetoxError
from detox_core.evaluation.words import changes, sentences, summary
from detox_core.evaluation.words.glossary import ACCURACY
from detox_core.evaluation.words.glossary import GLOSSARY as TERMS
from detox_core.explain.erased import erased
from detox_core.explain.gallery import shuffled, taking_turns
from detox_core.methods.registry import Settings
from detox_core.present.markup import picture_strip
from detox_core.present.markup.erased import erased_ends
from detox_core.present.readable import SPLIT_NAMES, Headline, accuracy_headline
from detox_core.result import Result
from detox_core.study import Study
from pages.state.dots import Dots, dots
from pages.state.tour_cells import (
    SPLIT,
    before_and_after,
    cell_dots,
    cell_name,
    followed,
    told_of,
    weakest_rows,
)

STEPS = ("1 Overall", "2 Who it fails", "3 What it looks at", "4 Correct it", "5 Gain and cost")
LOOKS_GOOD = 0.8
GLOSSARY = {
    "Label": "The right answer for a picture, according to the data set.",
    "Group": "Pictures that share an attribute, or a combination of attributes.",
    ACCURACY: f"{TERMS['mean_cell_accuracy'].meaning}.",
    "Gap": "How far apart two groups are in right answers for one label, in points out of 100.",
    TERMS["worst_cell_accuracy"].title: f"{TERMS['worst_cell_accuracy'].meaning}.",
    "Chance": "Small groups differ by luck alone. A gap matters when it is larger than luck would give.",
    "Interval": "The range in which the true figure probably lies (95% confidence).",
    "Saliency map": "Colours on a picture that show which parts pushed the model's answer.",
    "Strength": "How much of a correction is applied: 0 is none, and 1 is all of it.",
    "Tuning and test pictures": "Settings are chosen on the first set, and judged on the second.",
}


@dataclass(frozen=True)
class Step:
    """`title` and `text` are plain text; `left` and `right` are HTML."""

    title: str
    text: str
    left: str = ""
    right: str = ""
    figures: tuple[Headline, ...] = ()


def shown(study: Study, split: str) -> str:
    return f"Shown: {len(study.rows(split)):,} {SPLIT_NAMES[split]}"


def _strip(study: Study, rows: np.ndarray) -> str:
    return picture_strip(study, rows, study.predictions(rows)) if study.samples.pictures is not None else ""


def overall(study: Study) -> Step:
    audit, spec, rows = study.audit(SPLIT), study.spec, shuffled(study, study.rows(SPLIT))
    accuracy, groups = audit.shown.mean_cell_accuracy, int(audit.cells[1].any(axis=1).sum())
    if not accuracy.defined:
        raise DetoxError("None of the tuning pictures has a group.", "Choose other {groups}.")
    task = f"tells its “{spec.target}”"
    if len(audit.classes) == 2:
        task = f"says “{audit.spoken[audit.positive]}” or “{audit.spoken[1 - audit.positive]}”"
    rate, headline = (
        sentences.of_every_100(accuracy.value),
        accuracy_headline(audit, "mean_cell_accuracy", audit.estimated),
    )
    unweighed = f"Counted one by one, {sentences.of_every_100(audit.accuracy.value)} are right."
    good = accuracy.value >= LOOKS_GOOD and not audit.near_constant
    return Step(
        "The model looks good" if good else "How good is the model?",
        f"It looks at a picture and {task}. With every group and class weighed equally, as on all these "
        f"screens, it is right for {'an estimated ' * audit.estimated}{rate}"
        + (", but does no better than always giving one answer." if audit.near_constant else ".")
        + f" That is an average, though. What if we split the pictures by {' and '.join(spec.groups)}?",
        dots([Dots("Everyone", "Groups weighed equally", 0, accuracy.n, accuracy.value)]),
        _strip(study, taking_turns(rows, study.samples.labels[rows])[:6]),
        (
            replace(headline, value="≈" * audit.estimated + rate, help=f"{headline.help} {unweighed}"),
            Headline("Pictures checked", f"{audit.n:,}", "The tuning pictures."),
            Headline("Groups to compare", f"{groups:,}", "Chosen on the Setup page."),
        ),
    )


def failures(study: Study) -> Step:
    audit = study.audit(SPLIT)
    cells, text = told_of(audit), summary.summary(audit, audit.criterion, in_right_answers=True)
    panels = [cell_dots(audit, *pair) for pair in zip(cells, ("Behind", "Ahead"), strict=False)]
    if len(cells) == 1:
        text += f" Clearly behind the other groups: {cell_name(audit, cells[0])}."
    title = "The groups differ" if audit.chance(audit.criterion).exceeded else "No group clearly fares worse"
    return Step(
        "It fails these people" if cells else f"{title} on these pictures",
        text,
        dots(panels or [cell_dots(audit, None, "Everyone")]),
        _strip(study, weakest_rows(study, 12)),
    )


def attention(study: Study) -> Step:
    title = "What it looks at"
    if study.predictor.inputs is None:
        return Step(title, "This study has only the model's scores or features, so it has no maps. Go on.")
    from detox_core.explain.saliency.explainers import EXPLAINERS, usual_kind
    from detox_core.explain.saliency.samples import marked_share
    from detox_core.present.markup.pairs import side_by_side

    audit, model = study.audit(SPLIT), study.model
    worst = followed(study)
    text = (
        f"On the left are pictures of {cell_name(audit, worst)}, mistakes first. Orange marks what made the "
        "model lean towards the wrong answer, and blue towards the right one."
    )
    if (marked := marked_share(study, SPLIT)) and marked.clear:
        title = f"It looks at the {marked.name}"
        text += (
            f" Measured on {marked.n} pictures, the {marked.name} draws {marked.share:.0%} of the colour, "
            f"though it takes up only {marked.area:.0%} of the picture."
        )
    sentence, ends = _inner_direction(study)
    untested = EXPLAINERS[usual_kind(study.predictor)].obstacle(model.arch) if model else None
    maps = side_by_side(study, weakest_rows(study, 5), {"Looks at": None})
    return Step(title, " ".join(filter(None, (text, sentence, untested))), maps, ends)


def _inner_direction(study: Study) -> tuple[str, str]:
    """A sentence on what the next step erases, and the pictures at its ends."""
    try:
        found = erased(study.trial(Settings(method=study.usual_method)), SPLIT)
    except DetoxError:  # The next step says why there is no correction.
        found = None
    if found is None:
        return "", ""
    groups = " and ".join(study.spec.groups)
    sorts = (
        f"sorts the pictures by {groups}" if found.sorts_groups else f"comes closest to following {groups}"
    )
    sentence = f"Inside the model, one direction {sorts}: its ends are on the right. The next step erases it."
    return sentence, erased_ends(study, found, 5)


def _what_was_done(result: Result) -> str:
    method, groups = result.trial.method, " × ".join(result.evaluator.spec.groups)
    needs = " It must be told each person's group." * method.needs_groups
    name = f"“{method.title}” ({method.name})"
    return f"The correction for {groups} is {name}, at strength {result.strength:g}.{needs}"


def correcting(result: Result) -> Step:
    study, change = result.evaluator, result.change(SPLIT)
    pictures, text = "", changes.short_summary(change, change.before.criterion)
    if study.predictor.inputs is not None:
        from detox_core.explain.saliency.samples import marked_share
        from detox_core.present.markup.pairs import side_by_side

        pictures = side_by_side(study, weakest_rows(study, 7), {"Before": None, "After": result})
        before, after = (marked_share(study, SPLIT, version) for version in (None, result))
        if before and after and before.clear and result.strength:
            text += (
                f" The {before.name}'s share of the colour goes from {before.share:.0%} to {after.share:.0%}."
            )
    return Step(
        "Move the slider to 0 and back",
        f"{_what_was_done(result)} {text}",
        dots(before_and_after(change, followed(study), "Behind")),
        pictures,
    )


def outcome(result: Result) -> Step:
    change = result.change("test")
    # The people of the earlier steps. The worst on these very pictures would tend to gain by luck.
    worst = followed(result.evaluator)
    panels = before_and_after(change, worst if worst and change.before.cells[1][worst] else None, "Behind")
    if change.before.compared_cells.any() and (falls := changes.falls(change)):
        heading = "Clearly worse" if falls[0].beyond_chance else "Worse, maybe by chance"
        panels += before_and_after(change, falls[0].subject, heading)
    return Step(
        "What was gained, and what it cost",
        f"{_what_was_done(result)} These are new pictures that played no part so far, so the figures differ "
        f"from the last step's. {change.summary()}",
        dots(panels),
    )
