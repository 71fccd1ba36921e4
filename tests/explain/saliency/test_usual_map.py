"""The map that the pages start with, and the pictures at the ends of an erased direction."""

import copy

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from torch import nn

from detox_core.explain.erased import erased
from detox_core.explain.saliency import placing
from detox_core.explain.saliency.explainers import EXPLAINERS, USUAL_KIND
from detox_core.explain.saliency.gradcam import fine_layer
from detox_core.explain.saliency.quick import quick_maps
from detox_core.present.markup.pictures import Explained, saliency_grid
from tests.explain.saliency.test_explainers import build, lead, uncorrected
from tests.models.test_architectures import assert_close

usual = EXPLAINERS[USUAL_KIND].maps


def edges(corrected, pictures, positive):
    """Where the first block is active: a sharp map that says nothing of the answer."""
    return corrected.segment(None, corrected.network.layers[0])(pictures).sum(dim=1)


def with_shuffled_weights(module, last):
    module, random = copy.deepcopy(module), torch.Generator().manual_seed(0)
    for layer in [part for part in module.modules() if isinstance(part, nn.Conv2d | nn.Linear)][-last:]:
        order = torch.randperm(layer.weight.numel(), generator=random)
        layer.weight.data = layer.weight.flatten()[order].view(layer.weight.shape)
    return module


def likeness(explain, module, last, pictures, part=torch.abs):
    """Rank correlation of the maps, before and after the last layers lose what they learnt."""
    trained, random = (
        part(explain(uncorrected(each, 64), pictures.clone(), 1)).flatten(1)
        for each in (module, with_shuffled_weights(module, last))
    )
    assert random.any()
    return np.mean([abs(spearmanr(*pair).statistic) for pair in zip(trained, random, strict=True)])


def test_it_passes_the_randomised_weights_check_that_an_edge_detector_fails(demo):
    module, pictures = demo.model.network.model, demo.model.inputs.tensor(demo.rows("tune")[:12])
    # Another head weighs the same few busy places, so there it is the signs that must change.
    for last, part in ((1, torch.clone), (2, torch.abs), (3, torch.abs), (4, torch.abs)):
        assert likeness(usual, module, last, pictures, part) < 0.4
        assert likeness(edges, module, last, pictures, part) > 0.8


def test_it_is_the_evidence_that_each_place_adds_on_a_finer_grid_than_grad_cam():
    module, _ = build("torchvision/resnet18")
    corrected, x = (
        uncorrected(module, 64),
        torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0)),
    )
    found = usual(corrected, x, 1)[0]
    assert found.shape == (16, 16) and EXPLAINERS["grad-cam"].maps(corrected, x, 1).shape == (1, 2, 2)
    module, step = copy.deepcopy(module).double(), torch.ones(16, 16, dtype=torch.double)
    module.layer1.register_forward_hook(lambda _, given, output: output * step)
    before, place = lead(module, x.double()), divmod(int(found.abs().argmax()), 16)
    step[place] += 1e-6
    assert float(lead(module, x.double()) - before) / 1e-6 == pytest.approx(float(found[place]), rel=0.01)


@pytest.mark.parametrize("arch", ["timm/vit_tiny_patch16_224", "timm/efficientnet_b0", "torchvision/vgg16"])
def test_other_families_get_a_map_that_is_more_than_round_off(arch):
    module, size = build(arch)
    corrected = uncorrected(module, size)
    x = torch.randn(2, 3, size, size, generator=torch.Generator().manual_seed(0))
    found = usual(corrected, x, 1)
    assert found[0].numel() >= min(196, fine_layer(corrected.network).positions - 1)
    assert found.abs().sum() > 1e-2 * lead(module, x).diff().abs()
    assert_close(usual(corrected, x[:1], 1), found[:1])


@pytest.mark.parametrize(("method", "layer"), [("leace", "head"), ("dfr", None), ("p-clarc", "block2")])
def test_a_slider_gets_the_map_of_its_own_strength(demo, method, layer):
    result, rows = demo.debias(method, layer=layer, strength=0.6), demo.rows("tune")[:3]
    expected = usual(result.corrected(), demo.model.inputs.tensor(rows), 1)
    assert_close(quick_maps(demo, rows, result), expected)
    assert not np.allclose(quick_maps(demo, rows), expected, atol=1e-3)


def test_a_device_gets_copies_and_one_that_cannot_draw_leaves_it_to_the_cpu(demo):
    corrected, pictures = demo.debias().corrected(), demo.model.inputs.tensor(demo.rows("tune")[:2])
    there, seen = placing.Placed(corrected, torch.device("meta")), []

    def draw(model, given):
        seen.append((maps := usual(model, given, 1)).device.type)
        return maps

    assert_close(placing.where_placed(there, pictures, draw), usual(corrected, pictures, 1))
    assert seen == ["meta", "cpu"]


def test_a_yes_under_an_all_blue_map_is_explained(demo):
    def grid(answer):
        versions = {"Before": Explained(np.array([answer]), np.full((1, 4, 4), -0.3))}
        return saliency_grid(demo, np.array([0]), versions)

    assert "smiling †" in grid(1) and "built-in leaning" in grid(1)
    assert "†" not in grid(0)


@pytest.mark.parametrize("method", ["p-clarc", "leace"])
def test_the_ends_of_the_erased_direction_are_the_two_groups_with_both_classes_at_each(demo, method):
    found, codes = erased(demo.debias(method).trial, "tune"), demo.grouping().codes
    for code, end in enumerate(found.ends):
        assert end.code == code and end.of_group == (codes[end.rows] == code).sum() > 0.9 * len(end.rows)
        assert end.expected < 0.6 * len(end.rows) and set(demo.dataset.labels[end.rows[:2]]) == {0, 1}


def test_ends_do_not_follow_groups_that_were_not_erased(demo):
    trial = copy.copy(demo.debias().trial)
    trial.evaluator = demo.regrouped(demo.grouping("glasses"))
    assert all(end.of_group < end.expected + 0.15 * len(end.rows) for end in erased(trial, "tune").ends)
    assert erased(demo.debias("threshold").trial, "tune") is None
