"""`detox diff`"""

from pathlib import Path
from typing import Annotated, Any

from detox_core.cli import output
from detox_core.cli.options import AsJson, Split, option, with_second_model, with_study
from detox_core.spec import Spec

_MOST_CELLS, _MOST_PICTURES = 24, 5


@with_study()
@with_second_model
def diff(
    spec: Spec,
    against: Annotated[str, option("SPEC|COL", "The other model, or the columns of its scores.")],
    options: dict[str, Any],
    split: Split = None,
    out: Annotated[Path | None, option("FILE.csv", "Write the pictures on which they disagree.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare another model with the study's own, on the same pictures."""
    from detox_core.base.outputs import Output
    from detox_core.present import tables
    from detox_core.present.diff import diff as compared
    from detox_core.present.overview import operating_point
    from detox_core.present.table import Table
    from detox_core.storage import spreadsheet

    table = out and Output(out, "a table of disagreements", [*spec.inputs, against])
    study = output.open_study(spec)
    found = compared(study, against, split=split, device=study.device, **options)
    output.tell_remarks(found.notes(), found.warnings())
    pictures = found.disagreements()
    if table:
        table.write(spreadsheet.csv_bytes(pictures))
        output.tell(f"Wrote {len(pictures):,} disagreements to {out}.")
    if as_json:
        output.show_json(found.to_dict())
        return
    cells = found.change.cell_table().query("n > 0").sort_values("change_high", kind="stable")
    rest = f"\n… and {len(cells) - _MOST_CELLS:,} more that fell less surely or rose." * (
        len(cells) > _MOST_CELLS
    )
    some = Table.of(pictures.head(_MOST_PICTURES).rename(columns=str.capitalize)).text()
    # Each side tells its own threshold, and the first's is not that of both.
    subject = output.subject(study, found.split, found.before).removesuffix(operating_point(found.first))
    output.show(
        "\n".join([*found.sides(), subject.rstrip()]),
        tables.changed_figures_table(found.change).text(),
        tables.changed_cells_table(cells.head(_MOST_CELLS), found.before).text() + rest,
        *[f"They disagree on {len(pictures):,} pictures, which --out lists. The first:\n{some}"]
        * (len(pictures) > 0),
        found.summary(),
        *output.at_the_same_mix(found.before, found.change.after),
    )
