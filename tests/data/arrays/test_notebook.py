"""What a notebook shows."""

import html
import re
from pathlib import Path

import nbformat
import pytest
from IPython.core.formatters import DisplayFormatter

import detox_core
from detox_core import Study

EXAMPLE = Path(__file__).parents[3] / "docs/guide/example.ipynb"
MARKUP = "<img src=x onerror=alert(1)>"


def displayed(value):
    """As Jupyter asks for it. A view that fails is absent."""
    forms = DisplayFormatter().format(value)[0]
    return forms["text/plain"], forms["text/html"]


@pytest.mark.slow
def test_the_example_notebook_runs():
    notebook, names, shown = nbformat.read(EXAMPLE, 4), {}, []
    nbformat.validate(notebook)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        assert not cell.outputs and cell.execution_count is None
        *first, last = cell.source.splitlines()
        exec("\n".join(first), names)
        if " = " in last:
            exec(last, names)
        else:
            shown.append(displayed(eval(last, names)))
    kinds = [text.lstrip("<").split()[0] for text, _ in shown]
    assert kinds == ["Audit", "Study", "Result", "Comparison", "Passed."]
    assert [page.count('class="dx-chart"') for _, page in shown] == [1, 0, 1, 1, 0]
    assert names["audit"].summary() in html.unescape(shown[0][1])
    assert names["result"].before.gap("equalized_odds").low > 0.2


def test_views_keep_text_as_text_fetch_nothing_and_show_the_warnings(frame):
    frame = frame.replace({"north": MARKUP, "no": f"{MARKUP}no"}).assign(other=frame["score"] ** 2)
    frame.loc[0, "score"], frame.loc[1:9, "region"] = None, "unknown"
    study = Study(
        frame.rename(columns={"region": f"a{MARKUP}"}),
        target="ill",
        groups=f"a{MARKUP}",
        scores="score",
        skew=0.6,
    )
    result = study.debias()
    values = [study, study.audit(), result, result.after, result.change(), study.compare(["threshold"])]
    for value in (*values, study.diff("other"), study.check(max_gap=0.1), study.discover()):
        text, page = displayed(value)
        assert MARKUP not in page and not re.search('<script|(src|href)="(?!data:)', page), text
        assert re.search('dx-caution">A skew[^<]*&lt;img', page), text
        assert "1 because the score is empty" in page or isinstance(value, detox_core.Check), text
    for value in (*values, study.spec, study.dataset, values[-1].recommended):
        assert len(repr(value)) < 260 and "\n" not in repr(value)


def test_showing_a_study_does_not_run_the_model(monkeypatch):
    from tests.builders import planted_study

    study = planted_study()
    monkeypatch.setattr(type(study.model), "logits", lambda *_: pytest.fail("The model ran."))
    assert all("a tiny network" in form for form in displayed(study))
