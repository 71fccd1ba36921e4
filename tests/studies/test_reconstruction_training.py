import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from detox_core.base import scheduler
from detox_core.base.device import chosen_device
from detox_core.errors import DetoxError
from detox_core.models.formats import hub_files, published
from detox_core.models.formats.loaded_module import LoadedModule
from detox_core.models.preprocessing import Preprocessing
from detox_core.spec import Spec
from detox_core.studies.reconstruction import Experiment, Tones, VaeSettings, load_tones, read_run
from detox_core.studies.reconstruction.vae import PerceptualLoss, Vae, kl_divergence
from pages.state.kinds import LONG
from tests.base.test_jobs import Tab
from tests.cli.conftest import detox  # noqa: F401

# ruff: noqa: F811

TINY = VaeSettings(perceptual="none", image_size=16, epochs=1, training_size=8)
TINY_FLAGS = ["--perceptual", "none", "--image-size", 16, "--epochs", 1, "--training-size", 8]
TYPES = [1, 2] * 21 + [5, 6] * 12 + [3, 4, 4, -1, ""]
COPIES = {1: 0, 2: 0, 43: 42, 44: 3}  # the last is one picture filed under both tones


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Light pictures are mostly of a rash, and dark ones mostly of a mole."""
    folder, generator = tmp_path_factory.mktemp("skin"), np.random.default_rng(0)
    lines = []
    for row, skin in enumerate(TYPES):
        dark = skin in (5, 6)
        pixels = generator.normal(60 if dark else 200, 8, (16, 16, 3)).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{row}.png")
        if row in COPIES:
            shutil.copy(folder / f"{COPIES[row]}.png", folder / f"{row}.png")
        lines.append((f"{row}.png", skin, "mole" if dark == (row % 4 > 0) else "rash"))
    pd.DataFrame(lines, columns=["file", "fitzpatrick", "illness"]).to_csv(folder / "skin.csv", index=False)
    return folder / "skin.csv"


@pytest.fixture(scope="module")
def data(table):
    return load_tones(Spec(data=str(table)), Tones(conditions=("illness",)))


@pytest.fixture(autouse=True)
def empty_cache_on_cpu(monkeypatch, tmp_path):
    monkeypatch.setenv("DETOX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DETOX_DEVICE", "cpu")
    # Steps this small spend longer waking a second thread than computing.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_middle_and_unknown_types_are_left_out_and_counted(data):
    assert data.table["tone"].value_counts().to_dict() == {"light": 42, "dark": 24}
    assert data.intake.excluded["reason"].value_counts().to_dict() == {
        "'fitzpatrick' is neither light nor dark": 3,
        "'fitzpatrick' is unknown": 2,
    }


def test_any_two_way_grouping_serves_once_its_values_are_named(table):
    found = load_tones(Spec(data=str(table)), Tones(column="Illness", light=("Rash",), dark=("mole",)))
    assert list(found.table["tone"] == "dark") == list(pd.read_csv(table)["illness"] == "mole")


@pytest.mark.parametrize("matched", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_no_picture_or_copy_is_in_both_training_and_test(data, table, seed, matched):
    plan = Experiment(data, replace(TINY, training_size=999, seed=seed, match_diagnoses=matched)).plan
    content = np.array([(table.parent / name).read_bytes().hex() for name in data.table["name"]])
    assert len(set(content)) == len(content) - len(COPIES)
    for repeat in range(3):
        for share in (0, 0.5, 1):
            assert not set(content[plan.training_rows(share, repeat)]) & set(content[plan.test_rows[repeat]])
        assert set(plan.gallery_rows[repeat]) <= set(plan.test_rows[repeat])
    assert sorted(np.concatenate(plan.test_rows)) == list(range(66))


def test_training_sets_have_one_size_and_the_stated_shares(data):
    plan = Experiment(data, replace(TINY, training_size=12)).plan
    for repeat in range(3):
        for share in (0, 0.25, 0.5, 1):
            rows = plan.training_rows(share, repeat)
            assert len(rows) == len(set(rows)) == 12
            assert (data.table["tone"][rows] == "dark").mean() == share
    capped = Experiment(data, replace(TINY, training_size=999)).plan
    assert len({len(capped.training_rows(share, repeat)) for share in (0, 1) for repeat in range(3)}) == 1
    assert "does not allow the 999" in capped.notes[0]


@pytest.mark.parametrize("matched", [False, True])
def test_only_matching_gives_every_mix_the_same_diagnoses(data, matched):
    plan = Experiment(data, replace(TINY, training_size=12, match_diagnoses=matched)).plan
    mixes = {tuple(sorted(data.table["diagnosis_0"][plan.training_rows(share, 0)])) for share in (0, 0.5, 1)}
    assert (len(mixes) == 1) == matched


def test_each_tone_is_redrawn_best_by_a_vae_that_saw_it(data):
    runs = Experiment(data, replace(TINY, dark_shares=(0, 1), repeats=1, epochs=25)).run()
    error = runs.pictures.groupby(["dark_share", "tone"])["mse"].median()
    assert error[0, "light"] < error[1, "light"]
    assert error[1, "dark"] < error[0, "dark"]
    for run in runs.runs:
        assert run.curve["loss"].iloc[-1] < run.curve["loss"].iloc[0] / 2
        assert np.array_equal(run.originals, data.pixels(runs.runs[0].gallery_rows, 16))
        shown, original = run.pictures.set_index("row").loc[run.gallery_rows], run.originals / 255
        squares = (run.reconstructions / 255 - original) ** 2
        assert shown["mse"].to_numpy() == pytest.approx(squares.mean(axis=(1, 2, 3)), rel=0.02)
        assert shown["contrast"].to_numpy() == pytest.approx(original.var(axis=(1, 2)).mean(axis=1), rel=1e-3)


KILLED_IN_THE_THIRD_RUN = """
import os, signal, sys, torch
from detox_core.base import jobs
from detox_core.spec import Spec
from detox_core.studies.reconstruction import Experiment, Tones, VaeSettings, load_tones

torch.set_num_threads(1)
data = load_tones(Spec(data=sys.argv[1]), Tones(conditions=("illness",)))
with jobs.listening(lambda step, _: "run 3 of" in step and os.kill(os.getpid(), signal.SIGKILL)):
    Experiment(data, eval(sys.argv[2])).run()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
@pytest.mark.slow
def test_a_killed_study_resumes_to_the_same_numbers(data, table, monkeypatch, tmp_path):
    settings = replace(TINY, repeats=2)
    command = [sys.executable, "-c", KILLED_IN_THE_THIRD_RUN, table, repr(settings)]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    kept = Experiment(data, settings).finished()
    assert (len(kept.runs), kept.complete) == (2, False)
    resumed = Experiment(data, settings).run()
    assert resumed.complete
    assert [run.seconds for run in resumed.runs[:2]] == [run.seconds for run in kept.runs]

    monkeypatch.setenv("DETOX_CACHE", str(tmp_path / "other"))
    state = torch.random.get_rng_state()
    pd.testing.assert_frame_equal(Experiment(data, settings).run().pictures, resumed.pictures)
    assert torch.equal(state, torch.random.get_rng_state())


def test_runs_are_reused_only_for_the_same_data_and_settings(data):
    one = replace(TINY, dark_shares=(0.5,), repeats=1)
    first = Experiment(data, one).run()
    assert len(Experiment(data, TINY).finished().runs) == 1
    for change in ({"epochs": 2}, {"repeats": 4}, {"match_diagnoses": True}, {"perceptual": "vgg19"}):
        assert not Experiment(data, replace(one, **change)).finished().runs
    other_pictures = replace(data, pictures=data.pictures.take(np.arange(66)[::-1]))
    assert not Experiment(other_pictures, one).finished().runs
    assert not Experiment(data, replace(one, seed=1)).run().means.equals(first.means)

    (path,) = Experiment(data, one).folder.iterdir()
    path.write_bytes(path.read_bytes()[:-200])
    assert not Experiment(data, one).finished().runs
    assert Experiment(data, one).run().means.equals(first.means)


def test_runs_of_other_folds_are_found_again_when_the_repeats_change(data):
    one = replace(TINY, dark_shares=(0.5,), repeats=2)
    trained = Experiment(data, one).run()
    kept = Experiment(data, replace(one, repeats=5)).finished_with_other_repeats()
    assert kept.settings == one and kept.complete and kept.means.equals(trained.means)
    for change in ({"repeats": 3}, {"repeats": 5, "epochs": 2}):
        assert Experiment(data, replace(one, **change)).finished_with_other_repeats() is None


def test_a_run_stored_by_version_1_still_opens(data):
    run = read_run(Path(__file__).with_name("reconstruction-version-1.npz"), data.table)
    assert (run.dark_share, run.repeat, run.curve["epoch"].tolist()) == (0.5, 1, [1, 2])
    assert run.pictures[["name", "fold", "mse"]].to_numpy().tolist() == [
        ["0.png", 1, 0.25],
        ["50.png", 1, 0.5],
    ]


def test_a_job_shows_its_curve_and_can_be_cancelled(data):
    experiment = Experiment(data, replace(TINY, epochs=100_000))
    tab = Tab()
    job = scheduler.submit(LONG, experiment.key, experiment.run, tab)
    while job.partial is None and not job.wait(0.01):
        pass
    scheduler.cancel(job, tab)
    assert job.wait(60)
    assert job.state == "cancelled"
    assert job.partial.curves["epoch"].iloc[0] == 1
    assert not experiment.finished().runs


@pytest.mark.parametrize("name", ["resnet18", "vgg19"])
def test_a_missing_perceptual_network_stops_the_study(data, monkeypatch, name):
    def offline(repository, filename):
        raise DetoxError(f"{repository} could not be downloaded.")

    monkeypatch.setattr(hub_files, "settings", offline)
    monkeypatch.setattr("detox_core.studies.reconstruction.vae.Vae", None)
    experiment = Experiment(data, replace(TINY, perceptual=name))
    with pytest.raises(DetoxError, match=f"timm/{name}.*--perceptual to none"):
        experiment.run()
    assert not experiment.finished().runs


def serve(monkeypatch, network):
    monkeypatch.setattr(
        published, "read_published", lambda *_: LoadedModule(network, Preprocessing(size=16), "")
    )


def test_the_vgg_loss_is_the_published_formula(monkeypatch):
    from torchvision.models.vgg import cfgs, make_layers

    torch.manual_seed(0)
    layers = make_layers([size if size == "M" else 4 for size in cfgs["E"]])
    serve(monkeypatch, torch.nn.ModuleDict({"features": layers}))
    made, original = torch.rand(2, 2, 3, 16, 16) * 2 - 1
    ends = [place + 1 for place, layer in enumerate(layers) if isinstance(layer, torch.nn.Conv2d)]
    literal = sum((layers[:end](made) - layers[:end](original)).square().mean().item() for end in ends) / 16
    assert PerceptualLoss("vgg19")(made, original).item() == pytest.approx(literal, rel=1e-5)


def test_the_perceptual_loss_steers_training_and_its_network_stays_frozen(data, monkeypatch):
    import timm

    torch.manual_seed(0)
    serve(monkeypatch, network := timm.create_model("resnet18", channels=(4, 4, 4, 4)))
    before = {name: values.clone() for name, values in network.state_dict().items()}
    one = replace(TINY, dark_shares=(0.5,), repeats=1, epochs=2, perceptual_weight=100)
    plain, steered = (Experiment(data, replace(one, perceptual=name)).run() for name in ("none", "resnet18"))
    assert plain.curves["perceptual"].max() == 0 < steered.curves["perceptual"].min()
    assert not np.allclose(plain.pictures["mse"], steered.pictures["mse"], rtol=1e-3)
    assert all(torch.equal(values, before[name]) for name, values in network.state_dict().items())


def test_the_kl_term_is_a_mean_over_latent_elements():
    mean, log_variance = torch.randn(2, 3, 5, generator=torch.Generator().manual_seed(0))
    normal = torch.distributions.Normal
    oracle = torch.distributions.kl_divergence(normal(mean, (log_variance / 2).exp()), normal(0, 1))
    assert kl_divergence(mean, log_variance).item() == pytest.approx(oracle.mean().item())


def test_the_published_network_has_the_published_latent_size():
    vae = Vae("published", torch.Generator()).to("meta")
    mean, _ = vae.encode(torch.empty(2, 3, 128, 128, device="meta"))
    assert (mean.shape, vae.decoder(mean).shape) == ((2, 128, 8, 8), (2, 3, 128, 128))


def test_a_gpu_is_used_where_there_is_one_and_never_feigned(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr("detox_core.base.device._works", lambda name: True)
    assert chosen_device() == torch.device("cpu")
    monkeypatch.delenv("DETOX_DEVICE")
    assert chosen_device() == torch.device("cuda:0")
    monkeypatch.setenv("DETOX_DEVICE", "cuda:1")
    with pytest.raises(DetoxError, match="does not offer"):
        chosen_device()


def test_the_command_gives_json_text_and_a_report(detox, table, tmp_path):
    words = ["vae", "--data", table, "--condition", "illness", "--repeats", 1, *TINY_FLAGS]
    first = detox(*words, "--json", "--report", tmp_path / "vae.html")
    assert first.code == 0, first.err
    results = pd.DataFrame(first.json()["results"]).set_index(["dark_share", "repeat", "tone"])
    assert list(results.index) == [(share, 0, tone) for share in (0, 0.5, 1) for tone in ("dark", "light")]
    assert (results[["mse", "latent_std"]] > 0).all(axis=None)
    again = detox(*words)
    error = re.search(r"^0% dark +\S+ +(\S+)", again.out, re.MULTILINE)[1]
    assert float(error) == pytest.approx(results["mse"][0, 0, "dark"], abs=1e-4)
    assert "3 of 3 runs are already finished" in again.err
    assert error in (tmp_path / "vae.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--tone", "illness"], "which as dark"),
        (["--light", "1", "--dark", "1,5"], "both light and dark"),
        (["--light", "1", "--dark", "9"], "no value '9'"),
        (["--filter", "fitzpatrick=1,2"], "No dark picture"),
        (["--shares", "0,50"], "between 0 and 1"),
        (["--shares", "half"], "not a list"),
        (["--image-size", 40], "multiple of 16"),
        (["--repeats", 40], "too few"),
        (["--perceptual", "alexnet"], "no perceptual network"),
        (["--preset", "slow"], "no preset"),
        (["--match"], "needs diagnoses"),
        (["--pictures"], "--report"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(detox, table, words, cause):
    ended = detox("vae", "--data", table, *TINY_FLAGS, *words)
    assert ended.code == 2
    assert cause in ended.err
