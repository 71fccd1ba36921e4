import html
import re
import shlex

import pytest

from tests.cli.conftest import detox  # noqa: F401

# ruff: noqa: F811


@pytest.mark.parametrize("extra", [[], ["--method", "leace", "--across-classes", "--official"]])
@pytest.mark.slow
def test_the_report_gives_the_command_that_repeats_it(detox, tmp_path, extra):
    path = tmp_path / "probes.html"
    first = detox(
        "probe", "--sample", 400, "--cap", 50, "--layers", "head", *extra, "--json", "--report", path
    )
    assert first.code == 0, first.err
    row = first.json()["results"][0]
    assert {"layer", "attribute", "held_out", "train", "shuffled", "chance"} <= row.keys()
    assert ("before" in first.json()) == bool(extra)
    page = path.read_text(encoding="utf-8")
    assert f"{row['held_out']:.1%}" in page
    words = shlex.split(html.unescape(re.search("<pre>(.*?)</pre>", page).group(1)))
    assert detox(*words[1:], "--json").json() == first.json()
    assert f"{row['held_out']:.1%}" in detox(*words[1:]).out


@pytest.mark.parametrize("words", [["--groups", "nothing"], ["--layer", "head"], ["--report", "probes.txt"]])
def test_bad_input_exits_with_2(detox, words):
    assert detox("probe", *words).code == 2
