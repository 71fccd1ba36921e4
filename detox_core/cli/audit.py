"""`detox audit`"""

from typing import TYPE_CHECKING, Annotated

import typer

from detox_core.cli import output
from detox_core.cli.options import AsJson, comma_separated, option, with_study
from detox_core.errors import DetoxError
from detox_core.spec import Spec

if TYPE_CHECKING:
    from detox_core.evaluation.audit import Audit
    from detox_core.study import Study

_MOST_GROUPS, _MOST_CLASSES, _MOST_CONFUSION_ROWS = 12, 6, 16


@with_study()
def audit(
    spec: Spec,
    split: Annotated[
        str | None,
        option("NAME", "train, fit, tune, test, held-out or all.  [default: test if named, else all]"),
    ] = None,
    by: Annotated[
        str | None, option("COL[,COL...]", "Slice by these instead. The splits, head and threshold stay.")
    ] = None,
    rank: Annotated[
        bool, typer.Option("--rank", help="Rank every column by how much the errors differ with it.")
    ] = False,
    criterion: Annotated[
        str,
        option(
            "NAME",
            "The gap that matters: equal_opportunity for misses, predictive_equality for false alarms, "
            "equalized_odds for both; or demographic_parity, or accuracy.",
        ),
    ] = "equalized_odds",
    as_json: AsJson = False,
) -> None:
    """Measure how differently a model treats groups."""
    from detox_core.evaluation.words.summary import worst_served
    from detox_core.present import tables

    study = output.open_study(spec, every_label=True)
    split, columns = split or study.default_split, tuple(comma_separated(by or "")) or None
    if set(columns or ()) & set(study.spec.adjust_for or ()):
        raise DetoxError("A column cannot both slice and be held equal.", "Change {by} or {adjust_for}.")
    if study.has_several_labels:
        if rank or study.has_several_runs or study.spec.adjust_for:
            raise DetoxError("Ranking, adjusting and runs are for one label.", "Name it with {target}.")
        _overview(study, split, columns, criterion, as_json)
        return
    ranking = study.rank(split, criterion=criterion) if rank else None
    if ranking and not (columns or study.spec.groups or study.spec.adjust_for):
        output.tell_remarks(ranking.notes)
        if as_json:
            output.show_json({"summary": ranking.summary(), "split": split, "ranked": ranking.to_list()})
        else:
            output.show(tables.ranked_table(ranking).text(), ranking.summary())
        return
    found = study.audit(split, by=columns, criterion=criterion)
    runs = study.runs(split, by=columns, criterion=criterion) if study.has_several_runs else None
    warnings = [*found.warnings, *(runs.warnings() if runs else ())]
    output.tell_remarks([*found.notes(), *(ranking.notes if ranking else ())], warnings)
    if as_json:
        confounders = [
            {"column": own.columns[0], "equalized_odds_gap": own.to_dict()["equalized_odds_gap"]}
            for own in found.confounders()
        ]
        told = {"summary": found.summary(), "findings": found.findings(), "confounders": confounders}
        told |= {"split": split, "notes": found.notes(), "warnings": warnings}
        told |= {"ranked": ranking.to_list()} if ranking else {}
        output.show_json(found.to_dict() | told | (runs.to_dict() if runs else {}))
        return
    shown = [output.subject(study, split, found), *_tables(found)]
    if found.adjust_for and found.adjusted().shown:
        shown.append(tables.adjusted_table(found.adjusted()).text())
    shown.append("\n".join(filter(None, [found.summary(), worst_served(found), *found.findings()])))
    if ranking:
        shown += [tables.ranked_table(ranking).text(), ranking.summary()]
    if runs:
        shown += [tables.rates_table(runs).text(), tables.gaps_table(runs).text(), runs.summary()]
    output.show(*shown)


def _tables(found: "Audit") -> list[str]:
    """About one screen, however many groups and classes there are. The JSON holds the rest."""
    from detox_core.present import tables

    shown = [tables.figures_table(found).text(), tables.groups_table(found, most=_MOST_GROUPS).text()]
    if (more := len(found.counts) - _MOST_GROUPS) > 0:
        shown[-1] += f"\n… and {more:,} more groups, which --json lists."
    if len(found.classes) == 2:
        return shown
    shown.append(tables.classes_table(found, _MOST_CLASSES).text())
    if len(found.classes) > _MOST_CLASSES:
        shown[-1] += (
            f"\n… and {len(found.classes) - _MOST_CLASSES:,} classes that differ less, which --json lists."
        )
    parts = [("all rows", found.confusion()), *zip(found.grouping.labels, found.counts, strict=True)]
    return shown + [
        f"Confusion table, {name}:\n{tables.confusion_table(found.classes, counts).text()}"
        for name, counts in parts
        if counts.any() and len(parts) * len(found.classes) <= _MOST_CONFUSION_ROWS
    ]


def _overview(study: "Study", split: str, by: tuple[str, ...] | None, criterion: str, as_json: bool) -> None:
    """The JSON's own figures are those of the label that comes first: the worst."""
    from detox_core.present.tables import labels_table

    studies, labels = study.by_label(), study.labels(split, by=by, criterion=criterion)
    warnings = [str(note) for note in study.audit(split, by=by).warnings if note.code.startswith("label")]
    warnings += [f"“{label}” is not audited. {why}" for label, why in study.unaudited.items()]
    for label, own in studies.items():
        warnings += [
            f"“{label}”: {note}"
            for note in own.warnings(split, labels.audits[label])
            if note.code != "first-label"
        ]
    output.tell_remarks(warnings=warnings)
    if not as_json:
        heading = (
            f"{len(studies)} labels by {' × '.join(by or study.spec.groups)}. Brackets hold 95% intervals."
        )
        output.show(heading, labels_table(labels).text(), labels.summary())
        return
    each = [
        {"label": label, "differs": label in labels.differing} | labels.audits[label].to_dict()
        for label in labels.worst_first
    ]
    notes = labels.audits[labels.worst_first[0]].notes()
    told = {"summary": labels.summary(), "split": split, "notes": notes, "warnings": warnings}
    output.show_json(each[0] | told | {"labels": each})
