"""The guided tour's steps, each worked out from the current study."""

from dataclasses import dataclass

import numpy as np

from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.outcome import Outcome
from detox_core.explain.gallery import cells_of, shuffled, taking_turns
from detox_core.metrics import Audit, Change
from detox_core.metrics.glossary import ACCURACY
from detox_core.metrics.glossary import GLOSSARY as TERMS
from detox_core.metrics.wording import share
from detox_core.present.markup import picture_strip
from detox_core.present.readable import Headline, interval
from pages.state.dots import Dots, dots

STEPS = ("1 Overall", "2 Who it fails", "3 What it looks at", "4 Correct it", "5 Gain and cost")
# Steps that help to choose stay on the tuning pictures; only the last opens the test pictures.
SPLIT = "tune"
LOOKS_GOOD = 0.8
GLOSSARY = {
    "Label": "The right answer for a picture, according to the data set.",
    "Group": "Pictures that share an attribute, or a combination of attributes.",
    ACCURACY: f"{TERMS['mean_cell_accuracy'].meaning}.",
    "Gap": "How far apart the best- and worst-served groups are, in points out of 100.",
    "Chance": "Small groups differ by luck alone. A gap matters when it is larger than luck would give.",
    "Interval": "The range in which the true figure probably lies (95% confidence).",
    "Saliency map": "Colours on a picture that show which parts pushed the model's answer.",
    "Strength": "How much of a correction is applied: 0 is none, and 1 is all of it.",
    "Tuning and test pictures": "Settings are chosen on the first set, and judged on the second.",
}


@dataclass(frozen=True)
class Step:
    """`title` and `text` are plain text; `counts` and `pictures` are HTML."""

    title: str
    text: str
    counts: str = ""
    pictures: str = ""
    figures: tuple[Headline, ...] = ()


def _cell_name(audit: Audit, cell: int) -> str:
    code, label = divmod(cell, len(audit.classes))
    return f"“{audit.grouping.labels[code]}”, labelled “{audit.classes[label]}”"


def _cell_dots(audit: Audit, cell: int, heading: str) -> Dots:
    right, n = (int(part.ravel()[cell]) for part in audit.cells)
    return Dots(heading, _cell_name(audit, cell), right, n)


def _extremes(audit: Audit) -> tuple[int, int]:
    """The worst and best cell, by the figures that the Audit page shows.

    Both have one label: a label that is hard for everyone is no gap between groups.
    """
    if audit.worst_cell is None:
        return (fullest := int(audit.cells[1].argmax())), fullest
    widest, (code, label) = audit.class_table().iloc[0], audit.worst_cell
    if widest["spread"] > 0 and audit.chance("equalized_odds").exceeded:
        code, label = widest["worst"], widest["number"]
    others = np.nan_to_num(audit.cell_accuracies[:, label], nan=-2)
    others[code] = -1
    return int(code * len(audit.classes) + label), int(others.argmax() * len(audit.classes) + label)


def weakest_rows(evaluator: Evaluator, n: int) -> np.ndarray:
    """Pictures of the worst-served cell, its mistakes first."""
    rows = shuffled(evaluator, evaluator.rows(SPLIT))
    rows = rows[cells_of(evaluator, rows) == _extremes(evaluator.audit(SPLIT))[0]]
    return rows[np.argsort(evaluator.predictions(rows) == evaluator.samples.labels[rows], kind="stable")][:n]


def _strip(evaluator: Evaluator, rows: np.ndarray) -> str:
    return (
        picture_strip(evaluator, rows, evaluator.predictions(rows))
        if evaluator.samples.pictures is not None
        else ""
    )


def overall(evaluator: Evaluator) -> Step:
    audit = evaluator.audit(SPLIT)
    right, groups = int(audit.cells[0].sum()), int(audit.cells[1].any(axis=1).sum())
    good = audit.accuracy.value >= LOOKS_GOOD and not audit.near_constant
    rows, spec = shuffled(evaluator, evaluator.rows(SPLIT)), evaluator.spec
    return Step(
        "The model looks good" if good else "How good is the model?",
        f"It looks at a picture and tells its “{spec.target}”. It is right for {share(right, audit.n)}"
        + (", but does no better than always giving one answer." if audit.near_constant else ".")
        + f" That is an average, though. What if we split the pictures by {' and '.join(spec.groups)}?",
        dots([Dots("Everyone", "tuning pictures", right, audit.n)]),
        _strip(evaluator, taking_turns(rows, evaluator.samples.labels[rows])[:6]),
        (
            Headline(
                TERMS["accuracy"].title,
                share(right, audit.n),
                f"{TERMS['accuracy'].help} 95% interval: {interval(audit.accuracy)}.",
            ),
            Headline("Pictures checked", f"{audit.n:,}", "The tuning pictures."),
            Headline("Groups to compare", f"{groups:,}", "Chosen on the Setup page."),
        ),
    )


def failures(evaluator: Evaluator) -> Step:
    audit = evaluator.audit(SPLIT)
    worst, best = _extremes(audit)
    clear = audit.chance("equalized_odds").exceeded
    return Step(
        "It fails these people" if clear else "No group clearly fares worse on these pictures",
        audit.summary(),
        dots([_cell_dots(audit, worst, "Worst served"), _cell_dots(audit, best, "Best served")]),
        _strip(evaluator, weakest_rows(evaluator, 12)),
    )


def attention(evaluator: Evaluator) -> Step:
    title = "What it looks at"
    if evaluator.predictor.inputs is None:
        return Step(title, "This study has only the model's scores, so Detox cannot see inside it. Go on.")
    from detox_core.explain.saliency.explainers import EXPLAINERS
    from detox_core.present.markup.pairs import side_by_side

    audit, model = evaluator.audit(SPLIT), evaluator.model
    untested = EXPLAINERS["grad-cam"].obstacle(model.arch) if model else None
    return Step(
        title,
        f"These pictures are {_cell_name(audit, _extremes(audit)[0])}, with the mistakes first. Orange marks "
        f"what made the model lean towards “{audit.classes[audit.positive]}”, and blue what made it lean "
        "away. Colour on something that should not matter is a sign of a shortcut."
        + (f" {untested}" if untested else ""),
        pictures=side_by_side(evaluator, weakest_rows(evaluator, 7), {"Looks at": None}),
    )


def _before_and_after(change: Change, cell: int, heading: str) -> list[Dots]:
    return [
        _cell_dots(audit, cell, f"{heading}, {stage}")
        for stage, audit in (("before", change.before), ("after", change.after))
    ]


def correcting(result: Outcome) -> Step:
    evaluator, change = result.evaluator, result.change(SPLIT)
    pictures = ""
    if evaluator.predictor.inputs is not None:
        from detox_core.present.markup.pairs import side_by_side

        pictures = side_by_side(evaluator, weakest_rows(evaluator, 6), {"Before": None, "After": result})
    worst = _extremes(change.before)[0]
    return Step(
        "Move the slider",
        f"This correction works against {' × '.join(evaluator.spec.groups)}. Drag it to 0 and back. At "
        f"{result.strength:g} it puts {change.fixed:,} wrong answers right, and makes {change.broken:,} "
        "right answers wrong.",
        dots(_before_and_after(change, worst, "Worst served")),
        pictures,
    )


def outcome(result: Outcome) -> Step:
    change = result.change("test")
    # The people of the earlier steps. The worst on these very pictures would tend to gain by luck.
    worst = _extremes(result.evaluator.audit(SPLIT))[0]
    if not change.before.cells[1].ravel()[worst]:
        worst = _extremes(change.before)[0]
    shown = _before_and_after(change, worst, "Worst served")
    if len(change.fallen):
        surest = change.surest_falls[0]
        shown += _before_and_after(change, int(surest), "Got worse")
    needs = " This correction must be told each person's group." if result.trial.method.needs_groups else ""
    return Step(
        "What was gained, and what it cost",
        f"On {change.after.n:,} test pictures that played no part so far, at strength {result.strength:g}: "
        f"{change.summary()}{needs}",
        dots(shown),
    )
