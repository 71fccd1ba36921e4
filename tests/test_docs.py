"""The manual's links lead somewhere, and its Python examples run."""

import functools
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import detox_core
from detox_core.methods import METHODS
from detox_core.studies import reconstruction
from tests.builders import SIZE, biased_module, planted_study, write_planted

ROOT = Path(__file__).parents[1]
PAGES = sorted(ROOT.glob("docs/**/*.md"))
ELSEWHERE = {"python.md"}  # run in test_own_model.py
TINY = {"perceptual": "none", "image_size": 16, "epochs": 1, "training_size": 8}


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    linked = set()
    for page in [ROOT / "README.md", *PAGES]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {file}#{anchor}"
            linked |= {target} if page.name == "README.md" else set()
    assert linked >= set(PAGES)


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    """The files that the examples name, in miniature."""
    folder, random = tmp_path_factory.mktemp("reader"), np.random.default_rng(0)
    (folder / "pictures").mkdir()
    write_planted(folder / "pictures", range(0, 3000, 47))
    planted = pd.read_csv(folder / "pictures/labels.csv")
    n, files = len(planted), [str(folder / "pictures" / name) for name in planted["file"]]
    table = pd.DataFrame({"file": files, "gender": planted["badge"], "region": planted["badge"]})
    table = table.assign(
        older=planted["label"],
        ill=planted["label"],
        score=0.6 * random.random(n) + 0.4 * (planted["label"] == "yes"),
    )
    table.to_csv(folder / "labels.csv", index=False)
    faces = table[["file", "gender"]].assign(age=np.resize(["3-9", "10-19"], n), race=planted["label"])
    (folder / "data/fairface").mkdir(parents=True)
    for name, part in (("train", faces.iloc[n // 3 :]), ("val", faces.iloc[: n // 3])):
        part.to_csv(folder / f"data/fairface/fairface_label_{name}.csv", index=False)
    (folder / "fitzpatrick17k/images").mkdir(parents=True)
    hashes = [f"{row:032x}" for row in range(n)]
    for name, file in zip(hashes, files, strict=True):
        shutil.copy(file, folder / f"fitzpatrick17k/images/{name}.jpg")
    skin = pd.DataFrame({"md5hash": hashes, "fitzpatrick_scale": np.resize([1, 6], n)})
    levels = dict.fromkeys(
        ("label", "nine_partition_label", "three_partition_label"), np.resize(list("aabb"), n)
    )
    skin.assign(**levels).to_csv(folder / "fitzpatrick17k/fitzpatrick17k.csv", index=False)
    return folder


def earlier_steps(page):
    """What a page's examples take for granted."""
    if page == "export.md":
        detox_core.Study().debias().save("corrected")
        planted_study().debias().save_program("model.pt2")
        return {"detox_core": detox_core, "torch": torch, "batch": torch.zeros(2, 3, SIZE, SIZE)}
    if page == "saved-studies.md":
        spec = detox_core.Spec(data="labels.csv", target="ill", groups="region", scores="score")
        return {"study": detox_core.Study(spec)}
    return {"model": biased_module()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.name not in ELSEWHERE], ids=lambda p: p.name
)
def test_the_examples_run(page, readers_folder, monkeypatch, request):
    if any("timm/" in example or "PRESET_BACKBONES" in example for example in examples(page)):
        request.getfixturevalue("reference_model")  # skips where the hub cannot be reached
    monkeypatch.chdir(readers_folder)
    monkeypatch.setattr(reconstruction, "VaeSettings", functools.partial(reconstruction.VaeSettings, **TINY))
    methods, given = dict(METHODS), earlier_steps(page.name)
    try:
        for example in examples(page):
            names = dict(given)
            exec(example, names)
            assert names.keys() - given.keys() - {"__builtins__"}
    finally:
        METHODS.clear()
        METHODS.update(methods)
