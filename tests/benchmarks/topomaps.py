"""Time a layer's maps once activations are stored: `python -m tests.benchmarks.topomaps DATA MODEL`."""

import sys
import time

from detox_core.spec import Spec
from detox_core.studies.probes import Subject
from detox_core.studies.topomaps import layer_maps
from detox_core.studies.topomaps.figures import map_grid, similarity_matrix


def main(data, model):
    subject = Subject.open(Spec(data=data, groups=("race", "age", "gender"), model=model, image_size=224))
    subject.pooled(subject.layers[-1], subject.rows)
    atlas = None
    for visit in ("first", "again"):
        wall, processor = time.perf_counter(), time.process_time()
        atlas = atlas or layer_maps(subject)  # the page keeps it, too
        map_grid(atlas)
        similarity_matrix(atlas, atlas.before)
        print(f"{visit}: {time.perf_counter() - wall:.2f} s, {time.process_time() - processor:.2f} s of CPU")
    print(f"{len(atlas.present)} maps of {len(atlas.layout.points)} channels by {atlas.layout.embedding}")
    print(atlas.variation)


if __name__ == "__main__":
    main(*sys.argv[1:])
