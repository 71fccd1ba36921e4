import threading

import pytest

from detox_core.base import jobs
from detox_core.base.errors import DetoxError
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


def test_a_job_shows_its_progress_and_is_found_again_by_key():
    runner, gate = jobs.Runner(), Gate()
    job = runner.submit("key", gate)
    assert gate.reached.wait(PATIENCE)
    assert (job.state, job.step, job.fraction) == ("running", "Counting", 0.25)
    assert runner.submit("key", lambda: "other") is job is runner.find("key")
    gate.opened.set()
    assert (ended(job).state, job.result) == ("done", "through")


def test_cancelling_passes_through_failure_handlers_and_frees_the_slot():
    runner, gate = jobs.Runner(at_once=1), Gate()

    def swallowing():
        try:
            return gate()
        except Exception:
            return "swallowed"

    job = runner.submit("first", swallowing)
    assert gate.reached.wait(PATIENCE)
    waiting = runner.submit("second", lambda: 2)
    assert not waiting.wait(0.1)
    job.cancel()
    assert (ended(job).state, ended(waiting).result) == ("cancelled", 2)


def test_a_forgotten_job_stops_and_can_start_afresh():
    runner = jobs.Runner()
    job = runner.submit("key", Gate())
    runner.forget("key")
    assert ended(job).state == "cancelled"
    assert ended(runner.submit("key", lambda: 1)).result == 1


def test_a_job_that_waits_for_its_turn_can_be_cancelled():
    runner, gate, ran = jobs.Runner(at_once=1), Gate(), []
    runner.submit("first", gate)
    assert gate.reached.wait(PATIENCE)
    waiting = runner.submit("second", lambda: ran.append(True))
    waiting.cancel()
    assert (ended(waiting).state, ran) == ("cancelled", [])
    gate.opened.set()


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (DetoxError("Do this."), "Do this."),
        (MemoryError(), "out of memory"),
        (KeyError("x"), "KeyError: 'x'"),
    ],
)
def test_a_failure_is_put_into_words(error, words):
    def failing():
        raise error

    job = ended(jobs.Runner().submit("key", failing))
    assert job.state == "failed"
    assert words in job.error


def test_only_the_latest_ended_jobs_are_remembered():
    runner, gate = jobs.Runner(remembered=2), Gate()
    running = runner.submit("running", gate)
    for key in range(6):
        ended(runner.submit(key, lambda: None))
    assert [key for key in range(6) if runner.find(key)] == [3, 4, 5]
    assert runner.find("running") is running
    gate.opened.set()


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
