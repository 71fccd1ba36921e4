"""`detox audit`"""

from typing import TYPE_CHECKING, Annotated

from detox_core.cli import output
from detox_core.cli.options import AsJson, option, with_study
from detox_core.data.spec import Spec

if TYPE_CHECKING:
    from detox_core.metrics import Audit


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
    study = output.open_study(spec)
    split = split or study.default_split
    found = study.audit(split)
    warnings = study.warnings(split, found)
    output.tell_remarks(found.notes(), warnings)
    if as_json:
        output.show_json(found.to_dict() | {"split": split, "notes": found.notes(), "warnings": warnings})
    else:
        output.show(output.subject(study, split, found), *_tables(found), found.summary())


def _tables(found: "Audit") -> list[str]:
    from detox_core.present import tables

    shown = [tables.figures_table(found).text(), tables.groups_table(found).text()]
    parts = [("all rows", found.confusion()), *zip(found.grouping.labels, found.counts, strict=True)]
    return shown + [
        f"Confusion table, {name}:\n{tables.confusion_table(found.classes, counts).text()}"
        for name, counts in parts
        if counts.any() and len(found.classes) > 2
    ]
