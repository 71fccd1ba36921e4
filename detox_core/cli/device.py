"""`--device`, for the launcher and every command that runs a network."""

import functools
import inspect
import re
from contextvars import ContextVar
from typing import Annotated, Any

import typer

from detox_core.cli.options import Command, take_options
from detox_core.errors import DetoxError

_given: ContextVar[str | None] = ContextVar("device", default=None)


def given_device() -> str | None:
    """The running command's `--device`, whether it stood before or after the command's name."""
    return _given.get()


def _choose(context: typer.Context, name: str | None) -> None:
    if name is None:
        return
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name.lower()):
        raise DetoxError(f"There is no device “{name}”. Choose auto, cpu, cuda, cuda:N or mps.")
    context.call_on_close(functools.partial(_given.reset, _given.set(name)))


_Device = Annotated[
    str | None,
    typer.Option(metavar="NAME", callback=_choose, help="auto (a GPU if there is one), cpu, cuda or mps."),
]


def with_device(command: Command) -> Command:
    @functools.wraps(command)
    def run(device: str | None, **values: Any) -> None:
        command(**values)

    added = inspect.Parameter("device", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_Device)
    return take_options(run, [*inspect.signature(command).parameters.values(), added])
