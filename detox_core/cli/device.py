"""`--device`, for the launcher and every command that runs a network."""

import functools
import inspect
import os
import re
from typing import Annotated, Any

import typer

from detox_core.base.device import DEVICE_VARIABLE
from detox_core.base.errors import DetoxError
from detox_core.cli.options import Command


def _choose(context: typer.Context, name: str | None) -> None:
    """Through the environment, so that it reaches the dashboard's pages and any subcommand."""
    if name is None:
        return
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name.lower()):
        raise DetoxError(f"There is no device “{name}”. Choose auto, cpu, cuda, cuda:N or mps.")
    before = os.environ.get(DEVICE_VARIABLE, "")
    context.call_on_close(lambda: os.environ.update({DEVICE_VARIABLE: before}))
    os.environ[DEVICE_VARIABLE] = name


_Device = Annotated[
    str | None,
    typer.Option(metavar="NAME", callback=_choose, help="auto (a GPU if there is one), cpu, cuda or mps."),
]


def with_device(command: Command) -> Command:
    @functools.wraps(command)
    def run(device: str | None, **values: Any) -> None:
        command(**values)

    added = inspect.Parameter("device", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_Device)
    parameters = [*inspect.signature(command).parameters.values(), added]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
