"""Where heavy training runs: on a GPU if there is one, unless DETOX_DEVICE says otherwise."""

import os

import torch

from detox_core.errors import DetoxError


def chosen_device() -> torch.device:
    """The device named by DETOX_DEVICE (`cpu`, `cuda`, `cuda:1`, `mps`), or else the best one present."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    wanted = os.environ.get("DETOX_DEVICE", "").strip().lower() or "auto"
    name = {"auto": present[0], "cuda": "cuda:0"}.get(wanted, wanted)
    if name not in present:
        raise DetoxError(
            f"DETOX_DEVICE is “{wanted}”, which this machine does not offer. "
            f"Unset it, or choose from: {', '.join(present)}."
        )
    return torch.device(name)
