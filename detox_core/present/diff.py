"""Two models compared, as text and for a notebook, and the way to that from Python."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from detox_core.base.arguments import kind_of
from detox_core.base.display import Displayed
from detox_core.base.text import printable
from detox_core.data.columns.names import join_columns
from detox_core.errors import DetoxError
from detox_core.evaluation.evaluator import Columns, Evaluator
from detox_core.evaluation.rival import load_rival, matched, read_options
from detox_core.evaluation.two_models import TwoModels, fair_split
from detox_core.explain.gallery import cells_of, shuffled, taking_turns
from detox_core.models import consent
from detox_core.present import overview
from detox_core.present.markup.pairs import map_title, side_by_side
from detox_core.present.markup.pictures import picture_strip

STAGES = ("Before", "After")


@dataclass(frozen=True, eq=False, repr=False)
class Diff(TwoModels, Displayed):
    """Two models on the same pictures: `before` is the study's own, and `after` the other."""

    def sides(self) -> list[str]:
        """A line on each model: what it is, how it is fed, and where it draws the line."""
        lines = []
        for stage, name, side in zip(STAGES, self.names, (self.first, self.second), strict=True):
            model = side.predictor
            what = f"the {'answers' if side.samples.hard_predictions else 'scores'} in “{name}”."
            what = what if side.spec.scores else f"{model.description}."
            fed = model.preprocessing.describe() if model.preprocessing else ""
            lines.append(" ".join(filter(None, [f"{stage}: {what}", fed, overview.operating_point(side)])))
        return lines

    def some(self, rows: np.ndarray, n: int) -> np.ndarray:
        """Of `rows`, from as many groups and classes as there is room for."""
        rows = shuffled(self.first, rows)
        return taking_turns(rows, cells_of(self.first, rows))[:n]

    @classmethod
    def typed(
        cls,
        first: Evaluator,
        against: str | list[str],
        texts: Mapping[str, str],
        device: str | None,
        **answers: Any,
    ) -> "Diff":
        """From a form: a model or columns, and its options as text. Code that they name does not run."""
        named = against if isinstance(against, str) else join_columns(against)
        rival = load_rival(first, named, read_options(texts) | answers, device)
        return cls(first, rival, fair_split(first, rival.evaluator))

    def looks(self, rows: np.ndarray) -> list[str]:
        """HTML for each model: its answers, with its saliency on the pictures as it sees them."""

        def look(side: Evaluator, own: np.ndarray) -> str:
            if side.predictor.inputs is None:
                return picture_strip(side, own, side.predictions(own))
            return side_by_side(side, own, {map_title(side): None})

        return [look(self.first, rows), look(self.second, self.rival.places[rows])]

    def __repr__(self) -> str:
        return printable("From {} to {}: {}".format(*self.names, self.summary()))


def diff(
    first: Evaluator,
    against: object,
    *,
    split: str | None = None,
    by: Columns = None,
    device: str | None = None,
    **options: Any,
) -> Diff:
    """`against` is a model's name or path, columns of scores, or another study."""
    first.grouping(by)
    if isinstance(against, str | os.PathLike):
        known = first.spec.arch if consent.has_run(first.spec.arch) else None
        with consent.named(against, options.get("arch"), known):
            rival = load_rival(first, os.fspath(against), options, device)
    elif isinstance(against, Evaluator):
        if options:
            raise DetoxError("A study has its own options. Leave these out, or give a model's name or path.")
        rival = matched(first, against)
    else:
        raise DetoxError(
            f"Detox cannot compare with {kind_of(against)}. Give a model's name or path, a column of "
            "scores, or another Study, which can be of arrays."
        )
    found = Diff(first, rival, split or fair_split(first, rival.evaluator), by)
    _ = found.change  # The work, and any refusal, come now and not at the first look.
    return found
