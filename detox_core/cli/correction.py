"""The options of a correction, taken from the methods, for every command that fits one."""

import functools
import inspect
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from detox_core.cli.options import Command, option, take_options

if TYPE_CHECKING:
    from detox_core.methods import Option

# The options that were given, over any saved ones, as the arguments of `Study.debias`.
Correction = dict[str, Any]
_FIRST = {
    "method": Annotated[
        str | None, option("M", "Such as leace or dfr.  [default: p-clarc; group-thresholds for scores]")
    ],
    "layer": Annotated[str | None, option("L", "Where to correct.  [default: the head's input]")],
    "strength": Annotated[
        float | None, option("S", "0 is the original, 1 the method as fitted.  [default: 1]")
    ],
}
_CORRECTING: dict[str, Command] = {}


def listed(command: Command) -> Command:
    """What to register for a command. A parameter `correction` stands for every method's options."""
    if "correction" not in inspect.signature(command).parameters:
        return command
    _CORRECTING[command.__name__] = command

    @functools.wraps(command)
    def entry() -> None:
        """Only its name and its help are used. `Commands` builds the rest."""

    return take_options(entry, [])


class Commands(TyperGroup):
    """Builds those commands when they are asked for: methods load pandas, which `--help` need not await."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        ctx.meta["listing"] = True
        super().format_commands(ctx, formatter)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _CORRECTING or ctx.meta.get("listing"):
            return super().get_command(ctx, cmd_name)
        alone = typer.Typer(add_completion=False, rich_markup_mode=None)
        alone.command()(_with_correction(_CORRECTING[cmd_name]))
        return typer.main.get_command(alone)


def _annotation(declared: "Option") -> Any:
    kind, default = type(declared.default), declared.default
    if kind is bool:
        usual = (declared.flag if default else declared.off_flag).lstrip("-")
        shown = typer.Option(
            f"{declared.flag}/{declared.off_flag}", help=f"{declared.help}  [default: {usual}]"
        )
    else:
        choices = f" One of {', '.join(declared.choices)}." if declared.choices else ""
        shown = option("NAME" if choices else "N", f"{declared.help}{choices}  [default: {default}]")
    return Annotated[kind | None, shown]


def _with_correction(command: Command) -> Command:
    from detox_core import saved as saved_study
    from detox_core.correction import checked_strength
    from detox_core.methods import Settings, find_method
    from detox_core.methods.registry import all_options

    added = _FIRST | {name: _annotation(declared) for name, declared in all_options().items()}

    @functools.wraps(command)
    def run(**values: Any) -> None:
        given = {name: value for name in added if (value := values.pop(name)) is not None}
        saved = saved_study.read(values["study"]).correction if values.get("study") is not None else {}
        if given.get("method") in (None, saved.get("method")):
            given = saved | given
        # A mistake should not wait for the pictures.
        settings = Settings(**{name: value for name, value in given.items() if name != "strength"})
        find_method(settings.method)
        usual = checked_strength(given.get("strength", 1)) == 1 and settings == Settings()
        if usual and "method" not in given:
            given = {}  # Defaults that were spelt out ask for no correction.
        command(correction=given, **values)

    own = [found for name, found in inspect.signature(command).parameters.items() if name != "correction"]
    kind = inspect.Parameter.KEYWORD_ONLY
    more = [inspect.Parameter(name, kind, default=None, annotation=shown) for name, shown in added.items()]
    return take_options(run, [*own, *more])
