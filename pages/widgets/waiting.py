"""Background work as a page shows it: progress, Cancel, failure and another try."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import streamlit as st

from detox_core.base.jobs import Job, Runner
from pages.widgets.text import plain

T = TypeVar("T")
_POLL_SECONDS = 0.3


def follow(
    job: Job[Any],
    restart: Callable[[], None],
    *,
    patience: float = 0.4,
    watch: Callable[[], object] = lambda: None,
) -> bool:
    """Whether the job is done. Work that ends within `patience` seconds shows no bar.

    The page reruns when the job ends, and whenever what `watch` returns changes.
    """
    job.wait(patience)
    if job.state == "done":
        return True
    if job.state == "running":
        _progress(job, watch, watch())
        return False
    if job.state == "failed":
        st.error(plain(job.error), icon=":material/error:")
    else:
        st.info("Cancelled. What was already worked out is kept.")
    st.button("Try again", key=f"again-{id(job)}", on_click=restart)
    return False


@st.fragment(run_every=_POLL_SECONDS)
def _progress(job: Job[Any], watch: Callable[[], object], seen: object) -> None:
    if job.state != "running" or watch() != seen:
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.progress(job.fraction, "Cancelling…" if job.cancelling else f"{plain(job.step)}…")
        st.button("Cancel", key=f"cancel-{id(job)}", on_click=job.cancel)


def started(runner: Runner, key: Hashable, work: Callable[[], T], *, slot: str | None = None) -> Job[T]:
    """A tab runs one job per `slot`: asking for another drops the one that is still running."""
    if slot is not None:
        earlier = st.session_state.get(f"slot-{slot}")
        if earlier is not None and earlier != key and (job := runner.find(earlier)) and not job.wait(0):
            runner.forget(earlier)
        st.session_state[f"slot-{slot}"] = key
    return runner.submit(key, work)


def finished(
    runner: Runner, key: Hashable, work: Callable[[], T], *, slot: str | None = None, patience: float = 0.4
) -> T | None:
    """The work's result, or None while the page shows why there is none yet."""
    job = started(runner, key, work, slot=slot)
    return job.result if follow(job, lambda: runner.forget(key), patience=patience) else None


def required(runner: Runner, key: Hashable, work: Callable[[], T], *, slot: str | None = None) -> T:
    """As `finished`, but the page ends here until there is a result."""
    result = finished(runner, key, work, slot=slot)
    if result is None:
        st.stop()
    return result
