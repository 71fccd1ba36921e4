"""Classes as a person would say them: "older" and "not older", where a table says yes and no."""

import re

from detox_core.base.text import fold, words

_YES = {"yes", "y", "true", "t", "1", "1.0"}
_NO = {"no", "n", "false", "f", "0", "0.0", "-1", "-1.0"}
# A target with such a word in its name is a kind of thing, which nobody is or is not.
_KINDS = re.compile(
    r"\b(labels?|targets?|class|category|type|group|y|true|truth|gt|actual|answer|outcome|result|status"
    r"|diagnosis|sex|gender|race|age|id|idx|index|code)\b"
)


def spoken(classes: tuple[str, ...], target: str | None) -> tuple[str, ...]:
    """In the order of `classes`. Any other than a yes and a no are already words, and stay."""
    keys = [fold(name) for name in classes]
    answers = len(keys) == 2 and set(keys) & _YES and set(keys) & _NO
    if not answers or not target or _KINDS.search(words(target)) or not any(map(str.isalpha, target)):
        return classes
    name = " ".join(target.replace("_", " ").split())
    verb, _, rest = name.partition(" ")
    if rest and verb.lower() in ("has", "wearing", "wears", "with"):
        yes, no = rest, f"no {rest}"
    elif rest and verb.lower() in ("no", "not"):
        yes, no = name, rest
    else:
        yes = rest if rest and verb.lower() == "is" else name
        no = f"not {yes}"
    return tuple(yes if key in _YES else no for key in keys)
