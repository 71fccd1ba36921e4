"""The current correction, kept live."""

from collections.abc import Mapping

import streamlit as st

from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.trial import PREVIEW_KNOTS, Trial
from detox_core.explain.gallery import telling_rows
from detox_core.methods.registry import Settings
from detox_core.metrics import Change
from detox_core.present.readable import SPLIT_NAMES
from detox_core.study import Result, Study
from pages.state.kinds import LIVE
from pages.state.preview import Preview, ahead, preview, ready_trial, refine
from pages.widgets.text import plain
from pages.widgets.waiting import finished, required, started

PAIRS = 6


def current_trial(study: Study, settings: Settings, split: str) -> Trial:
    """The page ends here until the correction is fitted."""
    settled = study.settled(settings)
    return required(
        LIVE.of(study.evaluator), (settled, split), lambda: ready_trial(study, settled, split), slot="trial"
    )


def live_preview(
    study: Study, settings: Settings, strength: float, split: str, by: tuple[str, ...]
) -> tuple[Trial, Change]:
    """The figures at this strength, under a line that says what they are."""
    with st.container():
        trial = current_trial(study, settings, split)
        shown = _worked_ahead(trial, split, settings.criterion, by).get(strength)
        shown = shown or preview(trial, split, strength, by)
        where = f"{shown.change.after.n:,} {SPLIT_NAMES[split]}, by {' × '.join(by)}"
        removed = " × ".join(study.spec.groups)
        applied = f"{trial.method.title} ({settings.method}), against {removed}"
        status = f"{applied}, at strength {strength:.2f}. Shown: {where}."
        mark = "" if shown.exact else ":orange-badge[Preview] Estimated; the exact result follows. "
        st.caption(mark + plain(status))
        live = LIVE.of(study.evaluator)
        if not shown.exact:
            key = (trial, split, strength)
            if finished(live, key, lambda: refine(trial, split, (strength,)), slot="exact", patience=0):
                st.rerun()
        else:
            # In the same slot, so that it gives way to the next move.
            started(live, (trial, split), lambda: refine(trial, split, PREVIEW_KNOTS), slot="exact")
    return trial, shown.change


def _worked_ahead(trial: Trial, split: str, criterion: str, by: tuple[str, ...]) -> dict[float, Preview]:
    if not trial.is_linear:
        return {}
    view = (trial, split, criterion, by)
    job = started(LIVE.of(trial.evaluator), ("ahead", *view), lambda: ahead(*view), slot="ahead")
    return job.result if job.state == "done" else {}


def saliency_pairs(result: Result, split: str) -> None:
    if _maps(result.evaluator, {"Before": None, "After": result}, split, across=True):
        from detox_core.present.markup.pairs import map_title

        chosen = f"What the model looks at ({map_title(result.evaluator)}). "
        chosen += "Up to half are picked from the original's mistakes."
        rule = "" if result.trial.correction.changes_network else " A threshold cannot change a map."
        st.caption(chosen + rule)


def saliency_columns(study: Study, results: Mapping[str, Result], split: str) -> None:
    if _maps(study.evaluator, {"original": None, **results}, split, across=False):
        st.caption("Up to half are picked from the original's mistakes. A threshold cannot change a map.")


def _maps(evaluator: Evaluator, results: Mapping[str, Result | None], split: str, *, across: bool) -> bool:
    if evaluator.predictor.inputs is None:
        st.caption("Saliency maps need the model itself, and this study has only its scores.")
        return False

    def grid() -> str:
        from detox_core.present.markup.pairs import side_by_side

        return side_by_side(evaluator, telling_rows(evaluator, split, PAIRS), results, pictures_across=across)

    key = (split, across, *((result.trial, result.strength) for result in results.values() if result))
    if html := finished(LIVE.of(evaluator), key, grid, slot=f"maps-{across}", patience=0.8):
        st.html(html)
    return bool(html)
