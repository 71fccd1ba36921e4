import json
import os
import socket

import pytest

from detox_core import DetoxError, Spec
from detox_core.cli import dashboard
from detox_core.present import serving


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    seen = []
    monkeypatch.setenv("DETOX_STUDY", "left over from elsewhere")
    monkeypatch.setattr(dashboard, "_serve", lambda port, browser: seen.append((port, browser)))
    return seen


def handed_over():
    return Spec.from_dict(json.loads(os.environ["DETOX_STUDY"]))


def test_no_options_open_the_demo_in_a_browser(detox, launches):
    assert detox().code == 0
    assert handed_over() == Spec()
    assert launches == [(None, True)]


def test_the_options_reach_the_app(detox, table):
    table.write_text('ill,"town, county",age,score,split\nyes,a,20,0.9,A\nno,b,50,0.1,B\n')
    options = "--target ill --scores score --bins age=30,45 --split-role A=fit+tune --split-role B=test"
    run = detox("--data", table, "--groups", '"town, county", age', *options.split(), "--include-missing")
    assert run.code == 0
    assert handed_over() == Spec(
        data=table,
        target="ill",
        groups=("town, county", "age"),
        scores="score",
        bins={"age": (30, 45)},
        split_roles={"A": "fit+tune", "B": "test"},
        include_missing=True,
    )


@pytest.mark.parametrize(
    ("extra", "remedy"),
    [
        ("--target sick", "'ill'"),
        ("--positive maybe", "'yes'"),
        ("--scores= --model lost.pt", "lost.pt"),
        ("--port 70000", "65535"),
        ("audit", "Put the command first"),
    ],
)
def test_bad_options_stop_before_the_server_starts(detox, study, launches, extra, remedy):
    run = detox(*study, *extra.split())
    assert (run.code, launches) == (2, [])
    assert remedy in run.err


def test_a_busy_port_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(DetoxError, match="another --port"):
        serving.serve(taken.getsockname()[1])
