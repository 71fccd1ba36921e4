import numpy as np
import pytest
from PIL import Image

from tests.builders import write_planted


@pytest.fixture(scope="session")
def planted_files(tmp_path_factory):
    """A set-up of picture files with no model yet. The first three are oblong, so that crops matter."""
    folder = tmp_path_factory.mktemp("planted")
    spec = write_planted(folder, np.r_[:60, 600:760, 1500:1530, 1800:2000])
    for row, size in enumerate([(37, 18), (18, 25), (21, 18)]):
        Image.open(folder / f"{row}.png").resize(size).save(folder / f"{row}.png")
    return spec
