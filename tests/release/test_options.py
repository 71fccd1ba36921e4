"""Every command still takes the options and arguments that it was released with."""

import pytest
import typer

import detox_core
from detox_core.cli import app
from tests.release.support import detox, recorded

RELEASED = recorded("options")


def parameters(name):
    """A command's parameters by spelling; arguments by position. The dashboard's name is `detox`."""
    command = typer.main.get_command(app)
    context = typer.Context(command, **command.context_settings)
    if name != "detox":
        command = command.get_command(context, name)
        assert command, f"detox {name} is gone"
        context = typer.Context(command, parent=context)
    every = command.get_params(context)
    arguments = [found for found in every if found.param_type_name == "argument"]
    options = {spelling: found for found in every if found not in arguments for spelling in found.opts}
    return options | {f"argument {place}": found for place, found in enumerate(arguments, 1)}


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_keeps_its_options(name):
    released, now = {}, parameters(name)
    for part in RELEASED["commands"][name]:
        released |= RELEASED["shared"][part] if isinstance(part, str) else part
    assert not released.keys() - now.keys()
    for spelling, was in released.items():
        found = now[spelling]
        assert set(was.get("opposite", ())) <= set(found.secondary_opts), spelling
        assert getattr(found, "is_flag", False) == was.get("flag", False), spelling
        assert found.multiple or not was.get("multiple"), spelling
        # None leaves the choice to the core. test_commands.py shows what then takes effect.
        if "default" in was and found.default is not None:
            assert found.default == was["default"], spelling
    required = {spelling for spelling, found in now.items() if found.required}
    assert required <= {spelling for spelling, was in released.items() if was.get("required")}


def test_the_version_is_printed():
    assert detox("--version").split() == ["detox", detox_core.__version__]
