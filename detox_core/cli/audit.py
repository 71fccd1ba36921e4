"""`detox audit`"""

from typing import TYPE_CHECKING, Annotated

from detox_core.cli import output
from detox_core.cli.options import AsJson, option, with_study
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
    as_json: AsJson = False,
) -> None:
    """Measure how differently a model treats groups."""
    from detox_core.evaluation.words.summary import worst_served

    study = output.open_study(spec)
    split = split or study.default_split
    if study.has_several_labels:
        _overview(study, split, as_json)
        return
    found = study.audit(split)
    warnings = study.warnings(split, found)
    output.tell_remarks(found.notes(), warnings)
    if as_json:
        output.show_json(
            found.to_dict()
            | {
                "summary": found.summary(),
                "findings": found.findings(),
                "split": split,
                "notes": found.notes(),
                "warnings": warnings,
            }
        )
    else:
        output.show(
            output.subject(study, split, found),
            *_tables(found),
            "\n".join(filter(None, [found.summary(), worst_served(found), *found.findings()])),
        )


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


def _overview(study: "Study", split: str, as_json: bool) -> None:
    """The JSON's own figures are those of the label that comes first: the worst."""
    from detox_core.evaluation.label_overview import Labels
    from detox_core.present.tables import labels_table

    studies = study.by_label()
    audits = {label: own.audit(split) for label, own in studies.items()}
    labels = Labels(audits, next(iter(audits.values())).criterion)
    warnings = [
        str(note) for note in study.warnings(split, study.audit(split)) if note.code.startswith("label")
    ]
    warnings += [f"“{label}” is not audited. {why}" for label, why in study.unaudited.items()]
    for label, own in studies.items():
        warnings += [
            f"“{label}”: {note}"
            for note in own.warnings(split, labels.audits[label])
            if note.code != "first-label"
        ]
    output.tell_remarks(warnings=warnings)
    if not as_json:
        heading = f"{len(studies)} labels by {' × '.join(study.spec.groups)}. Brackets hold 95% intervals."
        output.show(heading, labels_table(labels).text(), labels.summary())
        return
    each = [
        {"label": label, "differs": label in labels.differing} | labels.audits[label].to_dict()
        for label in labels.worst_first
    ]
    notes = labels.audits[labels.worst_first[0]].notes()
    told = {"summary": labels.summary(), "split": split, "notes": notes, "warnings": warnings}
    output.show_json(each[0] | told | {"labels": each})
