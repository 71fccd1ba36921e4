"""A search's findings, in words and pictures."""

import numpy as np

from detox_core.base.text import counted, words
from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.words.sentences import percent
from detox_core.explain.discovery import PHRASES, WORDS_MODEL, Discovery, Finding
from detox_core.explain.discovery.candidates import ACTIVATIONS, COLUMN, MEASURED, PAIR, WORDS
from detox_core.explain.discovery.clues import patches
from detox_core.explain.discovery.findings import INSIDE, OUTSIDE
from detox_core.explain.gallery import SHOWN, taking_turns
from detox_core.explain.saliency.overlay import data_uri, thumbnail
from detox_core.present.markup.pictures import Tile, row_tiles
from detox_core.present.markup.templates import render
from detox_core.present.readable import spoken_classes
from detox_core.present.table import Column, Table

USUAL_PHRASES = ", ".join(PHRASES)
PHRASES_COST = f"This downloads {WORDS_MODEL} (0.8 GB) once, and takes a few minutes without a GPU."
_SOURCES = {
    COLUMN: ("from the table's columns", "A value in your table."),
    PAIR: ("from pairs of columns", "Two values in your table."),
    MEASURED: ("from measuring the pictures", "Sorted by measured {}."),
    WORDS: ("from phrases", "Model-labelled: sorted by how well “{}” suits them. Check that it does."),
    ACTIVATIONS: ("from the model's activations", "Model-labelled: these look alike to the model."),
}
_MOST_CLASSES, _SEARCHED = 6, 24


def title(finding: Finding) -> str:
    """Its name, where a value that repeats its column stands alone: "with necktie", but "glasses: no"."""

    def shortened(part: str) -> str:
        column, _, value = part.partition(": ")
        if words(column) == words(value):
            return f"with {value}"
        return value if f" {words(column)} " in f" {words(value)} " else part

    from_table = finding.source in (COLUMN, PAIR)
    return " and ".join(map(shortened, finding.name.split(" and "))) if from_table else finding.name


def verdict(found: Discovery) -> str:
    if not found.confirmed:
        return (
            "Nothing was found: no slice that was tried holds up on other pictures. That does not show that "
            "the model is fair. A small group, or one that nothing here tells apart, would be missed."
        )
    number, first = len(found.confirmed), found.confirmed[0]
    lead = (
        "One slice holds up on other pictures:"
        if number == 1
        else f"{number} slices hold up on other pictures."
    )
    return (
        f"{lead} {'' if number == 1 else 'The best supported is '}“{title(first)}”. {what_goes_wrong(first)}"
    )


def method(found: Discovery) -> str:
    tried = ", ".join(f"{number:,} {_SOURCES[source][0]}" for source, number in found.tried.items())
    return (
        f"Tried {counted(sum(found.tried.values()), 'slice')} on {len(found.proposing):,} rows"
        f"{tried and f' ({tried})'}, and checked {len(found.slices)} on {len(found.checking):,} other rows. "
        "The test split had no say."
    )


def what_goes_wrong(finding: Finding) -> str:
    label, classes = finding.harmed, spoken_classes(finding.samples)
    inside, outside = finding.errors(INSIDE, label), finding.errors(OUTSIDE, label)
    if not inside.n or not outside.n:
        return f"Too few of the checking pictures are labelled “{classes[label]}” to compare."
    answers = finding.audit.confusion(INSIDE)[label] * (np.arange(len(classes)) != label)
    only = answers.any() and answers.max() == answers.sum()
    does = f"wrongly says “{classes[answers.argmax()]}” for" if only and len(classes) == 2 else "is wrong on"
    doubt = "" if finding.more_mistakes.beyond_chance else " That count alone could be chance."
    scores = " It is the model's scores there that differ by more." * bool(doubt and finding.confirmed)
    return (
        f"Of its {inside.n:,} checked pictures labelled “{classes[label]}”, the model {does} "
        f"{answers.sum():,} ({percent(inside.value)}), against {percent(outside.value)} of the "
        f"{outside.n:,} elsewhere.{doubt}{scores}"
    )


def about(finding: Finding) -> str:
    """Its size, and how its pictures were chosen."""
    size = f"{finding.n:,} of {len(finding.inside):,} rows ({percent(finding.inside.mean())})."
    return f"{size} {_SOURCES[finding.source][1].format(finding.detail)}"


def goes_with(finding: Finding) -> str:
    told = [
        f"“{name}” ({percent(inside)} inside, {percent(outside)} outside)"
        for name, inside, outside in (claim.subject for claim in finding.goes_with)
    ]
    return (
        f"It goes with {'; '.join(told)}."
        if told
        else "No other column or measured property clearly goes with it."
    )


def errors_table(finding: Finding) -> Table:
    """On the checking rows, for the classes with the most extra mistakes."""
    extra = finding.checked.extra_errors(finding.inside[finding.checked.rows])
    labels = np.argsort(-extra, kind="stable")[:_MOST_CLASSES].tolist()
    columns = [Column("Labelled", [spoken_classes(finding.samples)[label] for label in labels])]
    for side, name in ((INSIDE, "inside"), (OUTSIDE, "outside")):
        rates = [finding.errors(side, label) for label in labels]
        columns += [Column(f"Rows {name}", [rate.n for rate in rates]), Column.of(f"Wrong {name}", rates)]
    return Table(columns)


def slices_table(findings: list[Finding]) -> Table:
    return Table(
        [
            Column("Slice", [finding.name for finding in findings]),
            Column("Source", [finding.source for finding in findings]),
            Column("Rows", [finding.n for finding in findings]),
            Column("Confirmed", ["yes" if finding.confirmed else "no" for finding in findings]),
            Column("Class", [spoken_classes(finding.samples)[finding.harmed] for finding in findings]),
            Column.of("Wrong inside", [finding.errors(INSIDE, finding.harmed) for finding in findings]),
            Column.of("Wrong outside", [finding.errors(OUTSIDE, finding.harmed) for finding in findings]),
        ]
    )


def card_pictures(evaluator: Evaluator, finding: Finding) -> str:
    """Both sides of a slice: typical pictures, mistakes, and the patches that set the two apart."""
    samples, checked, sides = evaluator.samples, finding.checked, {}
    for side, name in ((INSIDE, "Inside"), (OUTSIDE, "Outside")):
        rows = checked.rows[finding.inside[checked.rows] == side]
        # From the middle of the side, as its extremes would make any slice look cleaner than it is.
        rows = rows[np.argsort(np.abs(finding.score[rows] - np.median(finding.score[rows])), kind="stable")]
        rows = taking_turns(rows, np.where(samples.labels[rows] == finding.harmed, -1, samples.labels[rows]))
        rest = rows[2 * SHOWN :]
        wrong = rest[evaluator.predictions(rest) != samples.labels[rest]]
        lines = {"Typical": rows[: 2 * SHOWN], "Mistakes": wrong[:SHOWN]}
        sides[name] = {
            line: row_tiles(evaluator, own, evaluator.predictions(own)) for line, own in lines.items()
        }
        clearest = rows[np.argsort(-np.abs(finding.score[rows]), kind="stable")[:_SEARCHED]]
        found = patches(evaluator, finding.inside, checked.rows, clearest, side)[:SHOWN]
        sides[name]["Patches"] = [
            Tile(data_uri(thumbnail(crop)), str(samples.names[row])) for row, crop in found
        ]
    return render("finding", sides=sides, across=SHOWN, title=title(finding))
