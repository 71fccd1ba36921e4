"""Methods, layers and classes by their plain names, with any code name second."""

from collections.abc import Sequence

from detox_core.base.class_names import spoken
from detox_core.comparison.entry import ORIGINAL, Entry
from detox_core.data.samples import Samples
from detox_core.methods import METHODS

ORIGINAL_TITLE = "The original model"


def method_title(name: str) -> str:
    return ORIGINAL_TITLE if name == ORIGINAL else METHODS[name].title if name in METHODS else name


def method_name(name: str) -> str:
    """Such as "Erase with the least change (leace)"."""
    return _with_code(method_title(name), name) if name in METHODS else method_title(name)


def layer_title(layers: Sequence[str], layer: str) -> str:
    """By its place among a model's `layers`, which is all that every architecture has in common."""
    if layer not in layers:
        return layer
    place = layers.index(layer) + 1
    return "Just before the answer" if place == len(layers) else f"Stage {place} of {len(layers) - 1}"


def layer_name(layers: Sequence[str], layer: str) -> str:
    """Such as "Stage 3 of 5 (layer2)", or "Just before the answer (head)"."""
    return _with_code(layer_title(layers, layer), layer)


def at_layer(layers: Sequence[str], layer: str) -> str:
    """For a sentence: "after stage 3 of 5 (layer2)", or "just before the answer (head)"."""
    if layer not in layers:
        return f"at {layer}"
    name = layer_name(layers, layer)
    return "after " * (layer != layers[-1]) + name[0].lower() + name[1:]


def entry_name(entry: Entry) -> str:
    """Such as "Erase with the least change (leace, pin 1)". No two entries of a comparison share one."""
    if not entry.pinned:
        return method_name(entry.method)
    return _with_code(method_title(entry.method), entry.name.replace(" (", ", ").removesuffix(")"))


def spoken_classes(samples: Samples) -> tuple[str, ...]:
    return spoken(samples.classes, samples.spec.target)


def _with_code(title: str, code: str) -> str:
    if title == code:
        return code
    return f"{title[:-1]}; {code})" if title.endswith(")") else f"{title} ({code})"
