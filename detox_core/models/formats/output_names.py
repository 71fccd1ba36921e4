"""Which of a published model's outputs is which class, by the names that came with it. Free of torch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from detox_core.base.text import listing
from detox_core.data.columns.categories import value_key
from detox_core.errors import Caution, DetoxError, Notice
from detox_core.spec import Spec

_YES, _NO = {"1", "yes", "true"}, {"0", "-1", "no", "false"}
_MOST_NAMED = 12
# A head with this many outputs is one for pretraining, which nobody expects to be audited.
_PRETRAINING = 1000


@dataclass(frozen=True)
class Head:
    """The output for each class. None if the model's own head cannot serve, so that one is fitted."""

    outputs: tuple[int, ...] | None
    note: Notice


def labels_in(config: Mapping[str, Any]) -> list[str]:
    """The name of each output in a transformers or timm configuration; none for a model with no head."""
    try:
        if "architecture" in config:
            names, width = config.get("label_names"), config.get("num_classes", 0)
        elif any("ForImageClassification" in name for name in config.get("architectures") or ()):
            names, width = config.get("id2label"), config.get("num_labels", 2)
        else:
            return []
        if isinstance(names, Mapping):
            names = [names[number] for number in sorted(names, key=int)]
        return [str(name) for name in names or (f"LABEL_{number}" for number in range(width))]
    except (TypeError, ValueError) as error:
        raise DetoxError("The labels in the model's config.json are damaged.", "Save it again.") from error


def _key(name: str) -> str:
    return re.sub(r"(?<=\w)[\s_-]+", " ", value_key(name))


def _pairs(labels: Sequence[str], classes: Sequence[str], outputs: Sequence[int]) -> str:
    said = [
        f"'{name[:80]}' is output {output}, '{labels[output][:80]}'"
        for name, output in zip(classes, outputs, strict=False)
        if 0 <= output < len(labels)
    ]
    return "; ".join(said[:_MOST_NAMED]) + "; and so on" * (len(said) > _MOST_NAMED)


def match(labels: Sequence[str], classes: Sequence[str], spec: Spec, *, several: bool = False) -> Head | None:
    """None if the labels are not the classes. With `several`, each output is a yes or no of its own."""

    def found(outputs: Sequence[int], how: str, kind: type[Notice] = Caution) -> Head:
        said = _pairs(labels, classes if len(outputs) > 1 else [str(spec.positive)], outputs)
        remedy = "If that is wrong, give the output for each class in {outputs}." if kind is Caution else ""
        text = f"The model's own head is used. Classes are matched {how}: {said}."
        return Head(tuple(outputs), kind("classes-matched", text, remedy))

    keys, wanted = [_key(label) for label in labels], [_key(name) for name in classes]
    # A name that occurs twice tells nothing.
    place = {key: number for number, key in enumerate(keys) if keys.count(key) == 1}
    named = [place.get(key) for key in wanted]
    own = place.get(_key(str(spec.target if _key(str(spec.positive)) in _YES else spec.positive)))
    if spec.outputs:
        # With several labels a picture, an output that nobody chose comes from the order of the labels.
        if several and own is not None and len(spec.outputs) == 1 and spec.outputs[0] != own:
            raise DetoxError(
                f"The model's output for '{labels[own]}' is {own}, not {spec.outputs[0]}.",
                "Give each label's output in {outputs}. From 0, the model's are {labels}.",
                labels=listing(labels, 30),
            )
        return found(spec.outputs, "as you chose", Notice)
    if several and own is not None and len(classes) == 2 and None in named:
        return found([own], "by the label's name", Notice)
    as_many, asked = len(labels) == len(classes), place.get(_key(str(spec.target)))
    if as_many and len(set(named) - {None}) == len(classes):
        return found([place[key] for key in wanted], "to its labels by name", Notice)
    yes_or_no = len(classes) == 2 and set(wanted) & _YES and set(wanted) & _NO
    if yes_or_no and asked is not None and as_many and not several:
        return found([asked if key in _YES else 1 - asked for key in wanted], "by the target's name")
    if as_many and named.count(None) == 1:
        (left, *_) = set(range(len(labels))) - set(named)
        return found([left if n is None else n for n in named], "by name, and one by elimination")
    if as_many and set(wanted) == set(map(str, range(len(labels)))):
        return found([int(key) for key in wanted], "by their numbers")
    if (len(labels), len(classes)) == (1, 2) and keys[0] in ("label 0", _key(str(spec.positive))):
        return found([0], "by taking its one output for the positive class")
    if as_many and all(re.fullmatch(r"label \d+", key) for key in keys):
        return found(range(len(labels)), "by their order, as its labels have no names")
    return None


def mismatch(labels: Sequence[str], classes: Sequence[str]) -> str:
    own = listing(labels, 6 if len(labels) < _PRETRAINING else 2)
    return f"The model's labels ({own}) are not the target's classes ({listing(classes, 6)})"


def unmatched(labels: Sequence[str], classes: Sequence[str]) -> DetoxError:
    return DetoxError(
        f"{mismatch(labels, classes)}.",
        "Give the output for each class in {outputs}, counting from 0, or rename the classes with {merge}. "
        "Leaving an output out hides the errors that the model makes with it.",
    )


def choose_head(config: Mapping[str, Any], classes: Sequence[str], spec: Spec, *, local: bool) -> Head:
    """A classifier in a folder is the user's own, so it is refused rather than given another head."""
    labels = labels_in(config)
    several = config.get("problem_type") == "multi_label_classification"
    if labels and (head := match(labels, classes, spec, several=several)):
        return head
    cause = mismatch(labels, classes) if labels else "The model has no classifier of its own"
    text = f"{cause}, so Detox fitted a head on its features."
    if not labels or len(labels) >= _PRETRAINING:
        return Head(None, Notice("head-fitted", text))
    if local:
        raise unmatched(labels, classes)
    text += " The figures are not those of the model as published."
    return Head(
        None, Caution("head-fitted", text, "To audit its own head, give each class's output in {outputs}.")
    )
