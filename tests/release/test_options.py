"""Every command still takes the options that it was released with."""

import pytest
import typer

import detox_core
from detox_core.cli import app
from tests.release.support import detox, recorded

RELEASED = recorded("options")


@pytest.mark.parametrize("name", sorted(RELEASED.keys() - {"STUDY"}))
def test_a_command_keeps_its_options(name):
    command = typer.main.get_command(app)
    context = typer.Context(command, **command.context_settings)
    if name != "detox":
        command = command.get_command(context, name)
        context = typer.Context(command, parent=context)
    now = {word for option in command.get_params(context) for word in option.opts + option.secondary_opts}
    assert set(RELEASED[name].replace("STUDY", RELEASED["STUDY"]).split()) <= now


def test_the_version_is_printed():
    assert detox("--version").split() == ["detox", detox_core.__version__]
