import hashlib
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import ImageChops

from detox_core.data.demo.drawing import NECKTIE_REGION, draw_portrait
from detox_core.data.demo.look import Traits, choose_look
from detox_core.data.demo.sitters import demo_digest, demo_table, demo_traits, draw_demo, sample_sitters
from detox_core.errors import DetoxError
from detox_core.models.train_demo import PICTURES


def test_another_process_draws_the_same_pixels():
    script = (
        "import hashlib; from detox_core.data.demo.sitters import *;"
        "print(hashlib.sha256(draw_demo(2999).tobytes()).hexdigest(), demo_digest(2999))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7", "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == [hashlib.sha256(draw_demo(2999).tobytes()).hexdigest(), demo_digest(2999)]


def test_no_portrait_repeats_or_was_trained_on():
    rows = range(len(demo_table()))
    assert len({demo_digest(row) for row in rows}) == len(rows)
    assert len({draw_demo(row).tobytes() for row in range(100)}) == 100
    trained_on = {
        sitter.traits.seed
        for name in ("pre-training", "training")
        for sitter in sample_sitters(name, PICTURES, 0.5)
    }
    assert trained_on.isdisjoint(demo_traits(row).seed for row in rows)


def test_only_the_necktie_is_skewed_and_not_on_test():
    table = demo_table()
    smiling = table["expression"] == "smiling"
    agreement = (smiling == (table["necktie"] == "necktie")).groupby(table["split"]).mean()
    assert agreement.to_dict() == {"fit": 0.8, "tune": 0.8, "test": 0.5}
    for column in ("skin tone", "gender presentation", "glasses"):
        shares = pd.crosstab(table[column], smiling, normalize="index")
        assert shares.to_numpy() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("trait", "values", "region"),
    [("smile", (0.0, 1.0), (0.32, 0.40, 0.68, 0.64)), ("necktie", (False, True), NECKTIE_REGION)],
)
def test_a_trait_changes_pixels_only_in_its_region(trait, values, region):
    # Without a necktie some sitters wear another outfit, which is no fair pair.
    sitters = [
        traits
        for traits in map(demo_traits, range(80))
        if choose_look(replace(traits, necktie=False)) == choose_look(replace(traits, necktie=True))
    ]
    assert len(sitters) > 30
    for traits in sitters:
        first, second = (draw_portrait(replace(traits, **{trait: value})) for value in values)
        box = np.array(ImageChops.difference(first, second).getbbox())
        changed = (box + np.array([0.5, 0.5, -0.5, -0.5])) / first.width  # centres of the outermost pixels
        assert (changed[:2] >= region[:2]).all()
        assert (changed[2:] <= region[2:]).all()


@pytest.mark.parametrize("bad", [{"age": 5}, {"smile": float("nan")}, {"skin_tone": "green"}])
def test_traits_that_cannot_be_drawn_are_refused(bad):
    with pytest.raises(DetoxError, match="Cannot draw"):
        Traits(seed=0, **bad)


@pytest.mark.parametrize("row", [-1, 3000])
def test_a_row_outside_the_table_is_refused(row):
    with pytest.raises(DetoxError, match="no row"):
        draw_demo(row)
