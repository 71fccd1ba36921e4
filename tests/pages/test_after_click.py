"""An address alone opens no new file and starts no download."""

import pytest

from detox_core.errors import DetoxError
from detox_core.spec import DEMO
from detox_core.studies import probes
from detox_core.study import Study
from pages.widgets import research, sticky
from tests.release.test_addresses import visit


@pytest.fixture
def touched(monkeypatch):
    """What the pages tried to open. Nothing is opened."""
    tried, real_source = [], research.open_source

    def refuse(what):
        tried.append(what)
        raise DetoxError("Stopped by the test.")

    monkeypatch.setattr(sticky, "_allowed", {DEMO})
    monkeypatch.setattr(
        research, "open_source", lambda path: real_source(path) if path == DEMO else refuse(path)
    )
    monkeypatch.setattr(probes.Subject, "open", lambda spec: refuse(spec.model))
    monkeypatch.setattr(probes.Subject, "of", lambda study, backbone, **_: refuse(backbone))
    monkeypatch.setattr(Study, "discover", lambda study, phrases: refuse(" ".join(phrases)))
    return tried


@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "button"),
    [
        ("/representations?other_pictures=true&probed_path={}", "Open"),
        ("/representations?other_pictures=true&probed_path=demo&probed_backbones={}", "Open"),
        ("/representations?probed_models={}", "Open"),
        ("/reconstruction?vae_data=own&vae_path={}", "Open"),
        ("/portraits?own_portraits=true&portraits_path={}", "Open"),
        ("/portraits?own_portraits=true&portraits_path={}", "Estimate ages"),
        ("/discover?with_words=true&words={}", "Try the phrases now"),
    ],
)
def test_the_form_is_filled_and_waits_for_a_click_that_outlasts_a_reload(touched, tmp_path, address, button):
    app = visit(address.format(name := str(tmp_path / "theirs")))
    assert name not in touched and name in str(app.query_params)
    next(found for found in app.button if found.label == button).click().run()
    assert name in touched
    reloaded = visit(address.format(name))
    assert not {"Open", "Try the phrases now"} & {found.label for found in reloaded.button}
    assert "Stopped by the test" in reloaded.error[0].value
