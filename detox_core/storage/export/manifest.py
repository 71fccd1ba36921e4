"""What detox.json must hold. Its checksum finds damage, but not a file that another program wrote."""

import math
from collections.abc import Mapping
from typing import Any

from detox_core.data import limits
from detox_core.storage.json_types import fits

_Threshold = float | list[float]
_Size = int | list[int] | None
_WHOLE = {
    "classes": list[str],
    "positive": int,
    "white": float | None,
    "groups": dict[str, list[float] | None],
    "thresholds": {"common": _Threshold, "by_group": list[dict]},
    "settings": {"method": str},
}
_OWN_THRESHOLD = {"group": list[str], "threshold": _Threshold}
_POINT = {"bar": float, "threshold": float, "scale": str}
_SCORES = {"column": str, "logits": bool, "reading": list[str] | None, "range": list[float] | None}
_NETWORK_IN_FORMAT_1 = {
    "architecture": str | None,
    "image_size": _Size,
    "input_shape": list[int],
    "preprocessing": dict | None,
    "head": str,
    "edit": dict | None,
    "channel_axis": int,
    "probe_logits": list[list[float]],
}


def is_sound(manifest: Mapping[str, Any]) -> bool:
    """Whether all that predicting reads is there, and agrees."""
    if not (fits(manifest, _WHOLE) and manifest.keys() >= {"target", "network"}):
        return False
    classes, rule, network = len(manifest["classes"]), manifest["thresholds"], manifest["network"]
    if not all(fits(entry, _OWN_THRESHOLD) for entry in rule["by_group"]):
        return False
    thresholds = [rule["common"], *(entry["threshold"] for entry in rule["by_group"])]
    return (
        classes >= 2
        and 0 <= manifest["positive"] < classes
        and fits(manifest["target"], str | None)
        and fits(manifest.get("merges", {}), dict[str, dict[str, str]])
        and ("operating_point" not in manifest or fits(manifest["operating_point"], _POINT))
        and all(len(one) == classes for one in thresholds if isinstance(one, list))
        and all(0 < len(entry["group"]) == len(manifest["groups"]) for entry in rule["by_group"])
        and (_scores_are_sound(manifest.get("scores")) if network is None else _is_network(network, classes))
    )


def _scores_are_sound(scores: Any) -> bool:
    return fits(scores, _SCORES) and len(scores.get("range") or (0, 1)) == 2


def _is_network(network: Any, classes: int) -> bool:
    if not (fits(network, {"input_shape": list[int]}) and "preprocessing" in network):
        return False
    if min(network["input_shape"], default=0) < 1 or math.prod(network["input_shape"]) > limits.MAX_PIXELS:
        return False
    if "program" in network:
        return fits(network, {"program": dict, "preprocessing": dict})
    return fits(network, _NETWORK_IN_FORMAT_1) and {len(row) for row in network["probe_logits"]} == {classes}
