"""A correction with its maps, live at every strength where all are known at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import streamlit as st

from detox_core import Change, Trial
from detox_core.base.scheduler import Job
from detox_core.methods import STRENGTHS
from detox_core.present.markup import MapGrid, frames
from pages.state.kinds import LIVE
from pages.widgets.slider import send_frames, stage
from pages.widgets.waiting import finished, started


@dataclass(frozen=True)
class Glance:
    """`draw` makes a frame from a change and its maps, and `name` stands for all else that it depends on."""

    trial: Trial
    split: str
    by: tuple[str, ...]
    rows: np.ndarray
    name: str
    draw: Callable[[Change, str], str]

    @property
    def _view(self) -> tuple[object, ...]:
        return self.trial, self.split, self.by, self.name

    def _grid(self) -> MapGrid | None:
        study = self.trial.evaluator
        if study.predictor.inputs is None:
            return None
        job = LIVE.of(study).submit(("grid", *self.rows.tolist()), lambda: MapGrid.of(study, self.rows))
        return job.result if job.wait() and job.state == "done" else MapGrid.of(study, self.rows)

    def _maps(self, strength: float) -> tuple[str, str]:
        grid = self._grid()
        return (grid.frames(self.trial, [strength], taken=False)[0], grid.backdrops) if grid else ("", "")

    def _frame(self, strength: float) -> str:
        change = self.trial.evaluator.change(self.split, self.trial.logits(self.split, strength), self.by)
        return self.draw(change, self._maps(strength)[0])

    def _frames(self) -> Job[list[str]]:
        kind = LIVE.of(self.trial.evaluator)
        return started(kind, self._view, lambda: frames(STRENGTHS, self._frame), slot="frames")

    def show(self, strength: float, change: Change) -> None:
        place, kind = st.container(), LIVE.of(self.trial.evaluator)
        # At an earlier layer the maps take a pass of their own, which must not hold up the figures.
        patience = 0.8 if self.trial.is_linear else 0.02
        found = finished(
            kind, (*self._view, strength), lambda: self._maps(strength), slot="maps", patience=patience
        )
        maps, backdrops = found or ("The maps will appear here.", "")
        with place:
            stage("strength", self._view, self.draw(change, maps), backdrops)

    def follow_the_hand(self) -> None:
        """Call it outside the fragment that a move reruns, or every move would send all frames again."""
        if self.trial.is_linear:
            send_frames("strength", self._view, self._frames())
