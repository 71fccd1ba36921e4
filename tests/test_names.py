import pytest

from detox_core.base.class_names import spoken
from detox_core.methods import METHODS
from detox_core.present.readable import at_layer, layer_name, method_name


def test_each_method_has_its_own_plain_name_with_the_code_name_second():
    assert method_name("leace") == "Erase with the least change (leace)"
    assert method_name("random-direction") == "Flatten a random direction (control; random-direction)"
    assert len({method_name(name).partition(" (")[0] for name in METHODS}) == len(METHODS)


def test_layers_are_named_by_their_place_in_any_architecture():
    layers = ("embeddings", "blocks.0", "blocks.1", "head")
    assert layer_name(layers, "blocks.0") == "Stage 2 of 3 (blocks.0)"
    assert layer_name(("head",), "head") == "Just before the answer (head)"
    assert at_layer(layers, "blocks.1") == "after stage 3 of 3 (blocks.1)"
    assert at_layer(layers, "head") == "just before the answer (head)"
    assert layer_name(layers, "an-alias") == "an-alias"


@pytest.mark.parametrize(
    ("classes", "target", "said"),
    [
        (("no", "yes"), "older", ("not older", "older")),
        (("True", "False"), "is_smiling", ("smiling", "not smiling")),
        (("-1", "1"), "Wearing_Hat", ("no Hat", "Hat")),
        (("-1", "1"), "No_Beard", ("Beard", "No Beard")),
        (("0", "1"), "has_glasses", ("no glasses", "glasses")),
        (("0", "1"), "gender", ("0", "1")),
        (("no", "yes"), "true_label", ("no", "yes")),
        (("f", "m"), "speaker", ("f", "m")),
        (("0", "1", "2"), "older", ("0", "1", "2")),
        (("no", "yes"), None, ("no", "yes")),
    ],
)
def test_a_yes_and_a_no_take_the_name_of_the_target(classes, target, said):
    assert spoken(classes, target) == said
