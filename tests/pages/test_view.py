"""A view and its address: whatever is in an address, every control gets a value that it can show."""

import ast
import re

import pytest
from hypothesis import given
from hypothesis import strategies as some

from detox_core.base.paths import APP_ROOT
from detox_core.methods.registry import all_options
from pages.state.view import Flag, Number, One, Options, Several, Span, Text, from_address, to_address
from pages.widgets.field_names import FIELDS

NAMES = Options.of(["a", "b & c", "=1"], "Plain {}".format)
CODES = Options.of([0, 1, 2], ["1", "0", "other"].__getitem__)
# Each field, with the values that its control can show.
FIELDS_AND_VALUES = [
    (Text("x"), some.text(some.characters(codec="utf-8", exclude_characters="\0")), lambda v: "\0" not in v),
    (Flag(True), some.booleans(), lambda v: type(v) is bool),
    (Number(1.0, 0.0, 1.5), some.floats(0, 1.5), lambda v: type(v) is float and 0 <= v <= 1.5),
    (Number(3, 1, None), some.integers(1, 2**53 - 1), lambda v: type(v) is int and 1 <= v < 2**53),
    (Number(None, 32, 99), some.none() | some.integers(32, 99), lambda v: v is None or v in range(32, 100)),
    (
        Span((1, 2), 0, 9),
        some.tuples(some.integers(0, 4), some.integers(4, 9)),
        lambda v: 0 <= v[0] <= v[1] <= 9,
    ),
    (One("a", NAMES), some.sampled_from(NAMES.values), lambda v: v in NAMES.values),
    (One(2, CODES), some.sampled_from(CODES.values), lambda v: v in CODES.values),
    (
        Several(["a"], NAMES, 2),
        some.lists(some.sampled_from(NAMES.values), max_size=2, unique=True),
        lambda v: len(v) == len(set(v) & set(NAMES.values)) <= 2,
    ),
]
ODD = [
    "",
    "nan",
    "inf",
    "-1",
    "1e999",
    "9" * 5000,
    "1_0",
    "٣",
    "0.5",
    "3",
    "TRUE",
    "a",
    "Old",
    "Gone",
    "%ff",
    "%00",
]
QUERIES = some.lists(some.sampled_from(ODD) | some.text(), max_size=3).map(
    lambda texts: "&x=".join(["", *texts])
)


@pytest.mark.slow
@pytest.mark.parametrize(("field", "values", "can_show"), FIELDS_AND_VALUES)
@given(data=some.data(), query=QUERIES)
def test_values_return_from_an_address_and_no_address_gives_a_bad_one(field, values, can_show, data, query):
    def through_an_address(value):
        texts = field.write(value)
        return field.read(from_address(to_address({"x": texts} if texts else {})).get("x"))

    value = data.draw(values)
    assert through_an_address(value) == value
    assert can_show(field.read(from_address(query).get("x")))


def test_an_option_is_written_by_its_name_and_found_by_any_label_that_it_has_had():
    field = One("a", NAMES)
    assert (field.write("b & c"), field.write("a")) == (("b & c",), None)
    assert [field.read((text,)) for text in ("Plain b & c", "Plain b & c (a remark)", "Gone")] == [
        "b & c",
        "b & c",
        "a",
    ]


def _texts(node):
    return [part.value for part in ast.walk(node) if isinstance(getattr(part, "value", None), str)]


def test_every_remedy_names_a_field_that_a_page_has():
    flagged, on_pages = set(), set()
    for path in (APP_ROOT / "pages").rglob("*.py"):
        on_pages.update(_texts(ast.parse(path.read_text("utf-8"))) if path.stem != "field_names" else ())
    for path in (*(APP_ROOT / "detox_core").rglob("*.py"), *(APP_ROOT / "pages").rglob("*.py")):
        for call in () if "cli" in path.parts else ast.walk(ast.parse(path.read_text("utf-8"))):
            if getattr(getattr(call, "func", None), "id", "") in ("DetoxError", "Notice"):
                remedies = call.args[1 if call.func.id == "DetoxError" else 2 :]
                named = set(re.findall(r"\{([a-z_]+)\}", " ".join(_texts(ast.List(remedies)))))
                flagged |= named - {word.arg for word in call.keywords}
    assert {"arch", "groups"} <= flagged <= FIELDS.keys(), flagged - FIELDS.keys()
    labels = [FIELDS[name].strip("“”") for name in flagged if FIELDS[name].startswith("“")]
    on_pages |= {option.title for option in all_options().values()}
    assert not [label for label in labels if not any(text.startswith(label) for text in on_pages)]
