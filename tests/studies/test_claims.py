"""Each kind of claim, where the real effect lies elsewhere: seldom the false one, and mostly the real one."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from detox_core.metrics.grouping import group_rows
from detox_core.studies.ages import AgeSpec, audit_ages
from detox_core.studies.probes import VIEWS, ProbeSettings, Subject, probe, what_it_rests_on
from detox_core.studies.reconstruction import verdicts
from detox_core.studies.reconstruction.analysis import Analysis
from detox_core.studies.topomaps.atlas import profiles_of
from tests.studies.test_ages import on_the_default_grid, people
from tests.studies.test_probes import subject_of

pytestmark = pytest.mark.slow
RUNS = 100


def check(run):
    """`run` gives, for each kind of claim, whether the false one and whether the real one was made."""
    found = [run(np.random.default_rng(seed)) for seed in range(RUNS)]
    rates = {kind: np.mean([own[kind] for own in found], axis=0).tolist() for kind in found[0]}
    print(rates)
    # A true 5% passes 9 of 100 in under 3% of simulations.
    assert all(false <= 0.09 and real > 0.5 for false, real in rates.values()), rates


@pytest.fixture
def probed(tmp_path, monkeypatch):
    """Probes of given features by layer. Each person has two pictures."""
    base = subject_of(np.zeros((2, 2)), tmp_path, none=[0, 1])

    def run(layers, columns, corrected=()):
        monkeypatch.setattr(
            Subject, "pooled", lambda self, layer, rows: layers[layer].repeat(2, axis=0)[rows]
        )
        monkeypatch.setattr(Subject, "changes", lambda self, layer: layer in corrected)
        table = pd.DataFrame({name: pd.Categorical(cells.repeat(2)) for name, cells in columns.items()})
        subject = replace(base, attributes=table, columns=tuple(columns), units=np.arange(len(table)) // 2)
        return probe(subject, ProbeSettings(cap=2000, layers=tuple(layers)))

    return run


def shown(rng, *signals):
    return np.column_stack(signals) + rng.normal(size=(len(signals[0]), len(signals)))


def test_which_attribute_and_layer_can_be_read(probed):
    def run(rng):
        a, b, noise = rng.random(500) < 0.5, rng.random(500) < 0.5, rng.random(500) < 0.15
        layers = {"first": shown(rng, 2 * a, 0 * b), "second": shown(rng, 2 * a, 2 * b)}
        said = probed(layers, {"a": a, "b": b, "noise": noise}).verdicts()
        unequal = probed({"first": shown(rng, 3 * a, b)}, {"a": a, "b": b}).verdicts()[-1]
        return {
            "readable": ("can be read" in said[2], "can be read" in said[0]),
            "layer": ("every other layer" in said[0], bool(re.search(r"\(second\).*every other", said[1]))),
            "ranking": ("clearly ahead" in said[-1], "“a” is clearly ahead" in unequal),
        }

    check(run)


def test_what_a_correction_or_a_view_takes_away(probed):
    def run(rng):
        a, b = rng.random((2, 400)) < 0.5
        whole, again, other, erased = (shown(rng, strength * a, 2 * b) for strength in (2, 2, 2, 0))
        before = probed({"first": whole, "second": again}, {"a": a, "b": b})
        after = probed({"first": erased, "second": other}, {"a": a, "b": b}, ("first", "second"))
        on_a, on_b, _ = after.against(before)
        features = zip(VIEWS.values(), (whole, again, erased, other), strict=True)
        views = what_it_rests_on({view: probed({"first": own}, {"a": a, "b": b}) for view, own in features})
        return {
            "fell": ("a clear fall" in on_b, "a clear fall" in on_a),
            "left": ("still readable" in on_a, "still readable" in on_b),
            "recovered": ("Later layers" in on_b, "recover it" in on_a),
            "view": (
                bool(re.search("blurred|centre", views[0])) or "falls" in views[1],
                "colour" in views[0],
            ),
        }

    check(run)


def test_which_groups_are_confused(probed):
    def run(rng):
        kind = rng.integers(5, size=500)
        apart, merged = (shown(rng, *(2 * np.eye(5)[own].T)) for own in (kind, np.maximum(kind, 1)))
        even, real = (probed({"first": own}, {"kind": kind}).mistakes("first") for own in (apart, merged))
        return {"confusion": ("It takes" in even, bool(re.search("“kind: [01]” for “kind: [01]”", real)))}

    check(run)


@pytest.mark.parametrize("sizes", [[150] * 7, [600, 300, 60, 40, 20, 15, 12]])
def test_which_groups_look_alike(sizes):
    race = np.arange(7).repeat(sizes)

    def run(rng):
        table = pd.DataFrame(
            {"race": np.array(list("abcdefg"))[race], "site": rng.integers(2, size=len(race))}
        )
        grouping = group_rows(table, ["race", "site"])

        def said(places):
            features = rng.normal(size=(len(race), 40)) + 3 * np.eye(40)[np.array(places)[race]]
            return profiles_of(features, grouping, 0).likeness("here")

        even, tied, real = map(said, ([0, 1, 2, 3, 4, 5, 6], [0, 0, 2, 2, 4, 5, 6], [0, 1, 2, 2, 4, 5, 6]))
        named = "Most alike are “c” and “d”." in real
        return {
            "attribute": ("“site”" in even, "“race”" in even),
            "pair": ("Most alike" in even or ("Most alike" in real and not named), named),
            "tied pairs": ("Most alike" in tied, named),
        }

    check(run)


def test_which_ages_and_groups_are_off(tmp_path):
    def said(made, real=None):
        for name, table in (("made", made), ("real", made if real is None else real)):
            table.to_csv(tmp_path / f"{name}.csv", index=False)
        known = None if real is None else tmp_path / "real.csv"
        return audit_ages(AgeSpec(data=tmp_path / "made.csv", real=known, estimates="tool")).verdicts()[0]

    def run(rng):
        # Women are older and look too old, which is no drift with age.
        made = on_the_default_grid(rng, 5, 0)
        by_group = said(
            made.assign(**{c: made[c] + 20 * (made["gender"] == "female") for c in ("prompted_age", "tool")})
        )
        made = on_the_default_grid(rng, 0, 0)
        by_age = said(made.assign(tool=made["tool"] - 0.15 * (made["prompted_age"] - 45)))
        shrunk = said(people(300, rng, offset=6), people(200, rng, column="age"))
        return {
            "drift": ("prompted age," in by_group, "drifts" in by_age),
            "group": ("look" in by_age or "“male" in by_group, "“female” looks" in by_group),
            "calibrated": ("prompted age," in shrunk or "“man”" in shrunk, "“woman” looks" in shrunk),
        }

    check(run)


def test_which_mix_and_tone_fare_worse():
    row = np.arange(240)
    dark, repeat = row % 5 == 0, row // 10 % 3
    pictures = pd.DataFrame({"row": row, "unit": row // 10 * 5 + row % 5, "repeat": repeat, "contrast": 0.03})
    pictures["tone"] = np.where(dark, "dark", "light")

    def run(rng):
        # Only the dark pictures suffer, only without any in training, and the deviation follows the error.
        own, parts = rng.normal(10, 1, 120)[pictures["unit"]], []
        for share in (0, 0.5, 1):
            mse = own + rng.normal(0, 0.15, (3, 2))[repeat, dark * 1] + 4 * dark * (share == 0)
            deviation = mse + rng.normal(0, 0.3, 240) if share == 0 else rng.normal(size=240)
            parts.append(pictures.assign(dark_share=share, mse=mse, latent_std=deviation))
        analysis = Analysis(pd.concat(parts))
        sides, (scarce, _, silent) = analysis.sides(), (one.outcome for one in verdicts.findings(analysis))
        links = [verdicts.deviation_and_error(analysis, share) for share in (0, 0.5)]
        return {
            "mix": (bool(sides[0.5] or sides[1]), sides[0] == 1),
            "tone": (scarce == "Reproduced", scarce == "Partly reproduced"),
            "warning": (silent in ("Reproduced", "Partly reproduced"), silent == "Not reproduced"),
            "link": ("goes with" in links[1], "goes with a larger" in links[0]),
        }

    check(run)
