"""Run the benchmarks: `python -m tests.benchmarks`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from detox_core import Spec
from tests.benchmarks import sliders
from tests.conftest import SHARED

with tempfile.TemporaryDirectory() as folder:
    model = Path(folder, "model.pt")
    subprocess.run([sys.executable, SHARED / "reference_model.py", model], check=True)
    spec = Spec(
        data=SHARED / "data/faces/labels.csv",
        target="older",
        positive="yes",
        groups="gender",
        model=model,
        arch="resnet18",
        image_size=128,
    )
    print(json.dumps(sliders.measure(spec), indent=1))
