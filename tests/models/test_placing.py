"""A second CPU device stands in for a GPU: what runs there is a copy, as it would be on one."""

import numpy as np
import pytest
import torch

from detox_core.base import device
from detox_core.explain.saliency.placing import Placed
from detox_core.methods import training
from detox_core.models.network import extraction
from tests.builders import planted_study


@pytest.mark.parametrize("method", ["finetune", "zhang", "p-clarc"])
def test_a_deep_correction_on_another_device_equals_the_one_on_the_cpu(method, monkeypatch):
    monkeypatch.setattr(training, "_MOST_STEPS", 6)

    def corrected():
        study = planted_study()
        digest = study.model.network.digest
        logits = study.debias(method, layer="block2").trial.logits("tune", 1)
        del study.model.network.body_digest
        assert study.model.network.digest == digest
        return logits, study.logits(study.rows("tune"))

    (expected, original), used = corrected(), []
    monkeypatch.setattr(extraction, "chosen_device", lambda _: used.append(1) or torch.device("cpu", 1))
    monkeypatch.setattr(device, "layout_on", lambda *_: torch.contiguous_format)
    np.testing.assert_allclose(corrected()[0], expected, atol=0.02)
    assert used
    assert not np.allclose(expected, original, atol=0.02) or method == "zhang"


def test_maps_are_drawn_in_the_layout_that_the_device_needs(monkeypatch):
    corrected, pictures = planted_study().debias().corrected(), torch.zeros(2, 3, 16, 16)

    def contiguous():
        weight = next(Placed(corrected, torch.device("cpu", 1)).segment(None, None).parameters())
        return weight.is_contiguous(), corrected.network.prepare(pictures).is_contiguous()

    assert contiguous() == (False, False)
    monkeypatch.setattr(device, "layout_on", lambda *_: torch.contiguous_format)  # As on MPS.
    assert contiguous() == (True, True)
