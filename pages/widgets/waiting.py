"""Background work as a page shows it: progress, Cancel, failure and another try."""

import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import streamlit as st
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from detox_core.base import scheduler
from detox_core.base.scheduler import Job, Kind
from pages.widgets.questions import Answer, ask
from pages.widgets.text import plain

T = TypeVar("T")
_POLL_SECONDS = 0.3


class _Tab:
    def __init__(self) -> None:
        context = get_script_run_ctx()
        self._session = context.session_id if context else ""
        self._server = runtime.get_instance() if runtime.exists() else None

    def is_open(self) -> bool:
        return self._server is None or self._server.is_active_session(self._session)


def this_tab() -> scheduler.Tab:
    tab: _Tab = st.session_state.setdefault("this_tab", _Tab())
    return tab


def is_awaited(job: Job[Any]) -> bool:
    """Whether the job is running, and this tab has not cancelled it."""
    return job.state == "running" and this_tab() not in job.cancelled_by


def follow(
    job: Job[Any],
    restart: Callable[[], None] | None = None,
    *,
    patience: float = 0.4,
    watch: Callable[[], object] = lambda: None,
    meanwhile: Callable[[Any], None] | None = None,
    answer: Answer | None = None,
) -> bool:
    """Whether the job is done. Work that ends within `patience` seconds shows no bar.

    The page reruns when the job ends, and whenever what `watch` returns changes. Work that the page
    does not ask for on every run needs `restart`. `meanwhile` draws what the job has published so far.
    `answer` takes the choice that the user makes, if the job ends with a question.
    """
    give_up = time.monotonic() + patience
    while (
        not job.wait(min(patience, 0.01)) and time.monotonic() < give_up and not (meanwhile and job.partial)
    ):
        pass
    if is_awaited(job):
        _progress(job, watch, watch(), meanwhile)
        return False
    if job.state == "done":
        return True
    if job.questions:
        ask(job.questions, answer, f"{id(job)}-{getattr(answer, '__qualname__', '')}")
        return False
    if job.state == "failed":
        st.error(plain(job.error), icon=":material/error:")
    elif job.cancelling:
        st.info("Cancelled. What was already worked out is kept.")
    else:
        st.info("Cancelled here. The work goes on for another tab, which still waits for it.")
    st.button("Try again", key=f"again-{id(job)}", on_click=restart or (lambda: retry(job.kind, job.key)))
    return False


@st.fragment(run_every=_POLL_SECONDS)
def _progress(
    job: Job[Any], watch: Callable[[], object], seen: object, meanwhile: Callable[[Any], None] | None
) -> None:
    if not is_awaited(job) or watch() != seen:
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.progress(job.fraction, f"{plain(job.step)}…")
        st.button("Cancel", key=f"cancel-{id(job)}", on_click=scheduler.cancel, args=(job, this_tab()))
    if meanwhile and job.partial:
        meanwhile(job.partial)


def retry(kind: Kind, key: Hashable) -> None:
    scheduler.retry(kind, key, this_tab())


def found(kind: Kind, key: Hashable) -> Job[Any] | None:
    """Work that was asked for earlier, by any tab. Nothing is started."""
    return scheduler.find(kind, key, this_tab())


def watched(kind: Kind, key: Hashable) -> Job[Any] | None:
    """As `found`, and from now on this tab waits for it too."""
    if job := found(kind, key):
        scheduler.join(job, this_tab())
    return job


def started(kind: Kind, key: Hashable, work: Callable[[], T], *, slot: str | None = None) -> Job[T]:
    """A tab waits for one job per `slot`: asking for another leaves the earlier one."""
    return scheduler.submit(kind, key, work, this_tab(), slot)


def finished(
    kind: Kind,
    key: Hashable,
    work: Callable[[], T],
    *,
    slot: str | None = None,
    patience: float = 0.4,
    answer: Answer | None = None,
) -> T | None:
    """The work's result, or None while the page shows why there is none yet."""
    job = started(kind, key, work, slot=slot)
    return job.result if follow(job, patience=patience, answer=answer) else None


def required(
    kind: Kind, key: Hashable, work: Callable[[], T], *, slot: str | None = None, answer: Answer | None = None
) -> T:
    """As `finished`, but the page ends here until there is a result."""
    result = finished(kind, key, work, slot=slot, answer=answer)
    if result is None:
        st.stop()
    return result
