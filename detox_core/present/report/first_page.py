"""The page that a report opens with, for whoever decides. Every figure on it is also in a later section."""

import numpy as np

from detox_core.base.text import counted
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.runs import Runs
from detox_core.evaluation.two_models import model_name
from detox_core.evaluation.words import changes, summary
from detox_core.evaluation.words.sentences import NAMED, NO_GROUPS, listing, points
from detox_core.gate.bounds import vanished_groups
from detox_core.gate.unjudged import lost_rows
from detox_core.metrics.counts import CRITERIA
from detox_core.present import overview, readable
from detox_core.present.readable import at_layer
from detox_core.present.report.blocks import Section, bullets, cautions, figures, subheading
from detox_core.result import Result


def first_page(
    evaluator: Evaluator, audit: Audit, result: Result | None, criterion: str, use: str, runs: Runs | None
) -> Section:
    """`audit` is the original model's, on the test split."""
    change = result.change() if result else None
    parts: dict[str, list[str]] = {
        "What was tested": [_tested(evaluator, audit), _use(use, criterion)],
        "The finding": _of_runs(runs) + _finding(audit, criterion, with_figures=result is None),
        "What may explain it": _explanations(audit, criterion),
        "Whether to use the correction": [changes.advice(change, criterion)] if change else [],
        "What was done": _done(result, criterion) if result else ["Nothing. No correction was applied."],
        "Who got worse": _worse(change)
        if change
        else [f"Nobody, since nothing was changed. {summary.worst_served(audit)}".strip()],
        "What remains unknown": [bullets(_unknown(evaluator, change.after if change else audit, criterion))],
    }
    warnings: list[str] = [*evaluator.warnings("test", audit), *(runs.warnings() if runs else ())]
    if evaluator.samples.pictures is not None and evaluator.samples.pictures.drawn:
        warnings.append("These portraits are drawn by a program and show no real people.")
    blocks = [block for title, own in parts.items() if own for block in (subheading(title), *own)]
    return Section("In short", [*blocks, cautions(warnings)], own_page=True)


def _tested(evaluator: Evaluator, audit: Audit) -> str:
    spec, name = evaluator.spec, model_name(evaluator)
    model = f"The answers in “{name}”" if spec.scores else f"The model “{name}”"
    model += " with a head that Detox fitted" * evaluator.predictor.fitted_head
    two = len(audit.classes) == 2
    among = " or ".join(f"“{each}”" for each in audit.spoken) if two else f"{len(audit.classes):,} classes"
    groups = counted(int(audit.compared_cells.any(axis=1).sum()), "group")
    return (
        f"{model}, for “{spec.target}” ({among}), on {audit.n:,} test pictures in {groups} by "
        f"{' × '.join(audit.grouping.columns)}. {overview.operating_point(evaluator)}"
    ).strip()


def _use(use: str, criterion: str) -> str:
    stated = f"Intended use: {use.rstrip('.')}." if use else "No intended use was stated."
    return f"{stated} It is judged by the {CRITERIA[criterion].title.lower()}. {CRITERIA[criterion].help}"


def _of_runs(runs: Runs | None) -> list[str]:
    return [f"{runs.summary()} The rest of this page is of run {next(iter(runs.audits))}."] if runs else []


def _finding(audit: Audit, criterion: str, *, with_figures: bool) -> list[str]:
    headlines = figures(readable.audit_headlines(audit, criterion)[:3]) if with_figures else ""
    return [audit.summary(criterion), headlines]


def _explanations(audit: Audit, criterion: str) -> list[str]:
    mixes = audit.explanations(criterion)
    if not mixes and not audit.chance(criterion).exceeded:
        return []
    kinds = [note for note in audit.findings(criterion) if note.code.startswith(("cause-", "driver"))]
    said = " ".join(mixes) or audit.why_unexplained(criterion)
    return [" ".join([said, *kinds[:1]])]


def _named(result: Result) -> str:
    return f"“{result.trial.method.title}” ({result.trial.method.name})"


def no_help(result: Result, criterion: str) -> str:
    failure = changes.failure(result.change(), criterion)
    return failure and f"The correction {_named(result)} {failure}. A comparison tries the other methods."


def _done(result: Result, criterion: str) -> list[str]:
    change, method, layer = result.change(), result.trial.method, result.trial.settings.layer
    place = f" {at_layer(result.evaluator.layers, layer)}" if layer and method.has_layer else ""
    said = [f"The correction {_named(result)} was applied{place}, at strength {result.strength:g}."]
    if change.changed:
        said += [changes.in_people(change, criterion), changes.short_summary(change, criterion)]
    if change.changed and change.after.chance(criterion).exceeded:
        said.append("The groups still differ more than chance explains.")
    needs = [readable.NEEDS_GROUPS] * method.needs_groups
    headlines = figures(readable.change_headlines(change, criterion)[:3])
    return [" ".join(filter(None, said)), headlines, cautions(needs)]


def _worse(change: Change) -> list[str]:
    if not change.before.compared_cells.any():
        return [NO_GROUPS]
    if not (falls := changes.falls(change)):
        return [changes.NOBODY_FELL]
    lines = [
        changes.fall(change, claim)
        + (". Clearly worse." if claim.beyond_chance else ". This could be chance.")
        for claim in falls[:NAMED]
    ]
    clear = [claim.beyond_chance for claim in falls[NAMED:]]
    more = f"{len(clear):,} more fell, {sum(clear):,} of them clearly; see below."
    return [bullets([*lines, *[more] * bool(clear)])]


def _unknown(evaluator: Evaluator, audit: Audit, criterion: str) -> list[str]:
    """`audit` is of the model as it ends up."""
    samples, grouping, sizes = evaluator.samples, audit.grouping, audit.cells[1].sum(axis=1)
    title, lines = CRITERIA[criterion].title.lower(), []
    if audit.gap(criterion).defined:
        lines.append(
            f"These pictures cannot rule out a true {title} of {points(audit.gap_limit(criterion))}."
        )
    else:
        lines.append(f"The {title} cannot be measured on these pictures.")
    expected = np.bincount(evaluator.grouping().codes, minlength=len(sizes)) > 0
    if gone := vanished_groups(audit, expected):
        lines.append(f"No test picture is of {listing(gone, 'or')}.")
    if small := [f"“{grouping.labels[code]}”" for code in np.flatnonzero(audit.small & grouping.counted)]:
        lines.append(f"Too few pictures to judge alone: {listing(small)}.")
    if empty := int((~audit.compared_cells[audit.compared_cells.any(axis=1)]).any(axis=1).sum()):
        lines.append(f"In {counted(empty, 'group')}, some class has no test picture.")
    if unknown := int(sizes[~grouping.counted].sum()):
        lines.append(f"No gap counts the {counted(unknown, 'test picture')} whose group is unknown.")
    if left_out := len(samples.intake.excluded):
        lines.append(f"The figures say nothing of {counted(left_out, 'row')} left out of the table.")
        if lost := lost_rows(samples.intake):
            lines[-1] += f" The {listing(lost)} may be among the hardest."
    if evaluator.spec.scores:
        lines.append("Only the model's answers were given, so what it looks at is unknown.")
    return [*lines, "Groups that were not measured may fare worse, as may other cameras, places or people."]
