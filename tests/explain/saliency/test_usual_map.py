"""The map that the pages start with, and the pictures at the ends of an erased direction."""

import copy
import io

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import spearmanr
from torch import nn

from detox_core.correction import Correction
from detox_core.explain.erased import erased
from detox_core.explain.gallery import telling_rows
from detox_core.explain.saliency import placing
from detox_core.explain.saliency.explainers import EXPLAINERS, USUAL_KIND
from detox_core.explain.saliency.gradcam import average, from_views, map_layer, views
from detox_core.explain.saliency.overlay import taken_away
from detox_core.explain.saliency.shown import Shown
from detox_core.present.markup import MapGrid, evidence_moved
from detox_core.result import Result
from tests.explain.saliency.test_explainers import build, lead, uncorrected
from tests.models.test_architectures import assert_close

usual = EXPLAINERS[USUAL_KIND].maps


def centred(corrected, pictures, positive):
    """As a study draws it: from the average picture."""
    seen = views(corrected, pictures, cut := map_layer(corrected.network))
    return from_views(corrected, seen, positive, average(cut, seen[:, 0]), cut)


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
        assert likeness(centred, module, last, pictures, part) < 0.4
        assert likeness(edges, module, last, pictures, part) > 0.8


def test_a_coarse_grid_is_doubled_and_still_adds_up_to_the_pictures_own_evidence():
    module, _ = build("torchvision/resnet18")
    x = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    expected = lead(module, x) - lead(module, 0 * x)
    found = usual(uncorrected(module, 64), x, 1)
    assert found.shape == (2, 4, 4) and (found[:, 0, 0] != found[:, 0, 1]).all()
    assert_close(found.mean(dim=(1, 2)), expected)


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["timm/vit_tiny_patch16_224", "timm/efficientnet_b0", "torchvision/vgg16"])
def test_other_families_get_a_map_that_is_more_than_round_off(arch):
    module, size = build(arch)
    corrected = uncorrected(module, size)
    x = torch.randn(2, 3, size, size, generator=torch.Generator().manual_seed(0))
    found = usual(corrected, x, 1)
    assert found.abs().mean() > 1e-2 * lead(module, x).diff().abs()
    assert_close(usual(corrected, x[:1], 1), found[:1])


@pytest.mark.parametrize(("method", "layer"), [("leace", "head"), ("dfr", None), ("p-clarc", "block2")])
def test_a_maps_mean_is_the_right_answers_lead_over_an_average_picture_at_any_strength(demo, method, layer):
    result, rows = demo.debias(method, layer=layer, strength=0.6), demo.rows("tune")[:12]
    shown, signs = Shown.of_rows(demo, rows), 2 * demo.dataset.labels[rows] - 1
    leads, typical = (np.diff(result.trial.logits_of(own, 0.6))[:, 0] for own in (rows, shown._typical))
    expected = 2 * signs * (leads - typical.mean()) / typical.std()
    np.testing.assert_allclose(shown.maps(result).mean(axis=(1, 2)), expected, atol=0.01)
    assert not np.allclose(shown.maps().mean(axis=(1, 2)), expected, atol=0.01)


def test_a_device_gets_copies_and_one_that_cannot_draw_leaves_it_to_the_cpu(demo):
    corrected, pictures = demo.debias().corrected(), demo.model.inputs.tensor(demo.rows("tune")[:2])
    there, seen = placing.Placed(corrected, torch.device("meta")), []

    def draw(model, given):
        seen.append((maps := usual(model, given, 1)).device.type)
        return maps

    assert_close(placing.where_placed(there, pictures, draw), usual(corrected, pictures, 1))
    assert seen == ["meta", "cpu"]


def test_a_head_of_any_scale_gets_the_same_maps_so_no_row_is_left_blank(demo):
    shown, louder = Shown.of_rows(demo, telling_rows(demo, "tune", 6)), copy.copy(demo.debias().trial)
    weights = {name: 50 * own for name, own in demo.model.outline.head_values().parameters.items()}
    louder.correction = Correction(layer="head", weights=weights)
    np.testing.assert_allclose(shown.maps(Result(louder, 1.0)), shown.maps(), atol=1e-2)
    grid = MapGrid(shown)
    for result in (None, demo.debias("dfr"), demo.debias("leace"), Result(louder, 1.0)):
        opacities = [np.asarray(cell.tint.convert("RGBA"))[..., 3] for cell in grid.cells(result)[0]]
        assert np.median(np.max(opacities, axis=(1, 2))) > 128 > np.mean(opacities)


def test_a_picture_that_taught_a_correction_is_drawn_by_the_copy_that_answers_for_it(demo):
    result, rows = demo.debias("dfr", refit=True), demo.rows("tune")[:12]
    shown = Shown.of_rows(demo, rows)
    for left_out, other in result.trial.stand_ins:
        inside = np.isin(rows, left_out)
        np.testing.assert_allclose(
            shown.maps(result)[inside], shown.maps(Result(other, 1.0))[inside], atol=1e-3
        )
    assert not np.allclose(shown.maps(result), shown._scaled(result), atol=0.01)


def test_the_sentence_names_the_neckties_place_only_where_the_colour_left_it(demo):
    assert "away from the necktie's place" in evidence_moved(demo.debias(), USUAL_KIND, "tune")
    for idle in (demo.debias("threshold"), demo.debias(strength=0.01)):
        assert "did not clearly move" in evidence_moved(idle, USUAL_KIND, "tune")


def test_the_slide_holds_each_rows_maps_whatever_its_name(demo):
    grid, versions = MapGrid.of(demo, telling_rows(demo, "tune", 6)), {"<a> & \x07": None, "b": demo.debias()}
    slide = np.asarray(Image.open(io.BytesIO(grid.slide(versions, {"b": ["1 < 2"]}, ""))).convert("RGB"), int)
    orange = (slide[..., 0] - slide[..., 2] > 90).sum(axis=1)
    before, after = (orange[top : top + 300].sum() for top in (404, 760))
    assert before > 2 * after and before > 3000


def test_only_colour_that_is_gone_counts_as_taken_away():
    before, after = np.array([-3.0, -3, -3, 2, 0]), np.array([-1.0, -4, 5, 0.5, 1])
    assert taken_away(before, after).tolist() == [-2, 0, -3, 1.5, 0]


def test_an_answer_that_goes_against_its_colours_is_explained(demo):
    rows = demo.rows("tune")
    surest = rows[np.argsort(np.diff(demo.logits(rows))[:, 0])[:1]]
    assert "†" not in MapGrid.of(demo, surest).html({"Before": None})
    assert "† This answer" in MapGrid.of(demo.at(1e-12), surest).html({"Before": None})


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
