"""The options of a correction, for every command that fits one."""

from typing import Annotated

import typer

from detox_core.cli.options import option

MethodName = Annotated[
    str | None, option("M", "Such as leace or dfr.  [default: p-clarc; group-thresholds for scores]")
]
Layer = Annotated[str | None, option("L", "Where to correct.  [default: the head's input]")]
Strength = Annotated[float, option("S", "0 is the original, 1 the method as fitted.")]
WithinClass = Annotated[
    bool, typer.Option("--within-class/--across-classes", help="How an edit finds the groups' direction.")
]
Cav = Annotated[str, option("NAME", "How a ClArC method estimates that direction.")]
Criterion = Annotated[str, option("NAME", "The gap that thresholds close and the summary tells of.")]
Refit = Annotated[bool, typer.Option("--refit/--no-refit", help="Learn from the tune split as well as fit.")]
