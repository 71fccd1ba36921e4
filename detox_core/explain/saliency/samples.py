"""Maps of many pictures, before and after a correction, and what can be measured on them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

from detox_core.base import jobs
from detox_core.data.demo.drawing import NECKTIE_REGION
from detox_core.evaluation.claims import Claim, ranked
from detox_core.evaluation.evaluator import Evaluator
from detox_core.explain.gallery import cells_of, shuffled, taking_turns
from detox_core.explain.saliency.overlay import thumbnail
from detox_core.explain.saliency.regions import SIGNIFICANT, Region, mask_of, mean_of, signed_rank, within
from detox_core.result import Result

MOST_GROUPS = 8
_PER_CELL, _IN_ALL, _SLOW_SHARE = 40, 320, 4


@dataclass(frozen=True, eq=False)
class Sample:
    """Maps for the same number of pictures from each label × group, where it has that many."""

    before: np.ndarray
    after: np.ndarray
    labels: np.ndarray
    codes: np.ndarray
    mean_pictures: dict[tuple[int, int], Image.Image]  # by label and group
    groups_left_out: int

    def moves(self, parts: Mapping[str, Region]) -> list[Claim[tuple[str, float, float]]]:
        """That a part's share of the colour changed: its name, and the mean share before and after."""
        shares = np.array(
            [[within(maps, part)["RRF"] for maps in (self.before, self.after)] for part in parts.values()]
        )
        if not (shares := shares[..., ~np.isnan(shares).any(axis=(0, 1))]).size:
            return []
        changes = shares[:, 1] - shares[:, 0]
        subjects = [(name, old.mean(), new.mean()) for name, (old, new) in zip(parts, shares, strict=True)]
        p_values = [min(1, 2 * min(signed_rank(own).p, signed_rank(-own).p)) for own in changes]
        return ranked(subjects, [mean_of(own) for own in changes], p_values)


def preset_region(evaluator: Evaluator) -> Region | None:
    pictures = evaluator.samples.pictures
    return NECKTIE_REGION if pictures is not None and pictures.drawn else None


def preset_group(evaluator: Evaluator) -> int | None:
    """The group that has something in the preset region."""
    keys = list(evaluator.grouping().keys)
    return keys.index(("necktie",)) if preset_region(evaluator) and ("necktie",) in keys else None


def sample(result: Result, kind: str, split: str, most: int = _IN_ALL) -> Sample:
    from detox_core.explain.saliency.explainers import EXPLAINERS
    from detox_core.explain.saliency.shown import REMEMBERED_VIEWS, Shown

    evaluator = result.evaluator
    all_codes = evaluator.grouping().codes
    rows = shuffled(evaluator, evaluator.rows(split))
    if (units := evaluator.units(rows)) is not None:  # The tests need independent pictures.
        rows = rows[np.sort(np.unique(units, return_index=True)[1])]
    groups, sizes = np.unique(all_codes[rows], return_counts=True)
    rows = rows[np.isin(all_codes[rows], groups[np.argsort(-sizes, kind="stable")[:MOST_GROUPS]])]
    cells = cells_of(evaluator, rows)
    most = min(most, _PER_CELL * len(np.unique(cells))) // (_SLOW_SHARE if EXPLAINERS[kind].slow else 1)
    rows = taking_turns(rows, cells)[:most]
    parts, before, after, frames = np.array_split(rows, -(-len(rows) // REMEMBERED_VIEWS)), [], [], []
    for done, part in enumerate(parts):
        with jobs.part("Drawing maps", done, len(parts)):
            shown = Shown.of_rows(evaluator, part, kind)
            before += list(shown.maps())
            after += list(shown.maps(result))
            frames += [np.asarray(thumbnail(frame)) for frame in shown.frames]
    labels, codes = evaluator.samples.labels[rows], all_codes[rows]
    means = {
        (label, code): Image.fromarray(
            np.array(frames)[(labels == label) & (codes == code)].mean(axis=0).astype(np.uint8)
        )
        for label, code in set(zip(labels.tolist(), codes.tolist(), strict=True))
    }
    return Sample(np.array(before), np.array(after), labels, codes, means, max(0, len(groups) - MOST_GROUPS))


@dataclass(frozen=True)
class Marked:
    """The `share` of `n` maps that lies on a known thing, which takes up `area` of the picture."""

    name: str
    share: float
    area: float
    n: int
    clear: bool  # It draws over twice its due, and more than the rest in a test across pictures.


def marked_share(evaluator: Evaluator, split: str, result: Result | None = None) -> Marked | None:
    """None unless the data set says where a group's mark lies, as the demo does of its neckties."""
    from detox_core.explain.saliency.shown import Shown

    region, code = preset_region(evaluator), preset_group(evaluator)
    if region is None or code is None or evaluator.model is None:
        return None
    rows, grouping = shuffled(evaluator, evaluator.rows(split)), evaluator.grouping()
    if not len(rows := rows[grouping.codes[rows] == code][:_PER_CELL]):
        return None
    found, area = within(Shown.of_rows(evaluator, rows).maps(result), region), float(mask_of(region).mean())
    share = mean_of(found["RRF"])
    clear = share.low > 2 * area and signed_rank(found["DET"]).p < SIGNIFICANT
    return Marked(grouping.labels[code], share.value, area, share.n, clear) if share.n else None
