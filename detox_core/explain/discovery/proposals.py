"""Which candidates are worth a check, and the tests that each must then pass."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from detox_core.base import jobs
from detox_core.explain.discovery.candidates import (
    ACTIVATIONS,
    ALIKE,
    FEWEST,
    MOST_CROWDED,
    PAIR,
    SOURCES,
    Candidate,
)
from detox_core.explain.discovery.clusters import agreement, crowding
from detox_core.explain.discovery.evidence import Answers

_MOST_LISTED = 8
_WORTH_A_CHECK = 3.0  # evidence, after allowing for the number tried
_SAME, _AGAIN = 0.9, 0.45  # correlations between slices
_LEANS, _ECHOES = 0.25, 0.8  # correlations between a slice and an answer
_FOLLOWS, _ONE_ANSWER = 0.35, 0.95


@dataclass(frozen=True)
class Proposal:
    """`pattern` is the extra trouble that it expects in each class. `also` names slices merged into it."""

    candidate: Candidate
    pattern: np.ndarray
    also: tuple[str, ...]


def short_list(tried: list[Candidate], answers: Answers, positive: int) -> list[Proposal]:
    """The strongest, then the strongest beyond that one, and so on. Ends of a continuum come last."""
    if not tried:
        return []
    slices = np.column_stack([one.seen for one in tried])
    # The best of many looks good by luck, so each family pays for its number.
    sizes = Counter(families := [(one.source, one.distinct) for one in tried])
    luck = np.array([2 * np.log(sizes[family]) + 4 * (family[0] == PAIR) for family in families])
    # A second cut through the same kind of picture, or through its inverse, has no name to tell it apart.
    alike = np.array([_AGAIN if one.source == ACTIVATIONS else ALIKE for one in tried])
    chosen: list[Proposal] = []
    for distinct in (True, False):
        left = np.array([one.distinct == distinct for one in tried])
        for earlier in chosen:
            left &= np.abs(agreement(earlier.candidate.seen, slices)) < alike
        while len(chosen) < _MOST_LISTED:
            jobs.report("Comparing the slices", len(chosen), _MOST_LISTED)
            known = [proposal.candidate.seen for proposal in chosen]
            evidence = answers.patterns(slices, known)[1] - luck
            places = np.flatnonzero(left & (evidence > _WORTH_A_CHECK))
            for best in places[np.argsort(-evidence[places], kind="stable")]:
                left[best] = False
                if _is_news(tried[best], answers, known):
                    break
            else:
                break
            ties = np.abs(agreement(tried[best].seen, slices))
            left &= ties < alike
            same = [tried[place] for place in np.flatnonzero(ties >= _SAME)]
            if candidate := _plainest(tried[best], same, answers, positive):
                pattern = answers.patterns(candidate.seen[:, None], known)[0][:, 0]
                chosen.append(_merged(candidate, pattern, tried, agreement(candidate.seen, slices)))
    return chosen


def _merged(candidate: Candidate, pattern: np.ndarray, tried: list[Candidate], ties: np.ndarray) -> Proposal:
    """A slice with no name takes that of one with much the same rows."""
    order = [place for place in np.argsort(-ties, kind="stable") if ties[place] >= ALIKE]
    named = [place for place in order if tried[place].name and tried[place].source != PAIR]
    if not candidate.name and named and ties[named[0]] >= _SAME:
        candidate = replace(candidate, name=tried[named[0]].name)
    also = dict.fromkeys(tried[place].name for place in named if tried[place].name != candidate.name)
    return Proposal(candidate, pattern, tuple(also))


def _doubted_answer(one: Candidate, inside: np.ndarray, distinct: bool, answers: Answers) -> int | None:
    """The answer that this slice may merely restate."""
    answer, tie = answers.favoured(inside)
    if one.source == ACTIVATIONS:  # The score is itself a direction among these.
        follows = tie >= _LEANS or answers.follows_score(inside, answer) >= _FOLLOWS
        return answer if follows or not distinct else None
    unanimous = (answers.predictions[inside] == answer).mean() >= _ONE_ANSWER
    return answer if tie >= (_ECHOES if distinct and not unanimous else _LEANS) else None


def _is_news(one: Candidate, answers: Answers, known: list[np.ndarray]) -> bool:
    if one.columns and len(np.unique(answers.labels[one.seen])) < 2:
        return False  # It is part of a label.
    doubted = _doubted_answer(one, one.seen, one.distinct, answers)
    return doubted is None or answers.overtrust(one.seen, doubted, known) > (2 if one.distinct else 3)


def _plainest(best: Candidate, same: list[Candidate], answers: Answers, positive: int) -> Candidate | None:
    """Among slices that part the rows alike, the easiest to explain, on a side that has more mistakes."""
    same = [one for one in same if one.distinct >= best.distinct]
    plainest = min((one.source for one in same), key=SOURCES.index)
    own = [one for one in same if one.source == plainest]
    if best.source == plainest:
        own = [best, *(one for one in own if (one.seen != best.seen).all())]
    sides = own + [_other_side(one) for one in own if one.opposite or one.source == ACTIVATIONS]

    def preference(one: Candidate) -> tuple[bool, bool]:
        # The rare side is the one that has something. Between halves, it is the one that draws a yes.
        share = float(one.seen.mean())
        return share > 0.65, share > 0.35 and answers.favoured(one.seen)[0] != positive

    harmful = [one for one in sides if answers.extra_errors(one.seen).max() > 0]
    return min(harmful, key=preference, default=None)


def _other_side(one: Candidate) -> Candidate:
    return replace(one, name=one.opposite, score=lambda rows: -one.score(rows), seen=~one.seen)


def weakest_test(proposal: Proposal, score: np.ndarray, answers: Answers, known: list[np.ndarray]) -> float:
    """The lowest z-score among the tests that a slice must all pass, alone and beyond the `known` ones."""
    one, pattern, inside = proposal.candidate, proposal.pattern, score > 0
    if not FEWEST <= inside.sum() <= len(inside) - FEWEST:
        return -np.inf
    distinct = one.distinct and crowding(score) < 2 * MOST_CROWDED
    tests = [answers.shift(inside, pattern, others) for others in ([], known)]
    # A distinct mark that moves the scores is a shortcut, even while it seldom tips an answer.
    if (harm := answers.harm(inside, pattern, known)) <= 0 or one.columns or not distinct:
        tests += [harm, answers.harm(inside, pattern, [])]
    if (doubted := _doubted_answer(one, inside, distinct, answers)) is not None:
        tests.append(answers.overtrust(inside, doubted, known))
    return min(tests)
