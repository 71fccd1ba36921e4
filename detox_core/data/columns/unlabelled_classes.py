"""Classes that the model scores and no row has. Left out, they would take its wrong answers with them."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from detox_core.data.columns.names import chosen_columns, families, says_scores
from detox_core.data.columns.numbers import adds_up, parse_numbers
from detox_core.spec import Spec


class Unlabelled(NamedTuple):
    """The columns of the classes that rows have, and by their classes those that are named alike."""

    own: list[str]
    others: dict[str, str]
    are_sure: bool  # Probabilities add up with them. Logits leave it to the user.


def unlabelled_classes(table: pd.DataFrame, spec: Spec, classes: Sequence[str]) -> Unlabelled | None:
    scored = [] if spec.model else [name for name in table.columns if says_scores(name)]
    if not 2 <= len(classes) < len(scored):
        return None
    chosen = chosen_columns(table, spec)
    whole = [[*family.values()] for family in families(scored, classes) if len(family) == len(classes)]
    free = [name for name in scored if not any(name in own for own in whole)]
    for own in whole:
        others = _named_alike(own, free)
        if all(map(str.isdecimal, classes)):
            others = {name: column for name, column in others.items() if name.isdecimal()}
        if named := set(own).intersection(chosen):
            others = {name: column for name, column in others.items() if column in chosen}
        elif chosen and not (len(chosen) == 1 and others.keys() & set(table[chosen[0]].unique())):
            continue  # Other answers are audited, which name none of these classes.
        if not others:
            continue
        numbers = np.column_stack([parse_numbers(table[name], name) for name in (*own, *others.values())])
        numbers = numbers[~np.isnan(numbers).any(axis=1)]
        known, rest = numbers[:, : len(own)], numbers[:, len(own) :]
        ever_wins = (rest.max(axis=1) > known.max(axis=1)).any()
        if len(numbers) and adds_up(numbers) and (named or ever_wins or not adds_up(known)):
            return Unlabelled(own, others, True)
        if "logit" in own[0].lower() and (named or ever_wins):
            return Unlabelled(own, others, bool(named))
    return None


def _named_alike(own: list[str], columns: Sequence[str]) -> dict[str, str]:
    """Beside `p_cat` and `p_dog`, `p_fox` is for the class `fox`."""
    start, end = _shared_start(own), _shared_start([name[::-1] for name in own])[::-1]
    pattern = re.compile(f"{re.escape(start)}(.+){re.escape(end)}")
    found = (pattern.fullmatch(name) for name in columns if name not in own and (start or end))
    return {match[1]: match[0] for match in found if match}


def _shared_start(names: list[str]) -> str:
    """Whole words only, as in `p_`, or in `prob` before a number."""
    shared = os.path.commonprefix(names)  # noqa: RUF071
    return shared if says_scores(shared) and shared.isalpha() else re.sub(r"[^\W_]*$", "", shared)
