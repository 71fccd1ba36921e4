import numpy as np
import pytest
import torch
from torch import nn

from detox_core.correction import Correction
from detox_core.explain.saliency.gradcam import first_layer_needed, grad_cam, map_layer
from detox_core.models.corrected import Corrected
from tests.builders import LAYERS, biased_module, plain_forward, planted_dataset, planted_study, study_of

CASES = [*((method, layer) for method in ("p-clarc", "leace") for layer in LAYERS), ("dfr", None)]


def hooks(module):
    kinds = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
    return sum(len(getattr(part, kind)) for part in module.modules() for kind in kinds)


def edited_by_hand(correction, strength):
    """The biased module with the edit written out in a hook."""
    module, edit = biased_module(), correction.edit
    removal, centre = (torch.tensor(part).float() for part in (edit.left @ edit.right, edit.centre))
    if correction.layer == "head":
        module.fc.register_forward_pre_hook(lambda _, h: h[0] - strength * (h[0] - centre) @ removal.T)
    else:
        module.get_submodule(correction.layer).register_forward_hook(
            lambda _, __, h: h - strength * torch.einsum("dc,nchw->ndhw", removal, h - centre[:, None, None])
        )
    return module


def maps(study, corrected, rows):
    return grad_cam(corrected, study.model.store.whole(first_layer_needed(corrected), rows), 1)


@pytest.mark.parametrize(("method", "layer"), CASES)
def test_cached_results_equal_a_plain_forward_pass(method, layer):
    study = planted_study("tint")
    result, rows = study.debias(method, layer=layer, strength=0.7), study.rows("tune")
    cached = result.trial.logits("tune", 0.7)
    for batch_size in (1, 7, 300):
        np.testing.assert_allclose(plain_forward(result.model, study, rows, batch_size), cached, atol=1e-3)
    assert np.abs(cached - plain_forward(biased_module(), study, rows)).max() > 0.1


@pytest.mark.parametrize("batch_size", [1, 7, 128])
def test_stored_activations_do_not_depend_on_the_batch_size(batch_size, tmp_path):
    study, rows, module = planted_study(cache_root=tmp_path), np.arange(30), biased_module()
    study.model.store.batch_size = batch_size
    np.testing.assert_allclose(study.logits(rows), plain_forward(module, study, rows), atol=1e-3)
    expected = plain_forward(module.block1, study, rows)
    np.testing.assert_allclose(study.model.store.whole("block1", rows), expected, atol=1e-5)


@pytest.mark.parametrize("layer", LAYERS)
def test_outputs_and_gradients_equal_those_of_the_edit_written_out(layer):
    study = planted_study("tint")
    result = study.debias("leace", layer=layer, strength=0.7)
    pictures = study.model.store.inputs.tensor(range(8)).requires_grad_()
    outputs = [
        m(pictures) for m in (result.model, edited_by_hand(result.trial.correction, 0.7), biased_module())
    ]
    ours, by_hand, unedited = (torch.autograd.grad(out[:, 1].sum(), pictures)[0] for out in outputs)
    torch.testing.assert_close(outputs[0], outputs[1], atol=1e-3, rtol=0)
    torch.testing.assert_close(ours, by_hand, atol=1e-5, rtol=1e-3)
    assert (ours - unedited).norm() > 0.1 * unedited.norm()


@pytest.mark.parametrize("layer", ["block1", "head"])
def test_grad_cam_follows_its_formula(layer):
    study, rows = planted_study(), np.arange(6)
    result = study.debias("leace", layer=layer)
    module, seen = edited_by_hand(result.trial.correction, 1.0), []
    module.block3.register_forward_hook(lambda _, __, h: seen.append(h))
    logits = module(study.model.store.inputs.tensor(rows))
    (gradient,) = torch.autograd.grad((logits[:, 1] - logits[:, 0]).sum(), seen)
    expected = (gradient.mean(dim=(2, 3), keepdim=True) * seen[0]).sum(dim=1).detach()
    np.testing.assert_allclose(maps(study, result.corrected(), rows), expected, atol=1e-4)


def test_grad_cam_shows_the_badge_before_and_not_after():
    study = planted_study()
    rows = study.rows("test")[:400]
    marked = np.asarray(study.dataset.attributes["badge"])[rows] == "marked"

    def pull_of_badge(corrected):
        corner = maps(study, corrected, rows)[:, 2:, 2:].mean(axis=(1, 2))
        return corner[marked].mean() - corner[~marked].mean()

    assert map_layer(study.model.network).name == "block3"
    before = pull_of_badge(Corrected(study.model.network, Correction(), 0))
    assert abs(pull_of_badge(study.debias("leace").corrected())) < before / 4


def test_the_shared_model_keeps_its_weights_and_gains_no_hooks():
    module = biased_module()
    study = study_of(planted_dataset(), module)
    for method, layer in CASES:
        result = study.debias(method, layer=layer)
        maps(study, result.corrected(), np.arange(2))
        assert hooks(result.model) == 0
        for parameter in result.model.parameters():
            nn.init.zeros_(parameter)
    assert hooks(module) == hooks(study.model.network.segment(None, None)) == 0
    assert hooks(edited_by_hand(study.debias().trial.correction, 1)) == 1
    torch.testing.assert_close(module.state_dict(), biased_module().state_dict(), atol=0, rtol=0)
