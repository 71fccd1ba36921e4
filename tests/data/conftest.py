import csv
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from detox_core.data.dataset import load_dataset
from detox_core.spec import Spec


@pytest.fixture
def write(tmp_path):
    """Writes columns as a CSV. Short columns are repeated to the length of the longest."""

    def write_table(name="labels.csv", **columns):
        size = max(map(len, columns.values()))
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(columns)
            writer.writerows([cells[row % len(cells)] for cells in columns.values()] for row in range(size))
        return tmp_path / name

    return write_table


@pytest.fixture
def scored(write):
    """Loads a table with no pictures: target `y`, group `g` and `score`, unless told otherwise."""

    def load(spec=None, needs_train=False, **columns):
        path = write(**{"y": ["no", "yes"], "g": ["a", "a", "b", "b"], "score": ["0.25"], **columns})
        settings = {"data": str(path), "target": "y", "groups": ("g",), "scores": "score", **(spec or {})}
        return load_dataset(Spec(**settings), needs_train=needs_train)

    return load


@pytest.fixture
def pictured(write):
    """Loads a table whose pictures a model would need."""

    def load(spec=None, **columns):
        path = write(**{"y": ["no", "yes"], "g": ["a"], **columns})
        return load_dataset(Spec(data=str(path), target="y", groups=("g",), model="any", **(spec or {})))

    return load


@pytest.fixture
def draw(tmp_path):
    """Writes a different picture of noise under each name."""
    random = np.random.default_rng(0)

    def draw_pictures(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 256, (24, 24, 3), np.uint8)).save(tmp_path / name)
        return list(names)

    return draw_pictures


@pytest.fixture
def hub_file(tmp_path):
    """Writes a Parquet file shaped like the hub's FairFace. Row n's picture is flat, of grey `first` + n."""

    def write_file(name="validation-00000-of-00001.parquet", rows=12, first=0, **columns):
        def picture(grey):
            Image.new("L", (8, 8), grey).save(content := io.BytesIO(), "PNG")
            return {"bytes": content.getvalue(), "path": None}

        names = {"age": ["3-9", "10-19"], "gender": ["Male", "Female"], "race": ["White", "Black", "Indian"]}
        features = {column: {"names": values, "_type": "ClassLabel"} for column, values in names.items()}
        cells = {
            "image": [picture(first + row) for row in range(rows)],
            **{column: [row % len(values) for row in range(rows)] for column, values in names.items()},
            "service_test": [row % 2 == 0 for row in range(rows)],
        }
        metadata = {
            "huggingface": json.dumps({"info": {"features": features | {"image": {"_type": "Image"}}}})
        }
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(cells | columns, metadata=metadata), tmp_path / name, row_group_size=5)
        return tmp_path / name

    return write_file
