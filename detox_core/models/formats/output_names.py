"""Which of a published model's outputs is which class, by the names that came with it. Free of torch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from detox_core.base.failures import blaming
from detox_core.base.questions import ask
from detox_core.base.text import listing
from detox_core.data.columns.categories import value_key
from detox_core.errors import Choice, DetoxError, Notice
from detox_core.models.choice import assuming, refuse_options, regression
from detox_core.spec import Spec

_YES, _NO = {"1", "yes", "true"}, {"0", "-1", "no", "false"}
_MOST_NAMED = 12
# A head with this many outputs is one for pretraining, which nobody expects to be audited.
_PRETRAINING = 1000


@dataclass(frozen=True)
class Head:
    """The output for each class, and a note on how they were matched."""

    outputs: tuple[int, ...]
    notes: tuple[Notice, ...] = ()


def labels_in(config: Mapping[str, Any]) -> list[str]:
    """The name of each output in a transformers or timm configuration; none for a model with no head."""
    with blaming("The labels in the model's config.json are damaged", "Save it again."):
        if "architecture" in config:
            own = {**config.get("pretrained_cfg", {}), **config}  # As in timm, the root has the last word.
            names, width = own.get("label_names"), own.get("num_classes", 0)
            names = names if len(names or ()) == width else None
        elif any("ForImageClassification" in name for name in config.get("architectures") or ()):
            names, width = config.get("id2label"), config.get("num_labels", 2)
        else:
            return []
        if isinstance(names, Mapping):
            names = [names[number] for number in sorted(names, key=int)]
        return [str(name) for name in names or (f"LABEL_{number}" for number in range(width))]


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

    def found(outputs: Sequence[int], how: str) -> Head:
        said = _pairs(labels, classes if len(outputs) > 1 else [str(spec.positive)], outputs)
        text = f"The model's own head is used. Classes are matched {how}: {said}."
        return Head(tuple(outputs), (Notice("classes-matched", text),))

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
        return found(spec.outputs, "as you chose")
    if several and own is not None and len(classes) == 2 and None in named:
        return found([own], "by the label's name")
    as_many, asked = len(labels) == len(classes), place.get(_key(str(spec.target)))
    if as_many and len(set(named) - {None}) == len(classes):
        return found([place[key] for key in wanted], "to its labels by name")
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


def _mismatch(labels: Sequence[str], classes: Sequence[str]) -> str:
    return f"The model's labels ({listing(labels, 6)}) are not the target's classes ({listing(classes, 6)})"


def required(labels: Sequence[str], classes: Sequence[str], spec: Spec) -> Head:
    """For a model that cannot get a new head."""
    if head := match(labels, classes, spec):
        return head
    raise DetoxError(
        f"{_mismatch(labels, classes)}.",
        "Give the output for each class in {outputs}, counting from 0, or rename the classes with {merge}. "
        "Leaving an output out hides the errors that the model makes with it.",
    )


def choose_head(config: Mapping[str, Any], classes: Sequence[str], spec: Spec) -> Head | None:
    """None for a backbone, which gets a fitted head."""
    labels, problem = labels_in(config), config.get("problem_type")
    if not labels or spec.assumes("new-head"):
        refuse_options(spec, "Detox fits a new head on this model", "outputs")
        return None
    if problem == "regression":
        raise regression("The model's config.json says that it gives an amount")
    head = match(labels, classes, spec, several=problem == "multi_label_classification")
    if head is None and len(labels) < _PRETRAINING:
        _ask_outputs(labels, classes, spec)
    return head


def _ask_outputs(labels: Sequence[str], classes: Sequence[str], spec: Spec) -> None:
    orders = [tuple(range(len(labels)))] if len(labels) == len(classes) else []
    orders += [(1, 0)] * (len(labels) == len(classes) == 2) + [(0,)] * ((len(labels), len(classes)) == (1, 2))
    ask(
        "model-labels",
        f"{_mismatch(labels, classes)}: which of its outputs is which class, if any?",
        *(
            Choice(_pairs(labels, classes if order[1:] else [str(spec.positive)], order), {"outputs": order})
            for order in orders
        ),
        Choice("None: fit a new head on its features, and audit that", assuming(spec, "new-head")),
    )
