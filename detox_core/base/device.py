"""Where networks run: on a GPU if there is one, unless DETOX_DEVICE or `--device` says otherwise."""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from detox_core.base.errors import DetoxError

if TYPE_CHECKING:
    import torch

DEVICE_VARIABLE = "DETOX_DEVICE"


def wanted_device() -> str:
    return os.environ.get(DEVICE_VARIABLE, "").strip().lower() or "auto"


def chosen_device(wanted: str | None = None) -> "torch.device":
    """The device that is wanted (`cpu`, `cuda`, `cuda:1`, `mps`), or else the best one present."""
    import torch

    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    wanted = wanted or wanted_device()
    name = {"auto": present[0], "cuda": "cuda:0"}.get(wanted, wanted)
    if name not in present:
        raise DetoxError(
            f"--device or DETOX_DEVICE is “{wanted}”, which this machine does not offer. "
            f"Leave it out, or choose from: {', '.join(present)}."
        )
    return torch.device(name)


@contextlib.contextmanager
def inference(device: "torch.device") -> Iterator[None]:
    """No gradients, and full float32. A GPU's failure becomes advice."""
    import torch

    with torch.no_grad(), contextlib.ExitStack() as stack:
        if device.type == "cuda":
            # By default cuDNN rounds to TF32, and figures would then depend on who filled the cache.
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
        try:
            yield
        except RuntimeError as error:
            if device.type == "cpu":
                raise
            cause = str(error).partition("\n")[0][:200]
            raise DetoxError(f"The model cannot run on {device} ({cause}). Use --device cpu.") from error
