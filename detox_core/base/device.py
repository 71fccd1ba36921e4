"""Where networks run: on the device that is given, else on DETOX_DEVICE, else on a GPU that works."""

import contextlib
import copy
import functools
import logging
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from detox_core.base import jobs
from detox_core.errors import DetoxError

if TYPE_CHECKING:
    import torch

AnyModule = TypeVar("AnyModule", bound="torch.nn.Module")
DEVICE_VARIABLE = "DETOX_DEVICE"
_turns: dict[tuple[str, int], threading.RLock] = {}


def wanted_device(given: str | None = None) -> str:
    return str(given or os.environ.get(DEVICE_VARIABLE, "")).strip().lower() or "auto"


def chosen_device(given: str | None = None) -> "torch.device":
    """The device that is wanted (`cpu`, `cuda`, `cuda:1`, `mps`), or else the best one that works."""
    import torch

    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if (wanted := wanted_device(given)) == "auto":
        return torch.device(next(name for name in present if name == "cpu" or _works(name)))
    name = "cuda:0" if wanted == "cuda" else wanted
    if name not in present:
        raise DetoxError(
            f"The device is “{wanted}”, which this machine does not offer.",
            "Leave out {device} and DETOX_DEVICE, or choose from: {present}.",
            present=", ".join(present),
        )
    return torch.device(name)


@functools.cache
def _works(name: str) -> bool:
    """An old card or driver is counted like any other, and fails only at its first sum."""
    import torch

    try:
        with _turn(device := torch.device(name)), jobs.hushing():
            _try_out(device)
    except Exception as error:  # By build and driver, torch raises errors of many types.
        logging.getLogger("detox").warning(
            "Note: The device %s cannot be used (%s), so the work goes to the next one, or to the CPU. "
            "Update its driver or PyTorch, or set DETOX_DEVICE to cpu.",
            name,
            _cause(error),
        )
        return False
    return True


def _try_out(device: "torch.device") -> None:
    import torch

    ones = torch.ones(1, 1, 4, 4).to(device)
    sums = torch.conv2d(ones, ones).relu().flatten(1)
    if (sums @ sums).item() != 256:
        raise RuntimeError("it computes wrongly")


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]


def layout_on(device: "torch.device", wanted: "torch.memory_format") -> "torch.memory_format":
    """The memory layout to work in. On MPS, the gradients of channels-last maps can be wrong."""
    import torch

    return torch.contiguous_format if device.type == "mps" else wanted


def laid_out(h: "torch.Tensor", wanted: "torch.memory_format") -> "torch.Tensor":
    return h.contiguous(memory_format=layout_on(h.device, wanted)) if h.ndim == 4 else h


def on_device(module: AnyModule, device: "torch.device", copies: dict[int, Any] | None = None) -> AnyModule:
    """Moving a module moves its tensors in place, so a GPU gets a copy. `copies` is its `deepcopy` memo."""
    import torch

    if device == torch.device("cpu"):
        return module
    layout = layout_on(device, torch.preserve_format)
    with using(device):
        return copy.deepcopy(module, copies).to(device, memory_format=layout)  # type: ignore[call-overload]


class _Matmul:
    """The older switch for matrix products, as an attribute like the rest."""

    @property
    def precision(self) -> str:
        import torch

        return torch.get_float32_matmul_precision()

    @precision.setter
    def precision(self, value: str) -> None:
        import torch

        torch.set_float32_matmul_precision(value)


class _FullPrecision:
    """By default cuDNN rounds to TF32, and figures would then depend on who filled the cache.

    Its switches are the whole process's, so the first user sets them and the last one puts them back.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._before: list[tuple[Any, str, object]] = []

    def __enter__(self) -> None:
        from torch.backends import cuda, cudnn, mkldnn

        # The older switches come first, as setting one sets some of the newer too.
        wanted: list[tuple[Any, str, object]] = [
            (cudnn, "benchmark", False),
            (cudnn, "allow_tf32", False),
            (_Matmul(), "precision", "highest"),
        ]
        newer = ((cudnn, "conv"), (cudnn, "rnn"), (cuda, "matmul"), (mkldnn, "matmul"))
        wanted += [(getattr(owner, part, None), "fp32_precision", "ieee") for owner, part in newer]
        with self._lock:
            if not self._users:
                self._before, usable = [], []
                for owner, name, value in wanted:
                    # Old torch lacks `fp32_precision`; new torch refuses the older ones once that was used.
                    with contextlib.suppress(AttributeError, RuntimeError):
                        self._before.append((owner, name, getattr(owner, name)))
                        usable.append((owner, name, value))
                for setting in usable:
                    setattr(*setting)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for setting in self._before:
                    setattr(*setting)


_full_precision = _FullPrecision()


def _turn(device: "torch.device") -> contextlib.AbstractContextManager[None]:
    return jobs.holding(_turns.setdefault((device.type, device.index or 0), threading.RLock()))


@contextlib.contextmanager
def using(device: "torch.device") -> Iterator[None]:
    """This thread's turn on a GPU, in full float32. A GPU's failure becomes advice.

    Two threads on MPS can abort the process. Hold it for one batch, and take no other lock inside.
    """
    if device.type == "cpu":
        yield
        return
    with _turn(device), contextlib.ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(_full_precision)
        elif device.type == "mps":
            from detox_core.base.mps import CpuFallback

            stack.enter_context(CpuFallback())
        try:
            yield
        except RuntimeError as error:
            raise DetoxError(
                f"The model cannot run on {device} ({_cause(error)}).", "Set {device} to cpu."
            ) from error


@contextlib.contextmanager
def inference(device: "torch.device") -> Iterator[None]:
    """As `using`, with no gradients."""
    import torch

    with torch.no_grad(), using(device):
        yield
