"""`detox probe`"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detox_core.base.text import find_column
from detox_core.cli import output
from detox_core.cli.correction import Correction
from detox_core.cli.device import given_device
from detox_core.cli.options import AsJson, comma_separated, option, with_study
from detox_core.errors import DetoxError
from detox_core.spec import Spec

if TYPE_CHECKING:
    from detox_core.studies.probes import Subject


@with_study()
def probe(
    spec: Spec,
    correction: Correction,
    by: Annotated[str, option("COL[,COL...]", "Probe for these, or the target, not the groups.")] = "",
    kind: Annotated[str, option("NAME", "pooled, maps (at most 8 x 8) or mlp (non-linear).")] = "pooled",
    view: Annotated[str, option("NAME", "original, blurred, greyscale or centre.")] = "original",
    all_views: Annotated[bool, typer.Option("--all-views", help="Compare all four views.")] = False,
    cap: Annotated[int, option("N", "The most pictures to use from each group.")] = 128,
    official: Annotated[bool, typer.Option("--official", help="Hold out the table's own split.")] = False,
    layers: Annotated[str, option("L[,L...]", "Probe only these layers.")] = "",
    also: Annotated[str, option("SPEC[,SPEC...]", "Other backbones to compare, on the same pictures.")] = "",
    probe_seed: Annotated[int | None, option("N", "Draws the probes' pictures.  [default: --seed]")] = None,
    report: Annotated[Path | None, option("FILE.html", "Also write a report with charts.")] = None,
    map_layer: Annotated[str | None, option("L", "The layer of the report's maps.  [default: last]")] = None,
    pictures: Annotated[bool, typer.Option("--pictures", help="Keep file names and paths in it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Find the layers where the groups can be read. No target is needed.

    With --method, probe before and after that correction.
    """
    from detox_core.present.report import blocks
    from detox_core.studies import probes, topomaps

    settings = probes.ProbeSettings(
        kind=kind,
        view=view,
        cap=cap,
        official=official,
        layers=tuple(comma_separated(layers)),
        seed=spec.seed if probe_seed is None else probe_seed,
    )
    if report:
        blocks.destination(report)
    elif map_layer or pictures:
        raise DetoxError("", "{map_layer} and {pictures} are about a report. Add {report} FILE.html.")
    if all_views and view != "original":
        raise DetoxError("All four views are compared with the original.", "Leave out {view} or {all_views}.")
    if "method" not in correction and correction.keys() - {"cav", "criterion"}:
        raise DetoxError("These options describe a correction.", "Add {method}, or choose with {layers}.")
    subject = _subject(spec, comma_separated(by), correction)
    map_layer = map_layer and subject.model.network.cut(map_layer).name
    others = [subject.with_backbone(name) for name in comma_separated(also)]

    found = probes.probe(subject, settings)
    before = probes.probe(subject.before, settings) if subject.result else None
    views = probes.probe_views(subject, settings) if all_views else {}
    backbones = {other.name: probes.probe(other, replace(settings, layers=())) for other in others}
    if backbones:
        backbones = {f"{subject.name}, corrected" if before else subject.name: found} | backbones
    output.tell_remarks(found.notes(), found.warnings())
    if report:
        section = probes.section(found, before=before, views=views, backbones=backbones)
        html = blocks.document("Probes", [section, topomaps.maps_beside(found, map_layer)], pictures=pictures)
        output.tell(f"Wrote the report to {blocks.write(html, report)}.")
    runs = {kind: named for kind, named in (("views", views), ("backbones", backbones)) if named}
    if as_json:
        output.show_json(probes.values(found, before, runs))
    else:
        output.show(*probes.paragraphs(found, before, runs))


def _subject(spec: Spec, by: list[str], correction: Correction) -> "Subject":
    from detox_core.studies.probes import Subject, attributes_of

    if not ("method" in correction or spec.target):
        subject = Subject.open(replace(spec, groups=tuple(by) or spec.groups), device=given_device())
        output.tell_remarks(subject.notes)
        output.tell(f"Model: {subject.name}.")
        return subject
    study = output.open_study(spec)
    columns = [find_column(name, list(attributes_of(study)), "an attribute to probe") for name in by]
    return Subject.of(
        study, columns=columns, result=study.debias(**correction) if "method" in correction else None
    )
