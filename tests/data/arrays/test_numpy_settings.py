"""A set-up takes NumPy's numbers wherever it takes Python's."""

import numpy as np
import pytest

from detox_core import Spec


@pytest.mark.parametrize(
    ("name", "given", "plain"),
    [
        ("threshold", np.float32(0.25), 0.25),
        ("image_size", np.int64(64), 64),
        ("outputs", np.arange(2), (0, 1)),
        ("include_missing", np.True_, True),
        ("bins", {"age": np.arange(30, 60, 10)}, {"age": (30, 40, 50)}),
    ],
)
def test_it_is_the_same_set_up(name, given, plain):
    assert Spec(**{name: given}).key == Spec(**{name: plain}).key != Spec().key
