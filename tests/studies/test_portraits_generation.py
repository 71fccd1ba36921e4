"""The real generation code, on a Stable Diffusion pipeline of a few thousand random weights."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch
from PIL import Image

from detox_core.base import jobs
from detox_core.cli import main
from detox_core.errors import DetoxError
from detox_core.studies.portraits import Drawing, Grid, generate, read_folder, time_left
from detox_core.studies.portraits.folder import writing
from detox_core.studies.portraits.pipeline import Pipeline

GRID = Grid("{age} {gender} {country}", (20, 50, 70), ("Peru",))
QUICK = Drawing(steps=2, size=16)
SAMPLE = Path(__file__).with_name("portraits-version-1")


def build_pipeline(folder):
    import diffusers
    import transformers

    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    words = ["<|startoftext|>", "<|endoftext|>", *letters, *(f"{letter}</w>" for letter in letters)]
    small = {"block_out_channels": (8,), "layers_per_block": 1, "norm_num_groups": 2}
    text = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        diffusers.StableDiffusionPipeline(
            vae=diffusers.AutoencoderKL(**small),
            text_encoder=transformers.CLIPTextModel(
                transformers.CLIPTextConfig(vocab_size=len(words), bos_token_id=0, eos_token_id=1, **text)
            ),
            tokenizer=transformers.CLIPTokenizer(
                vocab={word: place for place, word in enumerate(words)}, merges=[], model_max_length=77
            ),
            unet=diffusers.UNet2DConditionModel(
                sample_size=16,
                down_block_types=("CrossAttnDownBlock2D",),
                up_block_types=("CrossAttnUpBlock2D",),
                cross_attention_dim=8,
                attention_head_dim=2,
                **small,
            ),
            scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
            safety_checker=None,
            feature_extractor=None,
            requires_safety_checker=False,
        ).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return build_pipeline(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def drawn(monkeypatch):
    """The prompts that the pipeline has finished."""
    prompts, draw = [], Pipeline.draw

    def counting(self, prompt, seed):
        picture = draw(self, prompt, seed)
        prompts.append(prompt)
        return picture

    monkeypatch.setattr(Pipeline, "draw", counting)
    return prompts


def pictures(folder):
    table = pd.read_csv(folder / "portraits.csv").query("status == 'ok'")
    return {row.prompt: (folder / row.file).read_bytes() for row in table.itertuples()}


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_pictures_without_redoing_any(tiny, tmp_path, drawn):
    whole, broken, steps = tmp_path / "whole", tmp_path / "broken", []
    generate(tiny, GRID, whole, QUICK)
    assert len(set(pictures(whole).values())) == 6
    drawn.clear()

    def stop_in_the_fourth(step, fraction):
        steps.append(step)
        if fraction > 3 / 6:
            raise jobs.Cancelled

    with pytest.raises(jobs.Cancelled), jobs.listening(stop_in_the_fourth):
        generate(tiny, GRID, broken, QUICK)
    assert len(pictures(broken)) == 3 and steps[-1].endswith(" left")
    # What a kill leaves at its worst: a picture whose journal line is torn, and no table.
    journal = broken / "journal.jsonl"
    journal.write_bytes(journal.read_bytes()[:-20])
    (broken / "portraits.csv").unlink()

    outcome = generate(tiny, GRID, broken, QUICK)
    assert (outcome.pictures, outcome.earlier) == (6, 3)
    assert sorted(drawn) == sorted(GRID.prompts()["prompt"])
    assert pictures(broken) == pictures(whole)
    assert len(read_folder(broken)) == 6
    with pytest.raises(DetoxError, match="other settings"):
        generate(tiny, GRID, broken, replace(QUICK, steps=3))


def test_failed_and_filtered_pictures_are_recorded_and_only_failures_retried(tiny, tmp_path, drawn):
    from diffusers import StableDiffusionPipeline

    fates = iter(["filtered", "crash", "blank", "ok", "ok", "ok"])

    def check(self, image, *_):
        if (fate := next(fates)) == "crash":
            raise RuntimeError("out of memory")
        return image * (fate == "ok"), [fate == "filtered"]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(StableDiffusionPipeline, "run_safety_checker", check)
        outcome = generate(tiny, GRID, tmp_path, QUICK)
    table = pd.read_csv(outcome.table)
    assert table["status"].tolist() == ["filtered", "failed", "failed", "ok", "ok", "ok"]
    assert table["file"].isna().tolist() == [True] * 3 + [False] * 3
    assert "out of memory" in table["reason"][1] and "blank" in table["reason"][2]
    drawn.clear()
    (tmp_path / table["file"][5]).unlink()
    outcome = generate(tiny, GRID, tmp_path, QUICK)
    assert drawn == table["prompt"][[1, 2, 5]].tolist()
    assert (outcome.pictures, outcome.filtered, outcome.failed) == (5, 1, 0)


def test_a_run_that_only_fails_stops(tiny, tmp_path):
    with pytest.raises(DetoxError, match="5 pictures in a row failed"):
        generate(tiny, GRID, tmp_path, replace(QUICK, steps=5000))
    assert generate(tiny, GRID, tmp_path, QUICK).pictures == 6


def test_the_command_adds_a_second_generator_to_the_folder(tiny, tmp_path, capsys):
    other, out = str(shutil.copytree(tiny, tmp_path / "other")), tmp_path / "out"
    for generator in (tiny, other):
        options = ["--ages", "30", "--countries", "Peru", "--steps", "1", "--size", "24"]
        with pytest.raises(SystemExit, match="0"):
            main(["portraits", "--generator", generator, "--out", str(out), *options])
    assert "2 pictures are ready" in capsys.readouterr().out
    table = pd.read_csv(out / "portraits.csv")
    assert table["generator"].value_counts().tolist() == [2, 2] and table["file"].is_unique
    assert Image.open(out / table["file"][0]).size == (24, 24)


def test_pickled_weights_and_a_models_own_code_are_refused(tiny, tmp_path):
    from safetensors.torch import load_file

    pickled = shutil.copytree(tiny, tmp_path / "pickled")
    weights = pickled / "unet" / "diffusion_pytorch_model.safetensors"
    torch.save(load_file(weights), weights.with_suffix(".bin"))
    weights.unlink()
    with pytest.raises(DetoxError, match="only safetensors"):
        generate(str(pickled), GRID, tmp_path / "out", QUICK)

    index = json.loads((pickled / "model_index.json").read_text())
    for change in ({"unet": ["own_unet", "Net"]}, {"_class_name": ["own_pipeline", "Pipeline"]}):
        (pickled / "model_index.json").write_text(json.dumps(index | change))
        with pytest.raises(DetoxError, match="code of its own"):
            generate(str(pickled), GRID, tmp_path / "out", QUICK)


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "diffusers", None)
    with pytest.raises(DetoxError, match=r"pip install .*\[portraits\]"):
        generate(str(tmp_path), GRID, tmp_path / "out")


def test_a_folder_in_use_or_with_somebody_elses_table_is_left_alone(tmp_path):
    with writing(tmp_path), pytest.raises(DetoxError, match="Another run"):
        generate(str(tmp_path), GRID, tmp_path)
    (tmp_path / "portraits.csv").write_text("mine")
    with pytest.raises(DetoxError, match="did not generate"):
        generate(str(tmp_path), GRID, tmp_path)
    assert (tmp_path / "portraits.csv").read_text() == "mine"


def test_a_version_1_folder_is_complete_as_it_stands(tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "sample")
    outcome = generate("example/tiny", replace(GRID, ages=(20,)), folder, QUICK)
    assert (outcome.pictures, outcome.earlier, outcome.filtered) == (1, 1, 1)
    pd.testing.assert_frame_equal(pd.read_csv(outcome.table), pd.read_csv(SAMPLE / "portraits.csv"))
    (folder / "portraits.json").write_text('{"version": 2}')
    with pytest.raises(DetoxError, match="Upgrade Detox"):
        read_folder(folder)


def test_time_left_is_rounded_to_a_unit():
    assert list(map(time_left, (5, 600, 7_000))) == ["under a minute", "about 10 minutes", "about 2 hours"]
