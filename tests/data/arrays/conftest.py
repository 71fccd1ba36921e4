import numpy as np
import pandas as pd
import pytest

from tests.cli.conftest import detox  # noqa: F401


@pytest.fixture
def frame():
    """A model that finds the ill more readily in the north."""
    random = np.random.default_rng(0)
    ill, north, old = random.random((3, 600)) < 0.5
    return pd.DataFrame(
        {
            "ill": np.where(ill, "yes", "no"),
            "region": np.where(north, "north", "south"),
            "age": np.where(old, "old", "young"),
            "score": 1 / (1 + np.exp(1.5 - 2 * ill - north + random.normal(size=600))),
        }
    )
