"""The part of the Setup form that says what the columns are for."""

import itertools
from dataclasses import replace

import streamlit as st

from detox_core import Choice, DetoxError, Spec
from detox_core.present import drafting
from detox_core.present.drafting import ROLES, Source, join_columns, split_columns
from detox_core.spec import DEMO
from pages.widgets.questions import ask
from pages.widgets.setup.fields import Fields
from pages.widgets.setup.shaping import choose_values
from pages.widgets.text import plain

_ROLE_CHOICES = (*ROLES, "fit+tune", "train+fit+tune")
_SCORES = "Column of scores"
_MOST_SPLITS = 12
_MOST_ANSWERS = 4  # Yes, no, uncertain and blank.


def choose_task(fields: Fields, source: Source, start: Spec) -> Spec:
    """`start` with the chosen target, positive class and groups, any of which may still be missing."""
    left, right = st.columns(2)
    first, *further = split_columns(start.target, source.columns, "the target") if start.target else [None]
    with left:
        target = fields.one("Target", source.columns, first, "The column that the model predicts.")
    if target and (further or len(source.table[target].unique()) <= _MOST_ANSWERS) and source.path != DEMO:
        with st.expander("Several labels a picture", expanded=bool(further)):
            chosen = fields.under(target).several(
                "Further targets",
                [column for column in source.columns if column != target],
                [*filter(None, further)] if target == first else [],
                "Other yes-or-no columns that the model predicts. Each is audited in turn.",
            )
        target = join_columns([target, *chosen])
    hidden = start.hidden or ()
    if hidden:
        hidden = fields.several("Hidden columns", source.columns, hidden, "Treated as if they were absent.")
    groups = fields.several(
        "Groups",
        [*(name for name in source.columns if name not in hidden), *(start.added or ())],
        start.groups,
        "The protected attributes, whose groups should be treated alike. With several columns, each "
        "combination of their values is a group. Numbers are put into bins. "
        "With none, Discover looks for groups.",
    )
    equal = [name for name in start.adjust_for or () if name not in (target, *groups, *hidden)]
    spec = replace(start, target=target, groups=groups, hidden=hidden, adjust_for=tuple(equal))
    if target != start.target:
        spec = replace(spec, scores=None, outputs=None)
    spec = choose_values(fields, source, spec)
    classes, usual = source.classes(target, replace(spec, positive=None)) if target else ([], None)
    labels = source.labels(spec) if target in source.columns else []
    classes = labels or classes
    given = drafting.among([start.positive], classes) if start.positive and target == start.target else []
    many = len(classes) > 2 or (target in source.columns and source.may_have_more_classes(spec))
    with right:
        positive = (
            fields.under(target)
            .under(repr(classes))
            .one(
                "Positive class",
                ["", *classes] if many else classes,
                next(iter(given), "" if many else usual),
                "The answer that counts as “yes” in hits and false alarms.",
                lambda name: name or f"Every {'label' if labels else 'class'}",
            )
        )
    if labels:
        st.caption("A picture can have several labels. Each is audited against its absence.")
    elif len(classes) > 2:
        compared = "the positive class" if positive else "each class in turn"
        st.caption(
            f"The target has {len(classes):,} classes, so gaps compare {compared} with the rest. "
            "Some corrections need two classes: merge values for those."
        )
    return replace(spec, positive=positive or None)


def choose_scores(fields: Fields, source: Source, start: Spec) -> Spec:
    """`start` with a column of scores, or one for each class or label."""
    usual, questions = (start.scores, []) if start.scores else drafting.scores_or_question(source, start)
    own = fields.under(start.target)
    columns = own.several(
        _SCORES,
        source.columns,
        split_columns(usual, source.columns, "the scores") if usual else [],
        "The model's probabilities or logits for the positive class, or its predicted classes. Or choose a "
        "column for each class, with the class in its name.",
    )

    def answer(choice: Choice) -> None:
        own.fill(_SCORES, split_columns(choice.settings["scores"], source.columns, "the scores"))

    ask([] if columns else questions, answer, "scores")
    st.caption("Needs no pictures. Of the corrections, only the threshold methods apply.")
    if not (runs := source.opened_with.get("runs")):
        hint = "If the table holds several models' or seeds' answers: the column that tells them apart."
        runs = fields.one_or_none("Runs", source.columns, start.runs, hint)
    scores = join_columns(columns) or None
    outputs = start.outputs if scores == start.scores else None
    return replace(start, scores=scores, outputs=outputs, runs=runs or None)


def choose_operating_point(fields: Fields, answers: Fields, spec: Spec) -> Spec:
    """Fields of `answers` start afresh with another target, positive class or model."""
    with st.expander("Where the model says “yes”", expanded=spec.has_operating_point):
        threshold = answers.decimal(
            "Threshold",
            spec.threshold,
            "The model's own",
            "Scores above this give the positive class (the operating point).",
        )
        sensitivity = fields.decimal(
            "Sensitivity",
            spec.sensitivity,
            "Such as 0.9",
            "In place of a threshold: the share of real cases to find. Detox works out the threshold.",
        )
        hint = "In place of one threshold: a table that has one for each label."
        thresholds = fields.text("File of thresholds", spec.thresholds, "Type a path", hint)
    return replace(spec, threshold=threshold, sensitivity=sensitivity, thresholds=thresholds or None)


def choose_details(fields: Fields, answers: Fields, source: Source, spec: Spec) -> Spec:
    """`spec` with the choices that the guesses usually get right."""
    if source.path == DEMO:
        return spec
    with st.expander("Image column, splits and seed"):
        image = fields.one_or_none(
            "Image column", source.columns, spec.image_column, "The column that names each picture's file."
        )
        split = fields.one_or_none(
            "Split column", source.columns, spec.split_column, "With none, Detox deals the rows by seed."
        )
        roles = _choose_roles(fields.under(split), source, split, spec) if split else {}
        identity = fields.one_or_none(
            "Identity column",
            source.columns,
            spec.identity_column,
            "Rows with one value, such as pictures of one person, are dealt into the same split.",
        )
        seed = fields.number("Seed", spec.seed, "0", "Decides how rows are dealt into splits.")
        hint = "Which rows the model did not learn from, where Detox cannot know."
        if (split, identity) != (spec.split_column or "", spec.identity_column or ""):
            spec = replace(spec, overlap=None, unseen=spec.unseen if split == spec.split_column else None)
        unseen = answers.under(split).one_or_none(
            "New to the model", ["all", "test"], spec.unseen, hint, "as the table says"
        )
        spec = _choose_answers(answers.under(split).under(identity), spec)
    return replace(
        spec,
        unseen=unseen or None,
        image_column=image,
        split_column=split,
        split_roles=roles,
        identity_column=identity,
        seed=seed or 0,
    )


def _choose_answers(fields: Fields, spec: Spec) -> Spec:
    """Those that have no field of their own."""
    readings = {f"{column}: {how}": column for column, how in (spec.read_as or {}).items()}
    white = f"white is {spec.white:g}" if spec.white else ""
    overlap = f"{spec.overlap} overlapping test rows" if spec.overlap else ""
    if not (given := [*readings, *(spec.assume or ()), *filter(None, [white, overlap])]):
        return spec
    kept = fields.several("Answers in use", given, given, "Remove one to be asked again.")
    return replace(
        spec,
        read_as={column: spec.reading(column) or "" for text, column in readings.items() if text in kept},
        assume=tuple(name for name in spec.assume or () if name in kept),
        white=spec.white if white in kept else None,
        overlap=spec.overlap if overlap in kept else None,
    )


def _choose_roles(fields: Fields, source: Source, column: str, spec: Spec) -> dict[str, str]:
    given = spec.split_roles if column == spec.split_column else {}
    try:
        names = source.values(column, replace(spec, split_column=column))
    except DetoxError:
        return given  # Loading reports it; raising here would hide the rest of the form.
    if len(names) > _MOST_SPLITS:
        return given
    options = list(dict.fromkeys([*_ROLE_CHOICES, *given.values()]))
    roles = {}
    for name, side in zip(names, itertools.cycle(st.columns(2))):
        with side:
            label = f"Role of “{plain(name)}”"
            roles[name] = fields.one_or_none(label, options, given.get(name), None, "automatic")
    return {name: role for name, role in roles.items() if role}
