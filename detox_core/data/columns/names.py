"""Lists of column names, and what a name says: that it holds a model's output, and for which class."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from detox_core.base.text import find_column, fold
from detox_core.data.columns.categories import YES_LIKE, value_key
from detox_core.errors import DetoxError
from detox_core.spec import Spec

_SCORE_WORDS = {
    *("p", "pr", "prob", "probs", "proba", "probability", "probabilities", "softmax", "sigmoid"),
    *("score", "scores", "logit", "logits", "logp", "logprob", "conf", "confidence", "output", "out"),
    *("pred", "preds", "predicted", "prediction", "hat"),
}
_FILLERS = {"y", "log", "ln", "of", "class", "label", "model"}


def split_names(names: str) -> list[str]:
    """Those between commas. One that holds a comma is in double quotes."""
    parts = next(csv.reader([" ".join(names.splitlines())], skipinitialspace=True), [])
    return [part for part in parts if part.strip()]


def split_columns(names: str, columns: Sequence[str], purpose: str) -> list[str]:
    """The columns that `names` lists between commas. One column of that very name comes first."""
    try:
        return [find_column(names, columns, purpose)]
    except DetoxError:
        if not (parts := split_names(names)):
            raise
    return list(dict.fromkeys(find_column(part, columns, purpose) for part in parts))


def chosen_columns(table: pd.DataFrame, spec: Spec) -> list[str]:
    """The columns that `spec.scores` names."""
    return split_columns(spec.scores, list(table.columns), "the scores") if spec.scores else []


def join_names(names: Iterable[str]) -> str:
    """What `split_names` takes apart."""
    return ",".join('"' + name.replace('"', '""') + '"' if {*name} & {*',"'} else name for name in names)


def join_columns(columns: Sequence[str]) -> str:
    """What `split_columns` takes apart."""
    return columns[0] if len(columns) == 1 else join_names(columns)


def tokens(name: str) -> list[str]:
    """`probMel_2` gives prob, mel and 2. A sign stays, since -1 and 1 are different classes."""
    text = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return re.findall(r"(?<![^\W_])-\d+|\d+|[^\W\d_]+|[<>+≤≥]", re.sub(r"(?<=\d)\.0+\b", "", text))


def name_keys(names: Iterable[str]) -> dict[str, str]:
    """Each name by the form in which a column's name would hold it."""
    return {"".join(tokens(value_key(name))): name for name in names}


def named_in(column: str, keys: Mapping[str, str]) -> tuple[str | None, tuple[str, ...]]:
    """The longest of `name_keys` in a column's name, the last if several are, and the words around it."""
    parts = tokens(column)[:40]
    runs = [(start, end) for end in range(len(parts) + 1) for start in range(end)]
    found = [(len(key), start, end) for start, end in runs if (key := "".join(parts[start:end])) in keys]
    if not found:
        return None, tuple(parts)
    _, start, end = max(found)
    return keys["".join(parts[start:end])], (*parts[:start], *parts[end:])


def says_scores(column: str) -> bool:
    """Whether any word of the name speaks of a model's output, as in `Edema_prob`."""
    return not _SCORE_WORDS.isdisjoint(tokens(column))


def sole_class(column: str, classes: Sequence[str]) -> str | None:
    """The class of a name such as `prob_mel`, which says nothing else. `score_2` may be a second model's."""
    name, rest = named_in(column, name_keys(classes))
    by_sign = name is None
    if by_sign and len(classes) == 2 and len(yes := [c for c in classes if value_key(c) in YES_LIKE]) == 1:
        no = classes[1 - classes.index(yes[0])]
        name, rest = named_in(column, {"positive": yes[0], "pos": yes[0], "negative": no, "neg": no})
    if name is None or not set(rest) <= _SCORE_WORDS | _FILLERS:
        return None
    numbered = not by_sign and not any(letter.isalpha() for letter in name)
    return None if numbered and not any(re.match("p$|prob|class", word) for word in rest) else name


def families(columns: Iterable[str], names: Sequence[str]) -> list[dict[str, str]]:
    """Columns that differ only in which of `names` they hold, by that name; the likeliest scores first."""
    keys, found = name_keys(names), defaultdict[tuple[str, ...], dict[str, str]](dict)
    for column in columns:
        name, rest = named_in(column, keys)
        if name is not None and (not rest or _SCORE_WORDS & set(rest)):
            found[rest][name] = column
    order = sorted(found, key=lambda rest: (-len(found[rest]), not rest, "pred" in "".join(rest)))
    return [found[rest] for rest in order]
