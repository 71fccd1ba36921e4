"""The options that several commands share, defined once."""

import csv
import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, get_args

import typer

from detox_core.errors import DetoxError
from detox_core.models import consent
from detox_core.spec import DEMO, MODEL_OPTIONS, Spec, read_size

Command = Callable[..., None]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
Split = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="train, fit, tune, test, held-out or all.  [default: as in an audit]"),
]
_FIELD_OF = {"split_role": "split_roles", "merge": "merges", "keep": "filters", "hide": "hidden"}
_MADE_STALE_BY = {
    "join": ("join_on",),
    "target": ("positive", "outputs", "phrases"),
    "threshold": ("sensitivity", "thresholds"),
    "sensitivity": ("threshold", "thresholds"),
    "thresholds": ("threshold", "sensitivity"),
    "model": ("scores", "runs", "arch", "outputs", "output", "weights_key", "assume", "unseen"),
    "scores": ("model", "arch", "outputs", "unseen", *MODEL_OPTIONS),
}


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


def _spec(
    *,
    study: Annotated[str | None, option("FILE", "A saved study. Other options override it.")] = None,
    data: Annotated[
        list[str] | None, option("PATH", "A label table, or a folder that holds one.  [default: demo]")
    ] = None,
    join: Annotated[
        list[str] | None, option("FILE", "A table of more columns, matched by a key. Repeatable.")
    ] = None,
    join_on: Annotated[
        str | None, option("COL[,COL...]", "The key's name in each table, where it must be asked.")
    ] = None,
    target: Annotated[str | None, option("COL", "The column that the model predicts.")] = None,
    positive: Annotated[str | None, option("VALUE", "The target's value that counts as a yes.")] = None,
    groups: Annotated[list[str] | None, option("COL[,COL...]", "The columns to compare groups by.")] = None,
    adjust_for: Annotated[
        list[str] | None, option("COL[,COL...]", "Also compare the groups at the same mix of these columns.")
    ] = None,
    model: Annotated[
        str | None, option("SPEC", "A checkpoint file, or a hub name such as timm/resnet18.a1_in1k.")
    ] = None,
    arch: Annotated[
        str | None, option("NAME", "The checkpoint's architecture: resnet18, or your own as FILE.py:NAME.")
    ] = None,
    weights_key: Annotated[str | None, option("KEY", "Which of a checkpoint's state dicts to use.")] = None,
    image_size: Annotated[str | None, option("N|HxW", "Resize the whole picture to this, no crop.")] = None,
    mean: Annotated[str | None, option("M[,M,M]", "The mean that the model's input was centred by.")] = None,
    std: Annotated[str | None, option("S[,S,S]", "The deviation that its input was divided by.")] = None,
    bgr: Annotated[
        bool | None, typer.Option("--bgr/--rgb", help="The model takes blue first, as in OpenCV.")
    ] = None,
    assume: Annotated[
        list[str] | None, option("WHAT", "Settle what the model's file leaves open, as a question offers.")
    ] = None,
    output: Annotated[
        str | None, option("KEY|N", "Where the logits are, if the model returns a dict or tuple.")
    ] = None,
    phrases: Annotated[str | None, option("A,B[,...]", "For a zero-shot model: a phrase a class.")] = None,
    outputs: Annotated[str | None, option("N[,N...]", "The model's output for each class, from 0.")] = None,
    scores: Annotated[
        list[str] | None,
        option("COL[,COL...]", "Scores to use instead of a model: one column, or one a class."),
    ] = None,
    runs: Annotated[
        list[str] | None,
        option("COL|FILES", "The column that tells runs apart, or their files: 'run*/preds.csv'."),
    ] = None,
    thresholds: Annotated[str | None, option("FILE", "A table with a threshold for each label.")] = None,
    threshold: Annotated[
        float | None, option("T", "The score above which the answer is the positive class.")
    ] = None,
    sensitivity: Annotated[
        float | None,
        option("SHARE", "Set the threshold to find this share of positives outside the test split."),
    ] = None,
    seed: Annotated[int, option("N", "Decides the splits and all else that is random.")] = 0,
    image_column: Annotated[str | None, option("COL", "The column of picture files.")] = None,
    images_folder: Annotated[str | None, option("PATH", "Where relative picture paths start.")] = None,
    split_column: Annotated[str | None, option("COL", "The column of splits; '' for none.")] = None,
    split_role: Annotated[
        list[str] | None, option("SPLIT=ROLE", "A split's role, as in val=fit+tune. Repeatable.")
    ] = None,
    unseen: Annotated[
        str | None, option("all|test", "The rows that are new to the model, where Detox cannot know.")
    ] = None,
    overlap: Annotated[
        str | None, option("drop|keep", "For test rows whose picture or identity is in another split too.")
    ] = None,
    identity_column: Annotated[
        str | None, option("COL", "Rows alike in this column share a split; '' for none.")
    ] = None,
    bins: Annotated[
        list[str] | None, option("COL=N[,N...]", "A numeric column's bin edges. Repeatable.")
    ] = None,
    unknown: Annotated[
        list[str] | None, option("COL=[A,B...]", "Exactly these values mean 'not known'. Repeatable.")
    ] = None,
    read_as: Annotated[
        list[str] | None, option("COL=HOW", "What a column's cells are, as a question offers. Repeatable.")
    ] = None,
    encoding: Annotated[str | None, option("NAME", "The table's encoding, if not UTF-8: cp1252.")] = None,
    sheet: Annotated[str | None, option("NAME[,NAME...]", "The sheet to read of each workbook.")] = None,
    white: Annotated[
        float | None, option("N", "The value of white in pictures of over 8 bits: 4095.")
    ] = None,
    include_missing: Annotated[
        bool,
        typer.Option(
            "--include-missing/--exclude-missing", help="Let rows of unknown group count in the gaps."
        ),
    ] = False,
    infer_groups: Annotated[
        bool,
        typer.Option("--infer-groups/--given-groups", help="Let corrections learn from guessed groups too."),
    ] = False,
    merge: Annotated[
        list[str] | None, option("COL:A[,B...]=NEW", "Merge values or bins under one name. Repeatable.")
    ] = None,
    keep: Annotated[
        list[str] | None, option("COL=A[,B...]", "Keep only rows with these values. Repeatable.", "--filter")
    ] = None,
    sample: Annotated[int | None, option("N", "Take a quick look at N rows.")] = None,
    skew: Annotated[
        float | None, option("SHARE", "For teaching: tie class to group on this share of non-test rows.")
    ] = None,
    hide: Annotated[list[str] | None, option("COL[,COL...]", "Treat these columns as absent.")] = None,
    added: Annotated[
        list[str] | None, option("NAME=DIGEST", "An attribute added on this machine, as a report names it.")
    ] = None,
    dealt_by: Annotated[str | None, option("COL[,COL...]", "The groups from before it was added.")] = None,
) -> Spec:
    if len(set(data or ())) > 1:
        raise DetoxError(
            "The data was given twice.", "Give one table as {data}, and add the others' columns with {join}."
        )
    return Spec(
        data=data[0] if data else DEMO,
        join=tuple(join or ()),
        join_on=tuple(comma_separated(join_on or "")),
        sheet=tuple(comma_separated(sheet or "")),
        target=target,
        positive=positive,
        groups=tuple(name for text in groups or () for name in comma_separated(text)),
        adjust_for=tuple(name for text in adjust_for or () for name in comma_separated(text)),
        model=model,
        arch=arch,
        weights_key=weights_key,
        image_size=None if image_size is None else read_size(image_size),
        mean=None if mean is None else _numbers(mean, float, "--mean 0.485,0.456,0.406"),
        std=None if std is None else _numbers(std, float, "--std 0.229,0.224,0.225"),
        bgr=bgr,
        assume=tuple(name for text in assume or () for name in comma_separated(text)),
        output=output,
        phrases=None if phrases is None else tuple(comma_separated(phrases)),
        outputs=None if outputs is None else _numbers(outputs, int, "--outputs 0,1"),
        scores=",".join(filter(None, scores)) if scores and scores[-1] else None,
        runs=",".join(dict.fromkeys(runs)) if runs and runs[-1] else None,
        thresholds=thresholds,
        threshold=threshold,
        sensitivity=sensitivity,
        seed=seed,
        image_column=image_column,
        images_folder=images_folder,
        split_column=split_column,
        split_roles=_pairs(split_role or (), "--split-role val=fit+tune"),
        identity_column=identity_column,
        bins={
            column: _numbers(edges, float, "--bins age=30,45")
            for column, edges in _pairs(bins or (), "--bins age=30,45").items()
        },
        unknown={
            column: tuple(comma_separated(values))
            for column, _, values in (text.partition("=") for text in unknown or ())
        },
        read_as=_pairs(read_as or (), "--read-as ward=codes"),
        encoding=encoding,
        white=white,
        unseen=unseen,
        overlap=overlap,
        include_missing=include_missing,
        infer_groups=infer_groups,
        merges=_merges(merge or ()),
        filters=_filters(keep or ()),
        sample=sample,
        skew=skew,
        hidden=tuple(name for text in hide or () for name in comma_separated(text)),
        added=_pairs(added or (), "the command in a report"),
        dealt_by=tuple(comma_separated(dealt_by or "")),
    )


def _from_saved(path: str, flags: Spec, typed: set[str]) -> Spec:
    """The saved set-up under the `typed` options."""
    from detox_core import saved
    from detox_core.base.text import words

    found = saved.read(path)
    fields = {_FIELD_OF.get(name, name) for name in typed - {"study"}}
    changes: dict[str, Any] = {}
    for name in fields:
        new, old = getattr(flags, name), getattr(found.spec, name)
        same_file = name == "model" and new and old and consent.resolved(new) == consent.resolved(old)
        if new != old and not same_file:
            changes |= dict.fromkeys(_MADE_STALE_BY.get(name, ()))
    for name in fields:
        changes[name] = value = getattr(flags, name)
        if isinstance(value, dict):
            replaced = set(map(words, value))
            changes[name] = {
                k: v for k, v in (getattr(found.spec, name) or {}).items() if words(k) not in replaced
            }
            changes[name] |= value
    return dataclasses.replace(found.spec, **changes)


def take_options(command: Command, parameters: Sequence[inspect.Parameter]) -> Command:
    """Typer reads a command's options from these two."""
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def with_study(*only: str) -> Callable[[Command], Command]:
    """Give a command the STUDY options, or `only` those named, gathered into its parameter `spec`."""
    every = inspect.signature(_spec).parameters
    shared = {name: every[name] for name in only or every}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(context: typer.Context, **values: Any) -> None:
            sources = {name: context.get_parameter_source(name) for name in shared}
            typed = {name for name, source in sources.items() if source and source.name != "DEFAULT"}
            flags = {name: values.pop(name) for name in shared}
            spec = _spec(**flags)
            if flags.get("study") is not None:
                spec = _from_saved(flags["study"], spec, typed)
            idle = sorted(typed & {"arch", "image_size", *MODEL_OPTIONS})
            if spec.scores and idle and not {"against", "options"} & own.keys():
                raise DetoxError("A column of scores needs no model's options.", f"Leave out {{{idle[0]}}}.")
            with consent.named(flags.get("model"), flags.get("arch")):
                command(spec=spec, **values, **({"context": context} if "context" in own else {}))

        own = inspect.signature(command).parameters
        context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for parameter in (shared | dict(own) | {"context": context}).values()
            if parameter.name != "spec"
        ]
        return take_options(run, parameters)

    return decorate


def with_second_model(command: Command) -> Command:
    """Give a command --against-NAME for each of a model's own options, gathered into `options`."""
    every, own = inspect.signature(_spec).parameters, inspect.signature(command).parameters
    names = ("arch", "image_size", "outputs", *MODEL_OPTIONS, "threshold", "sensitivity")

    @functools.wraps(command)
    def run(against: str, **values: Any) -> None:
        given = {name: value for name in names if (value := values.pop(f"against_{name}")) is not None}
        read = _spec(**given)
        options = {name: getattr(read, name) for name in given}
        command(against=against, options=options, **values)

    def twin(name: str) -> inspect.Parameter:
        kind, first = get_args(every[name].annotation)
        flags = ["--against-bgr/--against-rgb"] if name == "bgr" else []
        text = f"As --{name.replace('_', '-')}, for the other model."
        annotation = Annotated[kind, option(first.metavar, text, *flags)]  # type: ignore[valid-type]
        return every[name].replace(name=f"against_{name}", default=None, annotation=annotation)

    kept = [parameter for parameter in own.values() if parameter.name != "options"]
    return take_options(run, [*kept, *map(twin, names)])


def comma_separated(text: str) -> list[str]:
    """The names in `a,b`. A name that holds a comma goes in double quotes."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def _numbers(text: str, kind: type, example: str) -> tuple[Any, ...]:
    try:
        return tuple(kind(part) for part in text.split(","))
    except ValueError:
        raise DetoxError(f"“{text}” is not a list of numbers. Write it as in {example}.") from None


def _merges(texts: Sequence[str]) -> dict[str, dict[str, str]]:
    merges: dict[str, dict[str, str]] = {}
    for text in texts:
        column, _, rest = text.partition(":")
        listed, _, new = rest.rpartition("=")
        if quoted := re.fullmatch(r'(.*)="((?:[^"]|"")+)"', rest):  # for a name such as "<=30"
            listed, new = quoted[1], quoted[2].replace('""', '"')
        if not column or not new or not (values := comma_separated(listed)):
            raise DetoxError(f"“{text}” is not a merge. Write it as in --merge age:0-2,3-9=child.")
        for value in values:
            if merges.setdefault(column, {}).setdefault(value, new) != new:
                raise DetoxError(f"“{value}” is merged into two different values. Keep one of them.")
    return merges


def _filters(texts: Sequence[str]) -> dict[str, tuple[str, ...]]:
    filters: dict[str, tuple[str, ...]] = {}
    for text in texts:
        column, _, listed = text.partition("=")
        if not column or not (values := comma_separated(listed)):
            raise DetoxError(f"“{text}” is not a filter. Write it as in --filter region=north,south.")
        filters[column] = (*filters.get(column, ()), *values)
    return filters


def _pairs(texts: Sequence[str], example: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        if not name or not value:
            raise DetoxError(f"“{text}” needs a name, = and a value. Write it as in {example}.")
        pairs[name] = value
    return pairs
