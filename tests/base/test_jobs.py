import gc
import os
import subprocess
import sys
import threading
import warnings
import weakref

import numpy as np
import pytest
import torch
from streamlit.testing.v1 import AppTest
from threadpoolctl import threadpool_info

from detox_core.base import jobs, scheduler
from detox_core.base.scheduler import Kind, find, submit
from detox_core.errors import DetoxError
from detox_core.models.formats.checkpoints import read_weights
from detox_core.models.linear import solver
from tests.builders import planted_study

PATIENCE = 30


class Gate:
    """Work that reports a quarter done until it is let through."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self):
        while not self.opened.wait(0.005):
            jobs.report("Counting", 1, 4)
            self.reached.set()
        return "through"


def ended(job):
    assert job.wait(PATIENCE)
    return job


class Tab:
    open = True

    def is_open(self):
        return self.open


def new_kind(at_once=2, remembered=4):
    return Kind(threading.Semaphore(at_once), remembered)


def test_a_job_shows_its_progress_and_is_found_again_by_key():
    kind, gate = new_kind(), Gate()
    job = submit(kind, "key", gate)
    assert gate.reached.wait(PATIENCE)
    assert (job.state, job.step, job.fraction) == ("running", "Counting", 0.25)
    assert submit(kind, "key", lambda: "other") is job is find(kind, "key")
    gate.opened.set()
    assert (ended(job).state, job.result) == ("done", "through")


def test_cancelling_passes_through_failure_handlers_and_frees_the_turn():
    kind, gate, tab, ran = new_kind(at_once=1), Gate(), Tab(), []

    def swallowing():
        try:
            return gate()
        except Exception:
            return "swallowed"

    job = submit(kind, "first", swallowing, tab)
    assert gate.reached.wait(PATIENCE)
    queued, unwanted = submit(kind, "second", lambda: 2), submit(kind, "third", lambda: ran.append(1), tab)
    assert ended(submit(new_kind(), "of another kind", lambda: 1)).result == 1
    assert not queued.wait(0.1)
    scheduler.cancel(unwanted, tab)
    assert (ended(unwanted).state, ran) == ("cancelled", [])
    scheduler.cancel(job, tab)
    assert (ended(job).state, ended(queued).result) == ("cancelled", 2)


def test_a_cancelled_job_stays_so_for_its_tab_alone_until_that_tries_again():
    kind, tab, gate = new_kind(), Tab(), Gate()
    job = submit(kind, "key", Gate(), tab)
    scheduler.cancel(job, tab)
    assert submit(kind, "key", gate, tab) is ended(job)
    fresh = submit(kind, "key", gate, other := Tab())
    assert (fresh.state, set(fresh.cancelled_by)) == ("running", {tab})
    scheduler.retry(kind, "key", tab)
    assert submit(kind, "key", gate, tab) is fresh
    scheduler.cancel(fresh, other)
    gate.opened.set()
    assert ended(fresh).result == "through"


def test_trying_again_keeps_what_finished_for_another_tab_meanwhile():
    kind, first, second, gate = new_kind(), Tab(), Tab(), Gate()
    job = submit(kind, "key", gate, first)
    submit(kind, "key", gate, second)
    scheduler.cancel(job, first)
    gate.opened.set()
    ended(job)
    scheduler.retry(kind, "key", first)
    assert find(kind, "key", first) is job


def test_work_stops_once_a_tab_has_left_and_no_open_one_waits():
    kind, first, second = new_kind(), Tab(), Tab()
    job = submit(kind, 0.5, Gate(), first, "slider")
    submit(kind, 0.5, Gate(), second, "slider")
    scheduler.join(job, first)
    submit(kind, 0.6, lambda: 1, first, "slider")
    assert not job.wait(0.1)
    second.open = False
    assert ended(job).state == "cancelled"
    assert ended(submit(kind, 0.5, lambda: "afresh", first, "slider")).result == "afresh"


def test_work_outlasts_a_reload():
    kind, tab, gate = new_kind(), Tab(), Gate()
    job = submit(kind, "key", gate, tab)
    tab.open = False
    assert not job.wait(0.1)
    scheduler.cancel(submit(kind, "key", gate, reloaded := Tab()), reloaded)
    assert ended(job).state == "cancelled"


def shared_page():
    import streamlit as st

    from pages.state.kinds import LONG
    from pages.widgets.waiting import required

    st.success(required(LONG, st.session_state["gate"], st.session_state["gate"]))


def test_one_tab_cannot_cancel_what_another_waits_for():
    gate, (first, second) = Gate(), [AppTest.from_function(shared_page, default_timeout=60) for _ in "ab"]
    for app in (first, second):
        app.session_state["gate"] = gate
        assert [button.label for button in app.run().button] == ["Cancel"]
    first.button[0].click().run()
    assert "goes on for another tab" in first.run().info[0].value
    assert [button.label for button in second.run().button] == ["Cancel"]
    assert "Cancelled. What" in second.button[0].click().run().info[0].value
    gate.opened.set()
    assert first.run().button[0].click().run().success[0].value == "through"


def test_a_job_can_wait_for_another_that_needs_its_turn():
    kind = new_kind(at_once=1)
    assert ended(submit(kind, "outer", lambda: ended(submit(kind, "inner", lambda: 1)).result)).result == 1


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        (DetoxError("No.", "Set {device}."), "refused", "No. Set Device."),
        (MemoryError(), "out-of-memory", "out of memory"),
        (KeyError("{x}"), "unforeseen", "KeyError: '{x}'"),
    ],
)
def test_a_failure_is_a_notice(error, code, words):
    def failing():
        raise error

    job = ended(submit(new_kind(), "key", failing))
    assert (job.state, job.error.code) == ("failed", code)
    assert words in job.error.naming({"device": "Device"})


def test_only_the_latest_results_are_remembered_and_those_that_an_open_tab_holds():
    kind, gate, tab = new_kind(remembered=2), Gate(), Tab()
    running, held = submit(kind, "running", gate), ended(submit(kind, "held", lambda: 1, tab, "slot"))
    for key in range(6):
        ended(submit(kind, key, lambda: None))
    assert {4, 5} <= {key for key in range(6) if find(kind, key)} <= {3, 4, 5}
    assert (find(kind, "running"), find(kind, "held")) == (running, held)
    tab.open = False
    submit(kind, 6, lambda: None)
    assert find(kind, "held") is None
    gate.opened.set()


def test_results_go_with_what_they_were_made_from():
    loads, views, tab = new_kind(remembered=1), new_kind(), Tab()
    study = ended(submit(loads, "first", Tab)).result
    ended(submit(views.of(study), "view", lambda kept=study: [kept], tab, "slot"))
    study = weakref.ref(study)
    assert study() is not None
    for key in ("second", "third"):
        ended(submit(loads, key, Tab))
    gc.collect()
    assert study() is None


def test_jobs_leave_the_process_as_it_is(tmp_path):
    def process():
        safe = set(torch.serialization.get_safe_globals())
        return list(warnings.filters), dict(os.environ), safe

    def fitting():
        with solver():
            return gate()

    torch.save({"model": {"weight": torch.ones(1)}, "loss": np.float64(1)}, tmp_path / "weights.pt")
    kind, gate, before, pools = new_kind(at_once=9), Gate(), process(), threadpool_info()
    fits = [submit(kind, key, fitting) for key in "ab"]
    reads = [submit(kind, key, lambda: read_weights(tmp_path / "weights.pt")) for key in range(6)]
    try:
        assert gate.reached.wait(PATIENCE)
        assert [list(ended(job).result["model."]) for job in reads] == [["weight"]] * 6
        assert process() == before
    finally:
        gate.opened.set()  # Or every later fit would wait for the solver.
    assert [ended(job).result for job in fits] == ["through"] * 2
    assert (process(), threadpool_info()) == (before, pools)


def test_hushing_holds_for_one_thread_and_category(recwarn):
    warnings.simplefilter("ignore", jobs.Hushed)
    with jobs.hushing(FutureWarning):
        warnings.warn("hushed", FutureWarning, stacklevel=1)
        warnings.warn("another category", UserWarning, stacklevel=1)
        ended(submit(new_kind(), "key", lambda: warnings.warn("another thread", FutureWarning, stacklevel=1)))
    assert [str(warning.message) for warning in recwarn] == ["another category", "another thread"]


OVERLAPPING = """
import torch
from torch.backends import cudnn
from detox_core.base.device import inference

def rounds():
    return cudnn.conv.fp32_precision == "tf32" if hasattr(cudnn, "conv") else cudnn.allow_tf32

def overlap():
    before, first, second = rounds(), inference(torch.device("cuda")), inference(torch.device("cuda"))
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert not rounds()
    second.__exit__(None, None, None)
    assert rounds() == before

for allowed in (False, True):
    cudnn.allow_tf32 = allowed
    overlap()
    assert cudnn.allow_tf32 == rounds() == allowed
if hasattr(cudnn, "conv"):
    cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = "tf32", "ieee"
    overlap()
    assert (rounds(), cudnn.rnn.fp32_precision) == (True, "ieee")
"""


def test_full_precision_lasts_until_its_last_user_leaves_with_either_of_torchs_switches():
    assert subprocess.run([sys.executable, "-c", OVERLAPPING]).returncode == 0


def test_a_cancelled_audit_resumes_where_it_stopped(tmp_path):
    def stop_half_way(step, fraction):
        if fraction > 0.5:
            raise jobs.Cancelled

    study, heard = planted_study(cache_root=tmp_path), []
    with jobs.listening(stop_half_way), pytest.raises(jobs.Cancelled):
        study.audit()
    with jobs.listening(lambda step, fraction: heard.append(fraction)):
        counts = study.audit().counts
    assert 0 < len(heard) <= 1200 / study.model.store.batch_size / 2 + 1
    assert (counts == planted_study().audit().counts).all()
