"""`detox`: the launcher."""

import importlib
import json
import os
import threading
from pathlib import Path
from typing import Annotated

import typer

from detox_core.base.device import DEVICE_VARIABLE, wanted_device
from detox_core.base.version import __version__
from detox_core.cli.device import given_device
from detox_core.cli.options import with_study
from detox_core.errors import DetoxError
from detox_core.models import consent
from detox_core.present import serving
from detox_core.spec import Spec, own_class


@with_study()
def dashboard(
    spec: Spec,
    context: typer.Context,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=65535, help="By default the first free from 8501.")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
) -> None:
    """Find, show and remove bias in image models.

    With no command, open the dashboard. With no data, use the demo of drawn portraits.
    """
    if version:
        print(f"detox {__version__}")
        raise typer.Exit
    if command := context.invoked_subcommand:
        if spec != Spec() or port or no_browser:
            raise DetoxError(f"Options before “{command}” are the dashboard's. Put the command first.")
        return
    if spec != Spec():
        try:
            _check(spec)
        except DetoxError as error:
            if not error.questions:  # The page asks those, with buttons.
                raise
    # Streamlit hands a script no arguments. These are set before any page or job has started.
    os.environ[DEVICE_VARIABLE] = wanted_device(given_device())
    os.environ[serving.STUDY_VARIABLE] = json.dumps(spec.to_dict())
    os.environ[serving.SAVED_VARIABLE] = context.params["study"] or ""
    _serve(port, browser=not no_browser)


def _check(spec: Spec) -> None:
    """Refuse what is plainly wrong while the user still looks at the terminal. No picture is read."""
    from detox_core.data.sources import open_source
    from detox_core.models.choice import model_kind

    source = open_source(spec)
    spec = source.complete(spec)
    source.classes(str(spec.target), spec)
    if not spec.model and not spec.scores:
        raise DetoxError("There is nothing to audit yet.", "Give {model}, or a column of its {scores}.")
    if spec.model and model_kind(spec.model) == "checkpoint" and not Path(spec.model).expanduser().exists():
        raise DetoxError(f"There is no checkpoint file {spec.model}. Check the path.")
    if own := own_class(spec.arch):
        consent.require(spec, "arch")
        if not Path(own[0]).expanduser().is_file():
            raise DetoxError(f"There is no file {own[0]}.", "Check the path in {arch}.")


def _serve(port: int | None, *, browser: bool) -> None:
    """In this process, so that stopping `detox` can leave no server behind."""
    port = serving.serve(port)
    # Meanwhile the browser loads the page. app.py asks for this module first, and so waits for it.
    threading.Thread(target=importlib.import_module, args=("detox_core.study",), daemon=True).start()
    serving.announce(port, "", browser, wait=True)
