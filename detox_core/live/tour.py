"""The guided tour's steps, each worked out from the current study."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from detox_core.errors import DetoxError
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.differences import Cell, behind, headline
from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.trial import Trial
from detox_core.evaluation.words import changes, sentences, summary
from detox_core.evaluation.words.glossary import WORDS
from detox_core.explain.gallery import cells_of, shuffled, taking_turns
from detox_core.present.markup import picture_strip
from detox_core.present.markup.glance import Dots, dots
from detox_core.present.markup.templates import render
from detox_core.present.readable import Headline
from detox_core.result import Result
from detox_core.study import Study

STEPS = ("1 Overall", "2 Who it fails", "3 What it looks at", "4 Correct it", "5 Gain and cost")
# Steps that help to choose stay on the tuning pictures; only the last opens the test pictures.
SPLIT = "tune"
LOOKS_GOOD = 0.8
GLOSSARY = WORDS | {"Strength": "How much of a correction is applied: 0 is none, and 1 is all of it."}


@dataclass(frozen=True)
class Step:
    """`title` and `text` are plain text; `left` and `right` are HTML."""

    title: str
    text: str
    left: str = ""
    right: str = ""
    figures: tuple[Headline, ...] = ()


def shown(study: Study, split: str) -> str:
    return f"Shown: {len(study.rows(split)):,} {'new ' * (split == 'test')}pictures"


def _strip(study: Study, rows: np.ndarray) -> str:
    return picture_strip(study, rows, study.predictions(rows)) if study.samples.pictures is not None else ""


def overall(study: Study) -> Step:
    audit, spec, rows = study.audit(SPLIT), study.spec, shuffled(study, study.rows(SPLIT))
    accuracy, groups = audit.shown.mean_cell_accuracy, int(audit.compared_cells.any(axis=1).sum())
    if not accuracy.defined:
        raise DetoxError("None of these pictures has a group.", "Choose other {groups}.")
    task = f"tells its “{spec.target}”"
    if len(audit.classes) == 2:
        task = f"says “{audit.spoken[audit.positive]}” or “{audit.spoken[1 - audit.positive]}”"
    rate = sentences.of_every_100(accuracy.value)
    unweighed = f"Counted one by one, {sentences.of_every_100(audit.accuracy.value)} are right."
    unknown = audit.n - accuracy.n
    who = "Every group counts the same" + f"; {unknown:,} with no group are left out" * bool(unknown)
    good = accuracy.value >= LOOKS_GOOD and not audit.near_constant
    return Step(
        "The model looks good" if good else "How good is the model?",
        f"It looks at a picture and {task}. With every group counting the same, "
        f"it is right for {'an estimated ' * audit.estimated}{rate}"
        + (", but does no better than always giving one answer." if audit.near_constant else ".")
        + f" That is an average, though. What if we split the pictures by {' and '.join(spec.groups)}?",
        dots([Dots("Everyone", who, 0, accuracy.n, accuracy.value)]),
        _strip(study, taking_turns(rows, study.samples.labels[rows])[:6]),
        (
            Headline("Right answers", "≈" * audit.estimated + rate, unweighed),
            Headline("Pictures checked", f"{audit.n:,}", "The last step uses new ones."),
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
        f"These are pictures of {cell_name(audit, worst)}, mistakes first. Orange marks what made the "
        "model lean towards the wrong answer, and blue towards the right one."
    )
    if (marked := marked_share(study, SPLIT)) and marked.clear:
        title = f"It looks at the {marked.name}"
        text += (
            f" Measured on {marked.n} pictures, the {marked.name} draws {marked.share:.0%} of the colour, "
            f"though it takes up only {marked.area:.0%} of the picture."
        )
    untested = EXPLAINERS[usual_kind(study.predictor)].obstacle(model.arch) if model else None
    maps = side_by_side(study, weakest_rows(study, 6), {"Looks at": None})
    return Step(title, " ".join(filter(None, (text, untested))), maps)


def _what_is_done(trial: Trial) -> str:
    groups = " and ".join(trial.evaluator.spec.groups)
    if trial.method.needs_groups:
        return f"The correction gives each group its own bar to pass, so it must be told everyone's {groups}."
    return f"The correction takes out what the model has learnt to read from {groups}."


def correcting(trial: Trial) -> Step:
    text = f"{_what_is_done(trial)} The slider sets how much of it is applied."
    return Step("Move the slider to 0 and back", text)


def correction_frame(study: Evaluator, change: Change, maps: str) -> str:
    sentence = changes.brief(change, change.before.criterion, changes.PLAIN_GAP)
    counts = dots(before_and_after(change, followed(study), "Behind"))
    small = Markup('<div style="--widest: 92px">{}</div>').format(Markup(maps)) if maps else ""
    return render("change_glance", sentence=sentence, bars=[], tables=Markup(counts), maps=small)


def outcome(result: Result) -> Step:
    change = result.change("test")
    failed = changes.failure(change, change.before.criterion)
    # The people of the earlier steps. The worst on these very pictures would tend to gain by luck.
    worst = followed(result.evaluator)
    panels = before_and_after(change, worst if worst and change.before.cells[1][worst] else None, "Behind")
    if change.before.compared_cells.any() and (falls := changes.falls(change)):
        heading = "Lost by it" if falls[0].beyond_chance else "Lost, maybe by chance"
        panels += before_and_after(change, falls[0].subject, heading)
    return Step(
        f"The correction {failed}"
        if failed
        else "The gap is narrower. This is what was gained, and what it cost",
        f"At strength {result.strength:g}, on new pictures that played no part so far. "
        + changes.in_plain_words(change, change.before.criterion)
        + " It must be told each person's group." * result.trial.method.needs_groups,
        dots(panels),
    )


def cell_name(audit: Audit, cell: Cell | None) -> str:
    return f"“{audit.grouping.labels[cell[0]]}”, labelled “{audit.spoken[cell[1]]}”" if cell else "everyone"


def cell_dots(audit: Audit, cell: Cell | None, heading: str) -> Dots:
    right, n = (int(part[cell] if cell else part.sum()) for part in audit.cells)
    return Dots(heading, cell_name(audit, cell) if cell else "Counted one by one", right, n)


def told_of(audit: Audit) -> list[Cell]:
    """The headline's two cells, the worse first; or else one that is clearly behind; or else none."""
    if (claim := headline(audit, audit.criterion)) and claim.beyond_chance:
        pair = claim.subject
        if (label := audit.label_of(pair.rate, pair.about)) is not None:
            return [(code, label) for code in pair.codes.tolist()]
    cells = [claim.subject for claim in behind(audit)]
    return [(code, label) for code, label in cells if label is not None][:1]


def followed(evaluator: Evaluator) -> Cell | None:
    return next(iter(told_of(evaluator.audit(SPLIT))), None)


def before_and_after(change: Change, cell: Cell | None, heading: str) -> list[Dots]:
    return [
        cell_dots(audit, cell, f"{heading if cell else 'Everyone'}, {stage}")
        for stage, audit in (("before", change.before), ("after", change.after))
    ]


def weakest_rows(evaluator: Evaluator, n: int) -> np.ndarray:
    """Pictures of the cell that the tour follows, its mistakes first."""
    rows = shuffled(evaluator, evaluator.rows(SPLIT))
    if cell := followed(evaluator):
        rows = rows[cells_of(evaluator, rows) == cell[0] * len(evaluator.samples.classes) + cell[1]]
    return rows[np.argsort(evaluator.predictions(rows) == evaluator.samples.labels[rows], kind="stable")][:n]
