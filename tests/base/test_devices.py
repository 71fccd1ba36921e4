"""GPUs, as mocks: none of this has met a real one."""

import subprocess
import sys
import threading

import pytest
import torch
from torch.overrides import TorchFunctionMode

from detox_core.base import device as devices
from detox_core.base import jobs
from detox_core.base.device import chosen_device, layout_on, using
from detox_core.errors import DetoxError
from detox_core.models.activations.ray_engine import _placement

MPS, CPU = torch.device("mps"), torch.device("cpu")


@pytest.fixture
def two_cards(monkeypatch):
    monkeypatch.delenv("DETOX_DEVICE", raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    devices._works.cache_clear()
    yield
    devices._works.cache_clear()


@pytest.mark.parametrize(("broken", "chosen"), [((), "cuda:0"), ((0,), "cuda:1"), ((0, 1), "cpu")])
@pytest.mark.parametrize("kind", [RuntimeError, AssertionError])
def test_auto_passes_over_a_card_that_fails_and_says_so_once(
    broken, chosen, kind, two_cards, monkeypatch, caplog
):
    def try_out(device):
        if device.index in broken:
            raise kind("CUDA error: no kernel image is available\nmore")

    monkeypatch.setattr(devices, "_try_out", try_out)
    assert chosen_device() == chosen_device() == torch.device(chosen)
    assert caplog.text.count("cannot be used (CUDA error: no kernel image is available)") == len(broken)
    assert chosen_device("cuda") == torch.device("cuda:0")


def test_the_trial_passes_on_a_device_that_computes_and_fails_on_one_that_does_not():
    devices._try_out(CPU)
    with pytest.raises(RuntimeError):
        devices._try_out(torch.device("meta"))


@pytest.mark.parametrize(("first", "second", "waits"), [
    ("mps", "mps", True), ("cuda", "cuda:0", True), ("cuda:0", "cuda:1", False), ("cpu", "cpu", False),
])  # fmt: skip
def test_jobs_take_turns_on_a_device_and_can_be_cancelled_meanwhile(first, second, waits):
    outcome = []

    def cancel(step, fraction):
        raise jobs.Cancelled

    def work():
        try:
            with jobs.listening(cancel), using(torch.device(second)):
                outcome.append("ran")
        except jobs.Cancelled:
            outcome.append("waited")

    with using(torch.device(first)):
        (thread := threading.Thread(target=work)).start()
        thread.join()
    work()
    assert outcome == ["waited" if waits else "ran", "ran"]


PRECISION = """
import torch
from torch.backends import cuda
from detox_core.base.device import using

for precision in ("medium", "high", "highest"):
    torch.set_float32_matmul_precision(precision)
    with using(torch.device("cuda")):
        assert not cuda.matmul.allow_tf32
    assert torch.get_float32_matmul_precision() == precision
if hasattr(torch.backends, "fp32_precision"):
    for owner in (cuda.matmul, torch.backends):
        owner.fp32_precision = "tf32"
        with using(torch.device("cuda")):
            assert cuda.matmul.fp32_precision == torch.backends.cudnn.conv.fp32_precision == "ieee"
        assert owner.fp32_precision == cuda.matmul.fp32_precision == "tf32"
"""


def test_matrix_products_are_in_full_precision_with_either_of_torchs_switches():
    assert subprocess.run([sys.executable, "-c", PRECISION]).returncode == 0


class FailsOnce(TorchFunctionMode):
    """Stands for MPS: the first pooling fails, and the second, which is the CPU's, does not."""

    def __init__(self, error):
        super().__init__()
        self.errors = [error]

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if "pool" in func.__name__ and self.errors:
            raise self.errors.pop()
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("Adaptive pool MPS: input sizes must be divisible by output sizes."),
        NotImplementedError("The operator is not currently implemented for the MPS device."),
    ],
)
def test_what_mps_lacks_runs_on_the_cpu_with_its_gradient(error):
    pool, maps = torch.nn.AdaptiveAvgPool2d(3), torch.arange(16.0).reshape(1, 1, 4, 4).requires_grad_()
    with FailsOnce(error), using(MPS):
        pooled = pool(maps)
    assert torch.equal(pooled, pool(maps))
    assert torch.autograd.grad(pooled.sum(), maps)[0].sum() == 9
    with (
        pytest.raises(DetoxError, match="out of memory"),
        FailsOnce(RuntimeError("out of memory")),
        using(MPS),
    ):
        pool(maps)


def test_mps_takes_no_gradients_in_channels_last():
    assert layout_on(MPS, torch.channels_last) == torch.contiguous_format
    assert layout_on(CPU, torch.channels_last) == torch.channels_last


def test_a_ray_worker_finds_out_for_itself_what_the_clusters_gpu_is(monkeypatch):
    # Ray counts Apple's GPU as one, and so it does a card that cannot be used.
    monkeypatch.delenv("DETOX_DEVICE", raising=False)
    assert _placement({"CPU": 8, "GPU": 1}) == ("auto", 1, 1)
    assert _placement({"CPU": 8, "GPU": 1}, "mps") == ("mps", 1, 1)
    assert _placement({"CPU": 8}, "mps") == ("mps", 0, 8)
    assert _placement({"CPU": 8, "GPU": 1}, "cpu") == ("cpu", 0, 8)
