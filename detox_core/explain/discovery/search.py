"""The search: half of the fit and tune rows propose a short list, and the other half check it."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detox_core.base.text import counted, fold, listing
from detox_core.data.added_attributes import PICKED
from detox_core.data.splits import deal
from detox_core.errors import LIMITING, DetoxError, Notice, with_code
from detox_core.evaluation.columns import giving_away, outcomes
from detox_core.evaluation.evaluator import Evaluator
from detox_core.explain.discovery import candidates as sources
from detox_core.explain.discovery.candidates import FEWEST, Candidate
from detox_core.explain.discovery.clues import company
from detox_core.explain.discovery.evidence import Answers
from detox_core.explain.discovery.findings import Discovery, Finding
from detox_core.explain.discovery.measures import Measures
from detox_core.explain.discovery.proposals import Proposal, short_list, weakest_test
from detox_core.explain.discovery.words import WORDS_MODEL, from_words, phrase_scorer
from detox_core.metrics.decisions import margins
from detox_core.metrics.significance import holm

_MOST_MISTAKES = 24
_FEWEST_ROWS, _MOST_PROPOSING, _MOST_FROM_TRAIN = 40, 3000, 1500


def discover(evaluator: Evaluator, words: Sequence[str] = (), words_model: str | None = None) -> Discovery:
    proposing, checking = (Answers.of(evaluator, rows) for rows in _halves(evaluator))
    notes: list[Notice] = []
    measures = Measures(evaluator.samples.pictures) if evaluator.samples.pictures else None
    tried = _candidates(evaluator, proposing.rows, measures, notes)
    tried += _phrases(evaluator, proposing.rows, words, words_model or WORDS_MODEL, notes)
    tried = [one for one in tried if FEWEST <= one.seen.sum() <= len(one.seen) - FEWEST]
    proposals = short_list(tried, proposing, evaluator.samples.positive)
    slices = _checked(proposals, tried, evaluator, proposing, checking)
    warnings = _warnings(evaluator, checking)
    if measures and measures.unreadable:
        text = f"{counted(measures.unreadable, 'picture')} could not be read, and so not measured."
        warnings.append(Notice("not-measured", text))
    rows, lead, answers = (
        np.concatenate([getattr(half, part) for half in (proposing, checking)])
        for part in ("rows", "lead", "predictions")
    )
    wrong = np.flatnonzero(
        (answers != evaluator.samples.labels[rows]) & (not evaluator.samples.hard_predictions)
    )
    surest = wrong[np.argsort(lead[wrong], kind="stable")][:_MOST_MISTAKES]
    counts = dict(Counter(one.source for one in tried))
    return Discovery(
        evaluator.samples,
        slices,
        counts,
        proposing.rows,
        checking.rows,
        rows[surest],
        answers[surest],
        notes,
        warnings,
    )


def _warnings(evaluator: Evaluator, checking: Answers) -> list[Notice]:
    samples = evaluator.samples
    remarks = (*samples.intake.notes, *evaluator.predictor.notes)
    found = [note for note in with_code(remarks, *LIMITING) if note.code != PICKED]
    if samples.borrowed is not None and samples.borrowed[checking.rows].any():
        text = "The table calls some of these rows training rows. Training on them would hide faults."
        found.append(Notice("maybe-trained-on", text))
    return [*evaluator.changes_since_saved, *found]


def _halves(evaluator: Evaluator) -> tuple[np.ndarray, np.ndarray]:
    """In random order. One person's rows stay on one side."""
    samples, seed = evaluator.samples, evaluator.spec.seed
    rows = np.random.default_rng([seed, 4]).permutation(
        np.flatnonzero(np.isin(samples.splits, ("fit", "tune")))
    )
    share = min(0.5, _MOST_PROPOSING / max(len(rows), 1))
    first = deal(samples.labels[rows], {"a": share, "b": 1 - share}, seed, evaluator.units(rows)) == "a"
    if len(rows) < _FEWEST_ROWS or min(first.sum(), (~first).sum()) < 2 * FEWEST:
        raise DetoxError(
            f"Discover needs at least {_FEWEST_ROWS} rows, of several people, in the fit and tune splits. "
            f"They have {len(rows):,}.",
            "Add rows, or give more of them those roles with {split_role}.",
        )
    return rows[first], rows[~first]


def _candidates(
    evaluator: Evaluator, rows: np.ndarray, measures: Measures | None, notes: list[Notice]
) -> list[Candidate]:
    samples, spec = evaluator.samples, evaluator.spec
    attributes = samples.attributes.iloc[rows]
    if labels := giving_away(attributes, samples.labels[rows]):
        notes.append(
            Notice("label-columns", f"{listing(labels)} all but gives the label, so it was not tried.")
        )
    scores = margins(evaluator.logits(rows), samples.positive)
    if made := outcomes(attributes, samples.labels[rows], evaluator.predictions(rows), scores):
        text = f"{listing(made)} seems to record how the model did, so it was not tried."
        notes.append(Notice("outcome-columns", text, "To audit by it all the same, name it in {groups}."))
    columns = [
        name for name in map(str, samples.attributes) if name not in (*labels, *made, *(spec.added or ()))
    ]
    found = list(sources.from_columns(samples, columns, rows))
    found += measures.candidates(rows) if measures else ()
    if evaluator.model is None:
        text = f"Finding kinds of picture needs the model itself, and {evaluator.predictor.why_uncut}."
        notes.append(Notice("no-activations", text))
        return found
    more = np.random.default_rng([spec.seed, 5]).permutation(samples.rows("train"))[:_MOST_FROM_TRAIN]
    return [*found, *sources.from_activations(evaluator.model, rows, more, spec.seed)]


def _phrases(
    evaluator: Evaluator, rows: np.ndarray, words: Sequence[str], name: str, notes: list[Notice]
) -> list[Candidate]:
    typed = [words] if isinstance(words, str) else words
    if not (phrases := list({fold(t): " ".join(t.split()) for t in reversed(typed) if t.strip()}.values())):
        return []
    if (pictures := evaluator.samples.pictures) is None:
        raise DetoxError("Phrases need pictures.", "Set {image_column}, or leave out {words}.")
    model = evaluator.model
    scorer = phrase_scorer(pictures, phrases, name, model.store.device if model else None)
    found = list(from_words(phrases, scorer, model, rows))
    if lost := [phrase for phrase in phrases if phrase not in {one.name for one in found}]:
        text = f"The model's activations hardly follow {listing(lost)}, so no slice was made of that."
        notes.append(Notice("phrases-lost", text))
    return found


def _checked(
    proposals: list[Proposal],
    tried: list[Candidate],
    evaluator: Evaluator,
    proposing: Answers,
    checking: Answers,
) -> list[Finding]:
    """One test of each, fixed in advance, and Holm's correction over them."""
    samples, findings = evaluator.samples, []
    known: list[np.ndarray] = []
    for proposal in proposals:
        one = proposal.candidate
        score = one.score(np.arange(len(samples)))
        inside, harmed = score[checking.rows] > 0, int(proposing.extra_errors(one.seen).argmax())
        z = weakest_test(proposal, score[checking.rows], checking, known)
        known.append(inside)
        findings.append(
            Finding(
                name=one.name,
                source=one.source,
                detail=one.detail,
                origin=one.origin,
                columns=one.columns,
                score=score,
                harmed=harmed,
                z=z,
                confirmed=False,
                also=proposal.also,
                samples=samples,
                checked=checking,
                among=len(proposals),
                goes_with=company(one, tried, inside, checking),
            )
        )
    passed = holm(np.array([finding.p_value for finding in findings]))
    findings = [replace(one, confirmed=bool(sure)) for one, sure in zip(findings, passed, strict=True)]
    findings.sort(key=lambda one: (not one.confirmed, -one.z))
    return _named(findings)


def _named(findings: list[Finding]) -> list[Finding]:
    """Each with a name of its own, which heads a column beside `file` and can be typed as an option."""
    named: dict[str, Finding] = {}
    for one in findings:
        given = one.added_as or one.name.replace("–", "-")
        numbered = (f"{given or 'look-alikes'} {number}" for number in itertools.count(2 if given else 1))
        name = next(n for n in itertools.chain([given], numbered) if n not in ("", "file", *named))
        named[name] = replace(one, name=name)
    return list(named.values())
