"""`detox audit`"""

from typing import TYPE_CHECKING, Annotated

from detox_core.cli import figures, output
from detox_core.cli.options import AsJson, option, with_study
from detox_core.data.spec import Spec

if TYPE_CHECKING:
    from detox_core.metrics import Audit

_GROUP_RATES = {
    "mean_cell_accuracy": "Mean cell accuracy",
    "true_positive_rate": "Positives found",
    "false_positive_rate": "False alarms",
}
_MOST_CLASSES_ACROSS = 12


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
        tables = [_headlines(found), _groups(found), *_confusions(found)]
        output.show(output.subject(study, split, found), *tables, found.summary())


def _headlines(found: "Audit") -> str:
    rows = [(title, figures.estimate(figure), "") for title, figure in figures.accuracies(found).items()]
    for key, title in figures.gap_titles().items():
        chance = found.chance(key)
        by_chance = f"{figures.number(chance.typical)}, up to {figures.number(chance.high)}"
        rows.append((title, figures.estimate(found.gap(key)), by_chance if found.gap(key).defined else ""))
    return output.table(("", "Value", "Gap by chance alone"), rows)


def _confusions(found: "Audit") -> list[str]:
    """With more than two classes, every count: for all rows, and then for each group."""
    if len(found.classes) == 2:
        return []
    parts = [("all rows", found.confusion()), *zip(found.grouping.labels, found.counts, strict=True)]
    tables = []
    for name, counts in parts:
        if not counts.any():
            continue
        if len(found.classes) <= _MOST_CLASSES_ACROSS:
            rows = [(true, *(f"{n:,}" for n in row)) for true, row in zip(found.classes, counts, strict=True)]
            text = output.table(("True \\ predicted", *found.classes), rows)
        else:
            cells = zip(*counts.nonzero(), strict=True)
            rows = [(found.classes[i], found.classes[j], f"{counts[i, j]:,}") for i, j in cells]
            text = output.table(("True", "Predicted", "n"), rows, text_columns=2)
        tables.append(f"Confusion table, {name}:\n{text}")
    return tables


def _groups(found: "Audit") -> str:
    rows = [
        (
            group["group"],
            f"{'* ' if group['small'] else ''}{group['n']:,}",
            *(
                figures.interval(*(group[rate + end] for end in ("", "_low", "_high")))
                for rate in _GROUP_RATES
            ),
        )
        for group in found.group_table().to_dict("records")
    ]
    text = output.table(("Group, worst first", "n", *_GROUP_RATES.values()), rows)
    return f"{text}\n{figures.SMALL_MARK}" if found.small.any() else text
