"""`python -m tests.benchmarks.maps [MARK…]`: whether the default map finds a mark planted on real faces."""

import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import distance_transform_edt

from detox_core import Study
from detox_core.explain.saliency.overlay import enlarged
from detox_core.explain.saliency.shown import Shown
from tests.benchmarks import marks

MARGIN = 15 / 224  # of the picture's side, as in the pointing game


@dataclass
class Misled:
    """Test pictures that the model gets right without the mark and wrong with it."""

    study: Study
    shown: Shown
    near: np.ndarray  # each one's pixels on the mark, or within the margin

    @classmethod
    def by(cls, mark, folder):
        faces = marks.faces()
        spec, marked = marks.planted(faces, mark, folder)
        table = pd.read_csv(spec.data)
        table.assign(mark=np.where(table["file"].isin(marked), "yes", "no")).to_csv(spec.data, index=False)
        study = Study(replace(spec, groups=("mark",)))
        rows, names = study.rows("test"), study.dataset.names
        rows = rows[
            np.isin(names[rows], list(marked)) & (study.dataset.labels[rows] < study.predictions(rows))
        ]
        files = [faces["file"][int(Path(name).stem)] for name in names[rows]]
        clean = Shown.of_files(study, [(file.name, file.read_bytes()) for file in files])
        kept = clean.answers() == 0
        shown = Shown.of_rows(study, rows[kept])
        same = np.abs(np.array(shown.frames, int) - np.array(clean.frames, int)[kept]).max(axis=-1) < 40
        return cls(study, shown, np.array([distance_transform_edt(own) <= MARGIN * len(own) for own in same]))

    def _large(self, maps):
        return np.array([enlarged(own, self.near.shape[1:]) for own in maps])

    def hits(self, maps):
        """The share of the pictures whose highest value is on the mark."""
        peaks = self._large(maps).reshape(len(maps), -1).argmax(axis=1)
        return self.near.reshape(len(maps), -1)[np.arange(len(maps)), peaks].mean()

    def orange(self, maps):
        return (-self._large(maps)).clip(0)[self.near].mean()


if __name__ == "__main__":
    for name in sys.argv[1:] or ("ink", "ruler", "stamp", "sticker"):
        with tempfile.TemporaryDirectory() as scratch:
            misled = Misled.by(name, Path(scratch))
            before, after = (misled.shown.maps(result) for result in (None, misled.study.debias("leace")))
            print(
                f"{name}: {len(before)} misled; the mark covers {misled.near.mean():.0%}; on it lie "
                f"{misled.hits(np.abs(before)):.0%} of the peaks, {misled.hits(-before):.0%} of the orange; "
                f"orange left there after leace {misled.orange(after) / misled.orange(before):.0%}",
                flush=True,
            )
