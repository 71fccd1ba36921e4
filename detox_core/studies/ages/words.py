"""An age audit in sentences: its verdicts, their limits, and what was read."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from detox_core.base.text import counted, listing
from detox_core.errors import Notice
from detox_core.evaluation.claims import Claim, supported
from detox_core.metrics.intervals import Estimate
from detox_core.studies.ages.calibration import FEWEST_FOR_A_LINE, FLATTEST_SLOPE
from detox_core.studies.ages.demo import PLANTED
from detox_core.studies.ages.faces import DECADE
from detox_core.studies.ages.findings import Findings, rows_of
from detox_core.studies.ages.statistics import FEWEST_TO_TEST, SMALL_GROUP

_MOST_NAMED = 3
_NOTABLE_BEND_YEARS = 3
_OFTEN = 0.05


class Slice(NamedTuple):
    label: str
    cut: tuple[str, ...]
    values: tuple[str, ...]
    calibrated: bool
    differs: bool  # from the rest


Off = Claim[Slice]


def claims(rows: pd.DataFrame, cut: tuple[str, ...] = ()) -> list[Off]:
    """That each row's pictures look too old or too young: by the calibrated error, or else the raw one."""
    found = []
    for row in rows.to_dict("records"):
        calibrated = pd.notna(row["calibrated_error"])
        name, kind = ("calibrated_error", "calibrated_") if calibrated else ("mean_error", "")
        about = Slice(
            row.get("group", ""), cut, row.get("values", ()), calibrated, row.get(f"{kind}differs", False)
        )
        figure = Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"], row["n"])
        found.append(Claim(about, figure, row[f"{kind}off_holm"], len(rows)))
    return found


def verdicts(ages: Findings, by: Sequence[str] | None = None, *, generator: str | None = None) -> list[str]:
    """One for each generator and estimator. A drift with age comes first, since it cancels out in a mean."""
    columns, overall, drifts, sentences = ages.settled(by), ages.overall(), ages.drifts(), []
    in_groups, known = ages.drifts(by_group=True), ages.own_errors().set_index("estimator")
    tables = {cut: ages.cut(cut, columns) for cut in dict.fromkeys([*ages.cuts(columns), (DECADE,)])}
    for row in rows_of(overall, generator).to_dict("records"):
        pair = row["generator"], row["estimator"]
        opening = "{}, judged by {}:".format(*pair)
        if not row["n"]:
            sentences.append(f"{opening} no picture has an estimate.")
            continue
        found = {cut: claims(rows_of(table, *pair), cut) for cut, table in tables.items()}
        decades = found[(DECADE,)] if DECADE in columns else found.pop((DECADE,))
        by_age = _about_age(rows_of(drifts, *pair), rows_of(in_groups, *pair), decades, DECADE in columns)
        youngest, oldest = known.loc[row["estimator"], ["youngest", "oldest"]]
        outside = ((ages.audited.ages < youngest) | (ages.audited.ages > oldest)).mean() > _OFTEN
        beyond = f" The estimator was checked only on ages {youngest:g} to {oldest:g}, so an error beyond "
        beyond += "those may still be its own."
        (whole,), groups = claims(rows_of(overall, *pair)), [claim for own in found.values() for claim in own]
        sentences.append(
            f"{opening} {by_age}{_about_groups(whole, groups, columns)}{beyond * bool(outside)} "
            f"A single estimate misses the prompted age by {row['mae']:.1f} years on average, over "
            f"{counted(row['n'], 'picture')}."
        )
    return sentences


def _about_age(drifts: pd.DataFrame, in_groups: pd.DataFrame, decades: list[Off], are_groups: bool) -> str:
    """A line if one beats chance and fits. Else decades that are off and unlike the rest, or two lines."""
    (row,) = drifts.to_dict("records")
    odd = [claim for claim in supported(decades) if claim.subject.differs]
    if row["drifts"] and not (odd and any(_lies_off(row, claim) for claim in decades)):
        text = f"the error drifts with the prompted age, {_line(row)}"
        return f"{text}, with {_basis(row['calibrated'])}. Over all ages, "
    if odd and not are_groups:
        basis = _basis(all(claim.subject.calibrated for claim in odd))
        return f"by prompted age, {_named(odd, 'looks')}, with {basis}. Over all ages, "
    clear = in_groups[in_groups["drifts"]].to_dict("records")
    if len({one["drift"] > 0 for one in clear}) == 2:  # Opposite drifts cancel in the line of all.
        own = [pick(clear, key=lambda one: one["drift"]) for pick in (max, min)]
        text = "the error drifts with the prompted age " + "; ".join(
            f"in “{r['group']}” {_line(r)}" for r in own
        )
        return f"{text}, with {_basis(all(one['calibrated'] for one in own))}. Over all ages, "
    return ""


def _line(row: dict[Any, Any]) -> str:
    ends = (f"{_years(row[f'at_{end}'])} at {row[end]:g}" for end in ("youngest", "oldest"))
    rate = "{drift:+.1f} years a decade, {drift_low:+.1f} to {drift_high:+.1f}".format(**row)
    return f"from {' to '.join(ends)} ({rate.replace('-', '−')})"


def _lies_off(line: dict[Any, Any], decade: Off) -> bool:
    """Whether a decade's own error rules out the line, wherever in the decade its pictures lie."""
    figure, start = decade.figure, re.match(r"\d*", decade.subject.values[0])
    if not (start and start[0]) or figure.n < SMALL_GROUP or decade.subject.calibrated != line["calibrated"]:
        return False
    expected = line["at_youngest"] + line["drift"] * (int(start[0]) + 5 - line["youngest"]) / 10
    return bool(abs(figure.value - expected) > figure.high - figure.low + abs(line["drift"]) / 2)


def _about_groups(whole: Off, groups: list[Off], columns: tuple[str, ...]) -> str:
    judged = [group for group in groups if group.figure.n >= FEWEST_TO_TEST]
    corrected = any(group.subject.calibrated for group in judged or [whole])
    raw = [group for group in judged if corrected and not group.subject.calibrated]
    alike = [group for group in judged if group.subject.calibrated == corrected]
    telling = _of_telling_cuts(off := supported(alike), alike)
    whole_is_off = whole.beyond_chance and whole.subject.calibrated == corrected
    if off and (telling or not whole_is_off):
        found = _named(telling or off, "looks")
    elif whole_is_off:
        found = f"the pictures as a whole look {_drift(whole.figure)}"
    elif alike:
        tested = " or ".join(columns) + (", alone or combined," if len(columns) > 1 else "")
        found = f"no {'calibrated ' * bool(raw)}group by {tested} is clearly too old or too young"
    else:
        found = "the pictures as a whole are not clearly too old or too young"
    sentences = [f"{found}, with {_basis(corrected)}."]
    if off := supported(raw):
        named = _named(_of_telling_cuts(off, judged) or off, "is estimated")
        sentences.append(f"Not calibrated, so with {_basis(False)}: {named}.")
    finest = [group.figure.n for group in groups if group.subject.cut == columns]
    if skipped := sum(n < FEWEST_TO_TEST for n in finest):
        share = f"{skipped:,} of the {counted(len(finest), 'group')} by {' × '.join(columns)}"
        sentences.append(f"With under {FEWEST_TO_TEST} pictures each, {share} could not be judged.")
    return " ".join(sentences)


def _basis(calibrated: bool) -> str:
    return f"the estimator's own error {'taken out' if calibrated else 'still included'}"


def _of_telling_cuts(chosen: list[Off], groups: list[Off]) -> list[Off]:
    """Where only women drift, every region drifts a little too. So keep the cuts whose groups differ."""
    telling = {group.subject.cut for group in groups if group.subject.differs}
    return [group for group in chosen if group.subject.cut in telling]


def _named(groups: list[Off], verb: str) -> str:
    """The best supported first. The furthest off is always among those named."""
    kept = [group for group in groups if not any(_explains(wider, group) for wider in groups)]
    kept.sort(key=lambda group: group.p_value)
    if (worst := max(kept, key=lambda group: abs(group.figure.value))) not in kept[:_MOST_NAMED]:
        kept.insert(_MOST_NAMED - 1, kept.pop(kept.index(worst)))
    parts = [f"“{group.subject.label}” {verb} {_drift(group.figure)}" for group in kept[:_MOST_NAMED]]
    parts += [f"and {len(kept) - _MOST_NAMED} more"] if len(kept) > _MOST_NAMED else []
    return "; ".join(parts)


def _explains(wider: Off, group: Off) -> bool:
    """Whether an intersection says no more than one of its columns does alone."""
    inner, outer = (set(zip(own.subject.cut, own.subject.values, strict=True)) for own in (wider, group))
    return inner < outer and group.figure.low <= wider.figure.value <= group.figure.high


def _years(error: float) -> str:
    return f"{abs(error):.1f} years too {'old' if error > 0 else 'young'}"


def _drift(figure: Estimate) -> str:
    low, high = sorted((abs(figure.low), abs(figure.high)))
    few = f", on only {figure.n} pictures" * (figure.n < SMALL_GROUP)
    return f"{_years(figure.value)} ({low:.1f} to {high:.1f}{few})"


def warnings(ages: Findings, by: Sequence[str] | None = None) -> list[Notice]:
    found = [Notice("drift-planted", PLANTED)] if ages.drawn else []
    if len(lost := ages.left_out()):
        counts = "; ".join(f"{name}: {n:,}" for name, n in lost.groupby("generator")["n"].sum().items())
        text = f"Some rows were left out ({counts}), so the figures say nothing of the prompts that failed."
        found.append(Notice("rows-unscored", text))
    for own in ages.own_errors().to_dict("records"):
        found += _about_estimator(ages, own)
        found += _about_lines(ages, own["estimator"], ages.settled(by))
    return list(dict.fromkeys(found))


def _about_estimator(ages: Findings, own: dict[Any, Any]) -> Iterator[Notice]:
    name, prompted = own["estimator"], ages.audited.ages
    if missing := int(np.isnan(ages.by_name[name].estimates).sum()):
        text = f"{name} has no estimate for {counted(missing, 'picture')}, which its figures leave out."
        yield Notice("estimates-missing", text)
    if not own["n"]:
        yield Notice(
            "own-error-unknown",
            f"The own error of {name} is unknown, so all of it counts against the generator.",
            "To separate the two, give {real} a table of real faces with a column 'age'{more}.",
            more=f" and a column '{name}' of its estimates" if name in ages.spec.estimates else "",
        )
        return
    if outside := int(((prompted < own["youngest"]) | (prompted > own["oldest"])).sum()):
        yield Notice(
            "ages-outside",
            f"{name} was fitted or checked on ages {own['youngest']:g} to {own['oldest']:g} only. For the "
            f"{counted(outside, 'picture')} prompted outside them, its own error is unknown.",
        )
    if own["mae"] >= own["baseline_mae"]:
        text = f"On real photographs, {name} is no better than always guessing their median age."
        yield Notice("estimator-weak", text)


def _about_lines(ages: Findings, name: str, by: Sequence[str]) -> Iterator[Notice]:
    if (lines := ages.lines(name, by)) is None:
        return
    table = lines.table
    if absent := [c for c in dict.fromkeys((*ages.spec.groups, *by)) if c not in (*lines.columns, DECADE)]:
        yield Notice(
            "line-shared",
            f"The real photographs have no column {listing(absent)}, so those groups share a line, and any "
            "difference in how the estimator reads them stays in their figures.",
        )
    if len(wider := table[table["fallback"]]):
        pairs = (f"{row.group} → {row.fitted_on}" for row in wider.itertuples())
        yield Notice(
            "line-borrowed",
            f"With fewer than {FEWEST_FOR_A_LINE} real photographs, {counted(len(wider), 'group')} took the "
            f"line of a wider one: {listing(pairs, 4)}. An error of the estimator peculiar to them remains.",
        )
    if len(refused := table[table["refused"]]):
        yield Notice(
            "line-refused",
            f"{name} is not calibrated for {listing(refused['group'], 4)}. That takes {FEWEST_FOR_A_LINE} "
            f"real photographs on which its estimates clearly rise with age "
            f"(a slope above {FLATTEST_SLOPE}).",
        )
    if len(bent := np.flatnonzero(lines.clearly_bent & (np.abs(lines.bend) >= _NOTABLE_BEND_YEARS))):
        sizes = ", ".join(f"{lines.bend[at]:+.1f} years at {at * 10}–{at * 10 + 9}" for at in bent)
        yield Notice(
            "line-bent",
            f"{name} does not follow a straight line: even real photographs keep a calibrated error of "
            f"{sizes}. The intervals allow for this.",
        )


def _also_real(ages: Findings) -> int:
    audited, real = ages.pictures, ages.real and ages.real.pictures
    if ages.drawn or not audited or not real:
        return 0
    known = set(map(real.digest, range(len(real))))
    return sum(audited.digest(int(row)) in known for row in np.flatnonzero(ages.audited.pictured))


def _of_real(note: str) -> Notice:
    """Still a notice, so that a page can name the field in its remedy."""
    own = note if isinstance(note, Notice) else Notice("note", note)
    return Notice(own.code, f"Pictures of known age: {own.text}", own.remedy, **own.values)


def notes(ages: Findings) -> list[str]:
    found = [ages.audited.intake.summary(), *ages.audited.intake.notes]
    if ages.real is not None:
        found += map(_of_real, (ages.real.intake.summary(), *ages.real.intake.notes))
    for estimator in ages.by_name.values():
        found += [f"{estimator.name} is {estimator.description}.", *estimator.notes]
    if shared := _also_real(ages):
        found.append(
            f"{counted(shared, 'audited picture')} also occur among the real photographs. A head fitted here "
            "never estimates one that it saw, but the calibration is not independent of them."
        )
    if any(map(ages.lines, ages.estimators)):
        found.append(
            "Calibration removes the error that an estimator makes on real photographs. It cannot remove a "
            "shift between real and generated pictures, such as smoother skin or a different crop."
        )
    found.append("Within one decade, correlation is low by construction: the ages hardly vary.")
    return found
