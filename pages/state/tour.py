"""The guided tour's steps, each worked out from the current study."""

from dataclasses import dataclass, replace

import numpy as np

from detox_core.errors import DetoxError
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.words import sentences
from detox_core.evaluation.words.glossary import ACCURACY
from detox_core.evaluation.words.glossary import GLOSSARY as TERMS
from detox_core.explain.erased import erased
from detox_core.explain.gallery import shuffled, taking_turns
from detox_core.methods.registry import Settings
from detox_core.metrics.counts import ODDS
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
    extremes,
    tally,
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
    rate, headline = sentences.of_every_100(accuracy.value), accuracy_headline(audit, "mean_cell_accuracy")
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
    worst, best = extremes(audit)
    clear = audit.chance(ODDS).exceeded
    return Step(
        "It fails these people" if clear else "No group clearly fares worse on these pictures",
        _difference(audit, worst, best),
        dots([cell_dots(audit, worst, "Furthest behind"), cell_dots(audit, best, "Furthest ahead")]),
        _strip(study, weakest_rows(study, 12)),
    )


def _difference(audit: Audit, worst: int, best: int) -> str:
    """In right answers, as the dots are, wherever these two cells set the gap."""
    pair, rates = [worst, best], audit.cell_accuracies.ravel()[[worst, best]]
    is_the_gap = np.isclose(rates[1] - rates[0], audit.shown.gap(ODDS).value)
    if audit.near_constant or not rates[0] < rates[1] or not (is_the_gap or len(audit.classes) > 2):
        return audit.summary()
    if audit.estimated:
        low, high = (f"an estimated {sentences.of_every_100(np.clip(rate, 0.01, 0.99))}" for rate in rates)
    else:
        low, high = sentences.shares(*(tally(audit, cell) for cell in pair))
    behind, ahead = (audit.grouping.labels[cell // len(audit.classes)] for cell in pair)
    return (
        f"Of the pictures labelled “{audit.spoken[worst % len(audit.classes)]}”, the model is right for "
        f"{low} in “{behind}”, against {high} in “{ahead}”. "
        + (f"{sentences.verdict(audit, ODDS)}." if is_the_gap else audit.summary())
        + " The dots are the counts." * audit.estimated
    )


def attention(study: Study) -> Step:
    title = "What it looks at"
    if study.predictor.inputs is None:
        return Step(title, "This study has only the model's scores or features, so it has no maps. Go on.")
    from detox_core.explain.saliency.explainers import EXPLAINERS
    from detox_core.explain.saliency.quick import marked_share, quick_kind
    from detox_core.present.markup.pairs import side_by_side

    audit, model = study.audit(SPLIT), study.model
    worst = extremes(audit)[0]
    about = audit.spoken[worst % len(audit.classes) if audit.every_class else audit.positive]
    text = (
        f"On the left are pictures of {cell_name(audit, worst)}, mistakes first. Orange marks what made the "
        f"model lean towards “{about}”, and blue what made it lean away."
    )
    if (marked := marked_share(study, SPLIT)) and marked.clear:
        title = f"It looks at the {marked.name}"
        text += (
            f" Measured on {marked.n} pictures, the {marked.name} draws {marked.share:.0%} of the colour, "
            f"though it takes up only {marked.area:.0%} of the picture."
        )
    sentence, ends = _inner_direction(study)
    untested = EXPLAINERS[quick_kind(study)].obstacle(model.arch) if model else None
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
    pictures, text = "", sentences.short_summary(change, ODDS)
    if study.predictor.inputs is not None:
        from detox_core.explain.saliency.quick import marked_share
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
        dots(before_and_after(change, extremes(change.before)[0], "Furthest behind")),
        pictures,
    )


def outcome(result: Result) -> Step:
    change = result.change("test")
    # The people of the earlier steps. The worst on these very pictures would tend to gain by luck.
    worst = extremes(result.evaluator.audit(SPLIT))[0]
    if not change.before.cells[1].ravel()[worst]:
        worst = extremes(change.before)[0]
    panels = before_and_after(change, worst, "Furthest behind")
    if len(change.fallen):
        panels += before_and_after(change, int(change.surest_falls[0]), "Got worse")
    return Step(
        "What was gained, and what it cost",
        f"{_what_was_done(result)} These are new pictures that played no part so far, so the figures differ "
        f"from the last step's. {change.summary()}",
        dots(panels),
    )
