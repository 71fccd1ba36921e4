"""Maps of the same pictures under the original model and corrected ones."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from detox_core.data.pictures.decoding import BadPicture, decode
from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.trial import Trial
from detox_core.explain.saliency import overlay
from detox_core.explain.saliency.overlay import FOR_AGAINST, OPACITY, RIGHT_WRONG, data_uri, thumbnail
from detox_core.present.markup.pictures import is_drawn, row_tile
from detox_core.present.markup.templates import render
from detox_core.present.readable import spoken_classes
from detox_core.result import Result

if TYPE_CHECKING:
    from detox_core.explain.saliency.explainers import Explainer
    from detox_core.explain.saliency.shown import Shown

Versions = Mapping[str, Result | None]  # by the row's name; None is the original
TAKEN = "Taken away"
_ONE_SIDED = 0.75  # of a map's colour
_SHORT_HEAD = 10  # letters that fit sideways beside a picture
_LARGE_PIXELS = 320


@dataclass(frozen=True, eq=False)
class Cell:
    """One picture's map. A `contrary` answer goes against its colours."""

    tint: Image.Image
    text: str
    right: bool | None = None
    contrary: bool = False

    @cached_property
    def source(self) -> str:
        return data_uri(self.tint)


class MapGrid:
    """Pictures in columns and models in rows. The original's maps set the one colour scale."""

    def __init__(self, shown: "Shown", opacity: float = OPACITY) -> None:
        self.shown, self.opacity, self.original = shown, opacity, shown.maps()
        self.scale, self.classes = overlay.full_colour(self.original), spoken_classes(shown.evaluator.samples)
        self.colours = FOR_AGAINST if shown.rows is None else RIGHT_WRONG
        side = min(_LARGE_PIXELS, max(overlay.SHOWN_PIXELS, *shown.frames[0].size))
        self.pictures = [thumbnail(frame, side) for frame in shown.frames]
        self.captions = (
            [(name,) for name in shown.names]
            if shown.rows is None
            else [row_tile(shown.evaluator, row, None, None).lines for row in shown.rows.tolist()]
        )

    @classmethod
    def of(
        cls,
        evaluator: Evaluator,
        pictures: np.ndarray | Sequence[tuple[str, bytes]],
        kind: str | None = None,
        opacity: float = OPACITY,
    ) -> "MapGrid":
        """Of a study's rows, or of files' names and contents."""
        from detox_core.explain.saliency.shown import Shown

        if isinstance(pictures, np.ndarray):
            return cls(Shown.of_rows(evaluator, pictures, kind), opacity)
        return cls(Shown.of_files(evaluator, pictures, kind), opacity)

    @staticmethod
    def unreadable(name: str, content: bytes) -> str:
        """Why a file cannot be shown, if it cannot."""
        try:
            decode(content, name)
        except BadPicture as error:
            return error.reason
        return ""

    @cached_property
    def backdrops(self) -> str:
        """The pictures as CSS properties, which all maps share: the `style` of an element around them."""
        width, height = self.pictures[0].size
        return f"--shape: {width} / {height};" + "".join(
            f"--picture-{place}: url({data_uri(picture)});"
            f"--pale-{place}: url({data_uri(overlay.paled(picture))});"
            for place, picture in enumerate(self.pictures)
        )

    @cached_property
    def _before(self) -> list[Cell]:
        return self._answered(self.original, self.shown.answers())

    def cells(self, result: Result | None) -> tuple[list[Cell], list[Cell]]:
        """A model's maps, and the colour that the original had and it has not."""
        if result is None:
            return self._before, []
        maps = self.shown.maps(result)
        gone = overlay.taken_away(self.original, maps)
        taken = [Cell(self._tint(own), "" if own.any() else "No change") for own in gone]
        return self._answered(maps, self.shown.answers(result)), taken

    def _tint(self, saliency: np.ndarray) -> Image.Image:
        return overlay.tint(saliency / self.scale, self.colours, self.opacity)

    def _answered(self, maps: np.ndarray, answers: np.ndarray | None) -> list[Cell]:
        cells = []
        for place, (own, about) in enumerate(zip(maps, self.shown.about, strict=True)):
            silent = "" if own.any() else "No signal"
            if answers is None:
                cells.append(Cell(self._tint(own), silent))
                continue
            agrees = bool(answers[place] == (about[0] if isinstance(about, tuple) else about))
            contrary = np.abs(own[own < 0 if agrees else own > 0]).sum() > _ONE_SIDED * np.abs(own).sum()
            right = None if self.shown.rows is None else agrees
            text = f"{'' if right is None else '✓ ' if right else '✗ '}says {self.classes[answers[place]]}"
            cells.append(
                Cell(self._tint(own), ". ".join(filter(None, (text, silent))), right, bool(contrary))
            )
        return cells

    def slide(self, versions: Versions, beside: Mapping[str, Sequence[str]], note: str) -> bytes:
        """The grid as a PNG, on white."""
        import vl_convert

        lines = {name: self.cells(result)[0] for name, result in versions.items()}
        svg = render(
            "slide",
            grid=self,
            lines=lines,
            beside=beside,
            note=note,
            pictures=[(data_uri(own), data_uri(overlay.paled(own))) for own in self.pictures],
            positive=self.classes[self.shown.evaluator.samples.positive],
        )
        return vl_convert.svg_to_png(
            re.sub(r"[\x00-\x08\x0b-\x1f]", "", svg), scale=2
        )  # XML has no such letters.

    def frames(self, trial: Trial, strengths: Sequence[float], *, taken: bool = True) -> list[str]:
        """Before and after at each strength, without their `backdrops`."""
        versions = ({"Before": None, "After": Result(trial, strength)} for strength in strengths)
        return [self.html(own, taken=taken, backdrops=False) for own in versions]

    def html(
        self,
        versions: Versions,
        *,
        taken: bool = False,
        beside: Mapping[str, Sequence[str]] | None = None,
        backdrops: bool = True,
    ) -> str:
        """`taken` adds a row of what the last version took away, and `beside` adds lines under rows' names.

        Many grids of the same pictures can leave their `backdrops` out, to be given once around them.
        """
        evaluator = self.shown.evaluator
        return render(
            "saliency",
            grid=self,
            lines={name: self.cells(result) for name, result in versions.items()},
            before=self._before,
            taken=TAKEN if taken else "",
            beside=beside or {},
            long_heads=bool(beside) or max(map(len, versions)) > _SHORT_HEAD,
            style=self.backdrops if backdrops else "",
            positive=self.classes[evaluator.samples.positive],
            drawn=is_drawn(evaluator) and self.shown.rows is not None,
            prefix=f"dx-{zlib.crc32(repr((self.shown.keys, self._before[0].source, *versions)).encode())}",
        )


def map_kinds(evaluator: Evaluator) -> tuple[dict[str, "Explainer"], list[str]]:
    """The kinds of map that suit the model, and why the others do not."""
    from detox_core.explain.saliency.explainers import EXPLAINERS, offered

    kinds, obstacles = offered(evaluator.predictor)
    return {kind: EXPLAINERS[kind] for kind in kinds}, obstacles


def map_title(evaluator: Evaluator) -> str:
    """The kind of these maps."""
    from detox_core.explain.saliency.explainers import EXPLAINERS, usual_kind

    return EXPLAINERS[usual_kind(evaluator.predictor)].title


def side_by_side(evaluator: Evaluator, rows: np.ndarray, versions: Versions) -> str:
    return MapGrid.of(evaluator, rows).html(versions)
