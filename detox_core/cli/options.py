"""The options that several commands share, defined once."""

import csv
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from detox_core.errors import DetoxError
from detox_core.spec import DEMO, Spec

Command = Callable[..., None]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


def _spec(
    *,
    data: Annotated[str, option("PATH", "A label table, or a folder that holds one.")] = DEMO,
    target: Annotated[str | None, option("COL", "The column that the model predicts.")] = None,
    positive: Annotated[str | None, option("VALUE", "The target's value that counts as a yes.")] = None,
    groups: Annotated[list[str] | None, option("COL[,COL...]", "The columns to compare groups by.")] = None,
    model: Annotated[
        str | None, option("SPEC", "A checkpoint file, or a hub name such as timm/resnet18.a1_in1k.")
    ] = None,
    arch: Annotated[str | None, option("NAME", "The checkpoint's architecture, such as resnet18.")] = None,
    image_size: Annotated[int | None, option("N", "Resize the whole picture to N pixels, no crop.")] = None,
    outputs: Annotated[str | None, option("N[,N...]", "The model's output for each class, from 0.")] = None,
    scores: Annotated[str | None, option("COL", "A column of scores to use instead of a model.")] = None,
    seed: Annotated[int, option("N", "Decides the splits and all else that is random.")] = 0,
    image_column: Annotated[str | None, option("COL", "The column of picture files.")] = None,
    images_folder: Annotated[str | None, option("PATH", "Where relative picture paths start.")] = None,
    split_column: Annotated[str | None, option("COL", "The column of splits; '' for none.")] = None,
    split_role: Annotated[
        list[str] | None, option("SPLIT=ROLE", "A split's role, as in val=fit+tune. Repeatable.")
    ] = None,
    identity_column: Annotated[
        str | None, option("COL", "Rows alike in this column share a split; '' for none.")
    ] = None,
    bins: Annotated[
        list[str] | None, option("COL=N[,N...]", "A numeric column's bin edges. Repeatable.")
    ] = None,
    include_missing: Annotated[
        bool, typer.Option("--include-missing", help="Let rows of unknown group count in the gaps.")
    ] = False,
) -> Spec:
    return Spec(
        data=data,
        target=target,
        positive=positive,
        groups=tuple(name for text in groups or () for name in comma_separated(text)),
        model=model,
        arch=arch,
        image_size=image_size,
        outputs=None if outputs is None else _numbers(outputs, int, "--outputs 0,1"),
        scores=scores,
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
        include_missing=include_missing,
    )


def with_study(*only: str) -> Callable[[Command], Command]:
    """Give a command the STUDY options, or `only` those named, gathered into its parameter `spec`."""
    every = inspect.signature(_spec).parameters
    shared = {name: every[name] for name in only or every}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            spec = _spec(**{name: values.pop(name) for name in shared})
            command(spec=spec, **values)

        own = inspect.signature(command).parameters.values()
        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for parameter in (*shared.values(), *own)
            if parameter.name != "spec"
        ]
        # Typer reads a command's options from these two.
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def comma_separated(text: str) -> list[str]:
    """The names in `a,b`. A name that holds a comma goes in double quotes."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def _numbers(text: str, kind: type, example: str) -> tuple[Any, ...]:
    try:
        return tuple(kind(part) for part in text.split(","))
    except ValueError:
        raise DetoxError(f"“{text}” is not a list of numbers. Write it as in {example}.") from None


def _pairs(texts: Sequence[str], example: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        if not name or not value:
            raise DetoxError(f"“{text}” needs a name, = and a value. Write it as in {example}.")
        pairs[name] = value
    return pairs
