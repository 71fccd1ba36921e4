"""Where networks run: on the device that is given, else on DETOX_DEVICE, else on a GPU if there is one."""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from detox_core.base.errors import DetoxError

if TYPE_CHECKING:
    import torch

DEVICE_VARIABLE = "DETOX_DEVICE"


def wanted_device(given: str | None = None) -> str:
    return str(given or os.environ.get(DEVICE_VARIABLE, "")).strip().lower() or "auto"


def chosen_device(given: str | None = None) -> "torch.device":
    """The device that is wanted (`cpu`, `cuda`, `cuda:1`, `mps`), or else the best one present."""
    import torch

    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    wanted = wanted_device(given)
    name = {"auto": present[0], "cuda": "cuda:0"}.get(wanted, wanted)
    if name not in present:
        raise DetoxError(
            f"The device is “{wanted}”, which this machine does not offer.",
            "Leave out {device} and DETOX_DEVICE, or choose from: {present}.",
            present=", ".join(present),
        )
    return torch.device(name)


class _FullPrecision:
    """By default cuDNN rounds to TF32, and figures would then depend on who filled the cache.

    Its switches are the whole process's, so the first user sets them and the last one puts them back.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._before: list[tuple[Any, str, object]] = []

    def __enter__(self) -> None:
        from torch.backends import cudnn

        wanted: list[tuple[Any, str, object]] = [(cudnn, "benchmark", False), (cudnn, "allow_tf32", False)]
        wanted += [(getattr(cudnn, part, None), "fp32_precision", "ieee") for part in ("conv", "rnn")]
        with self._lock:
            if not self._users:
                self._before, usable = [], []
                for owner, name, value in wanted:
                    # Old torch lacks `fp32_precision`; new torch refuses `allow_tf32` once that was used.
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


@contextlib.contextmanager
def inference(device: "torch.device") -> Iterator[None]:
    """No gradients, and full float32. A GPU's failure becomes advice."""
    import torch

    with torch.no_grad(), _full_precision if device.type == "cuda" else contextlib.nullcontext():
        try:
            yield
        except RuntimeError as error:
            if device.type == "cpu":
                raise
            cause = str(error).partition("\n")[0][:200]
            raise DetoxError(
                f"The model cannot run on {device} ({cause}).", "Set {device} to cpu."
            ) from error
