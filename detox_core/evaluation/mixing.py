"""Rules on predicted classes: a seeded share of a group's answers is flipped (Hardt et al., 2016)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from detox_core.correction import Thresholds
from detox_core.methods.problem import Problem

_MOST_NAMED = 12


def evenly_drawn(problem: Problem) -> Problem:
    """Distances spread evenly in each cell, so that a search sees expected rates and cannot fit the luck."""
    signs = np.sign(problem.margins)
    cells = pd.Series(np.abs(problem.margins)).groupby([problem.groups, problem.labels, signs])
    logits = np.zeros_like(problem.logits)
    logits[:, problem.positive] = signs * (cells.rank(method="first") - 0.5) / cells.transform("size")
    return replace(problem, logits=logits)


def mixing_note(rule: Thresholds, classes: Sequence[str], positive: int, seed: int) -> str:
    flips = [
        f"{abs(bar):.0%} of the “{classes[positive if bar > 0 else 1 - positive]}” answers "
        f"in “{' × '.join(key)}”"
        for key, bar in zip(rule.by_group, rule.of(list(rule.by_group)), strict=True)
        if bar
    ]
    listed = "; ".join(flips[:_MOST_NAMED]) + "; and so on" * (len(flips) > _MOST_NAMED)
    return (
        "With predicted classes and no scores, decisions are partly random: two people with the same group "
        f"and prediction can get different answers, drawn by seed {seed}. "
        f"At strength 1 the rule flips {f'about {listed}' if flips else 'none'}."
    )
