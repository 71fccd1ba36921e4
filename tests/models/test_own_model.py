import copy
import gc
import re
import tempfile
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, WeightedRandomSampler

from detox_core import DetoxError, debias

ROWS = 600
LABELS, GROUPS = torch.arange(ROWS) % 2, torch.arange(ROWS) // 2 % 2
# The first channel shows the label, and the second the group.
IMAGES = torch.randn(ROWS, 3, 8, 8, generator=torch.Generator().manual_seed(0))
IMAGES[:, :2] += torch.stack([LABELS, GROUPS], dim=1)[:, :, None, None] * 2.0 - 1


def biased_model():
    model = nn.Sequential(
        nn.Conv2d(3, 3, 1, bias=False),
        nn.BatchNorm2d(3),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(3, 2, bias=False),
    )
    model[0].weight.data = torch.eye(3)[:, :, None, None]
    model[-1].weight.data = torch.tensor([[0.0, 0, 0], [1, 2, 0]])
    return model


def loader(attribute=GROUPS, **options):
    return DataLoader(list(zip(IMAGES, LABELS, attribute, strict=True)), batch_size=64, **options)


def gaps(result):
    return [audit.gap("equalized_odds").value for audit in (result.before, result.after)]


@pytest.mark.parametrize("method", ["p-clarc", "leace", "dfr"])
def test_the_planted_bias_goes_and_the_model_gives_the_reported_counts(method):
    result = debias(biased_model(), loader(), method)
    assert gaps(result) == pytest.approx([1, 0], abs=0.1)
    study = result.evaluator
    rows = study.samples.names[study.rows("test")].astype(int)
    for model, audit in ((biased_model().eval(), result.before), (result.model, result.after)):
        cells = GROUPS[rows] * 4 + LABELS[rows] * 2 + model(IMAGES[rows]).argmax(dim=1)
        assert cells.bincount(minlength=8).tolist() == audit.counts.ravel().tolist()


@pytest.mark.parametrize("wrap", [lambda m: m, nn.DataParallel, lambda m: torch.compile(m, backend="eager")])
def test_the_users_model_is_untouched(wrap):
    model = biased_model().double()
    model[0].requires_grad_(False)
    state = copy.deepcopy(model.state_dict())
    result = debias(wrap(model), loader(), "dfr")
    for parameter in result.model.parameters():
        parameter.data.zero_()
    assert gaps(result) == pytest.approx([1, 0], abs=0.1)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert all(module.training and not module._forward_hooks for module in model.modules())
    assert [parameter.requires_grad for parameter in model.parameters()] == [False, True, True, True]


def test_shuffling_changes_nothing_but_the_seed_does():
    def figures(seed, **options):
        result = debias(biased_model(), loader(**options), seed=seed)
        return result.model(IMAGES).tolist(), result.to_dict()

    assert figures(0, shuffle=True, generator=torch.Generator().manual_seed(1)) == figures(0) != figures(1)


def test_an_augmenting_stream_is_read_once():
    random = torch.Generator().manual_seed(0)
    stream = (
        (images + 0.1 * torch.randn(images.shape, generator=random), labels[:, None].float(), groups)
        for images, labels, groups in loader(shuffle=True, generator=random)
    )
    assert gaps(debias(biased_model(), stream)) == pytest.approx([1, 0], abs=0.1)


NAMES = [("near", "far")[group] for group in GROUPS]
SITES = torch.arange(ROWS) // 4 % 3


@pytest.mark.parametrize(
    ("attribute", "first", "size"),
    [
        (NAMES, {"attribute": "far"}, 2),
        (GROUPS.float()[:, None], {"attribute": "0"}, 2),
        (torch.stack([GROUPS, SITES], dim=1), {"attribute_0": "0", "attribute_1": "0"}, 6),
        (list(zip(NAMES, SITES, strict=True)), {"attribute_0": "far", "attribute_1": "0"}, 6),
        (
            [{"side": a, "site": b} for a, b in zip(NAMES, SITES, strict=True)],
            {"side": "far", "site": "0"},
            6,
        ),
    ],
)
def test_every_form_of_attribute(attribute, first, size):
    result = debias(biased_model(), loader(attribute))
    groups = result.after.to_dict()["groups"]
    assert (groups[0]["group"], len(groups)) == (first, size)
    assert gaps(result) == pytest.approx([1, 0], abs=0.1)


def test_dropped_and_repeated_images_are_told_of_and_never_leak_into_test():
    with pytest.warns(UserWarning, match="576 of its 600"):
        debias(biased_model(), loader(drop_last=True))
    sampler = WeightedRandomSampler([1] * ROWS, ROWS, generator=torch.Generator().manual_seed(0))
    with pytest.warns(UserWarning, match="copy of an earlier picture"):
        study = debias(biased_model(), loader(sampler=sampler)).evaluator
    fit, test = ({study.model.store.inputs.digest(row) for row in study.rows(s)} for s in ("fit", "test"))
    assert not fit & test


@pytest.mark.parametrize(
    ("batches", "remedy"),
    [
        ([], "no images"),
        ([(IMAGES, LABELS)], "image, label, attribute"),
        ([(IMAGES[0], LABELS[0], GROUPS[0])], "DataLoader"),
        ([(IMAGES / 0, LABELS, GROUPS)], "NaN"),
        ([(IMAGES, LABELS, GROUPS), (IMAGES[..., :4], LABELS, GROUPS)], "Resize"),
        ([(IMAGES, LABELS * 2 - 1, GROUPS)], "class number"),
        ([(IMAGES, NAMES, GROUPS)], "class number"),
        ([(IMAGES, LABELS * 0, GROUPS)], "every class"),
        ([(IMAGES, LABELS, GROUPS[:5])], "600 values"),
        ([(IMAGES, LABELS, LABELS)], "determine the target"),
        ([(IMAGES[:, :2], LABELS, GROUPS)], "does not run"),
    ],
)
def test_bad_batches_are_refused(batches, remedy):
    with pytest.raises(DetoxError, match=remedy):
        debias(biased_model(), batches)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize(
    ("spoil", "remedy"),
    [
        (torch.jit.script, "TorchScript"),
        (lambda m: m.to("meta"), "no weights"),
        (nn.Module.state_dict, "Module"),
    ],
)
def test_unusable_models_are_refused(spoil, remedy):
    with pytest.raises(DetoxError, match=remedy):
        debias(spoil(biased_model()), loader())


def test_temporary_files_last_as_long_as_the_result(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    result = debias(biased_model(), loader())
    model = result.model
    assert len(list(tmp_path.glob("detox-*"))) == 1
    del result
    gc.collect()
    assert not list(tmp_path.glob("detox-*"))
    assert (model(IMAGES).argmax(dim=1) == LABELS).all()


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    manual = "".join(
        (root / name).read_text(encoding="utf-8") for name in ("README.md", "docs/reference/python.md")
    )
    rows = [
        f"{('no', 'yes')[label]},{name},{score:.4f}"
        for label, name, score in zip(LABELS, NAMES, IMAGES[:, :2].mean((1, 2, 3)).sigmoid(), strict=True)
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["ill,region,score", *rows]))
    monkeypatch.chdir(tmp_path)
    names = {"model": biased_model(), "dataloader": loader(), "images": IMAGES}
    for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(example, names)
    assert names["audit"].n == ROWS
    assert (names["logits"].argmax(dim=1) == LABELS).all()
