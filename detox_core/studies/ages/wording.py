"""An age audit's cautions and notes. They are plain text: escape them where they become markup."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from detox_core.base.text import counted, listing
from detox_core.errors import Caution, Notice
from detox_core.studies.ages.calibration import FEWEST_FOR_A_LINE, FLATTEST_SLOPE
from detox_core.studies.ages.demo import PLANTED
from detox_core.studies.ages.findings import Findings
from detox_core.studies.ages.settings import DECADE

_NOTABLE_BEND_YEARS = 3


def warnings(ages: Findings, by: Sequence[str] | None = None) -> list[Notice]:
    found = [Notice("drift-planted", PLANTED)] if ages.drawn else []
    found += [note for note in ages.audited.intake.notes if isinstance(note, Caution)]
    if len(lost := ages.left_out()):
        counts = "; ".join(f"{name}: {n:,}" for name, n in lost.groupby("generator")["n"].sum().items())
        text = f"Some rows were left out and are in no figure ({counts}). If failures or filters favour some "
        found.append(Notice("rows-unscored", text + "ages or groups, the rest may flatter the generator."))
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
            f"{counted(outside, 'picture')} prompted outside them, neither error can be trusted.",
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
            f"The real photographs have no column {listing(absent)}, so those groups share a line, and a "
            "difference between them may still be the estimator's.",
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
    return sum(audited.digest(row) in known for row in range(len(audited)))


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
