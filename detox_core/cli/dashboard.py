"""`detox`: the launcher, and the only part of the core that knows of Streamlit."""

import json
import os
import socket
from pathlib import Path
from typing import Annotated

import typer

from detox_core.base import paths
from detox_core.base.device import DEVICE_VARIABLE, wanted_device
from detox_core.base.errors import DetoxError
from detox_core.base.version import __version__
from detox_core.cli.device import given_device
from detox_core.cli.options import with_study
from detox_core.data.limits import MAX_UPLOAD_BYTES
from detox_core.data.spec import Spec

STUDY_VARIABLE, SAVED_VARIABLE = "DETOX_STUDY", "DETOX_SAVED_STUDY"
LOOPBACK = "127.0.0.1"
# As flags, these outrank every Streamlit config file and environment variable.
_FIXED_SETTINGS = {
    "server.address": LOOPBACK,
    "browser.serverAddress": LOOPBACK,
    "browser.gatherUsageStats": "false",
    "server.showEmailPrompt": "false",
    "server.enableCORS": "true",
    "server.enableXsrfProtection": "true",
    "server.fileWatcherType": "none",
    "server.maxUploadSize": str(MAX_UPLOAD_BYTES // 2**20),
}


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
        _check(spec)
    settings = _FIXED_SETTINGS | {"server.headless": str(no_browser).lower()}
    if port:
        _require_free(port)
        settings["server.port"] = str(port)
    # Streamlit hands a script no arguments. These are set before any page or job has started.
    os.environ[DEVICE_VARIABLE] = wanted_device(given_device())
    os.environ[STUDY_VARIABLE] = json.dumps(spec.to_dict())
    os.environ[SAVED_VARIABLE] = context.params["study"] or ""
    _serve(settings)


def _check(spec: Spec) -> None:
    """Refuse what is plainly wrong while the user still looks at the terminal. No picture is read."""
    from detox_core.data.sources import open_source
    from detox_core.models.choice import model_kind

    source = open_source(spec.data)
    spec = source.complete(spec)
    source.classes(str(spec.target), spec)
    if not spec.model and not spec.scores:
        raise DetoxError("There is nothing to audit yet.", "Give {model}, or a column of its {scores}.")
    if spec.model and model_kind(spec.model) == "checkpoint" and not Path(spec.model).expanduser().exists():
        raise DetoxError(f"There is no checkpoint file {spec.model}. Check the path.")


def _require_free(port: int) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise DetoxError(f"Cannot listen on port {port}: {reason}.", "Choose another {port}.") from error


def _serve(settings: dict[str, str]) -> None:
    """In this process, so that stopping `detox` can leave no server behind."""
    from streamlit.web import cli

    flags = [f"--{name}={value}" for name, value in settings.items()]
    cli.main(["run", str(paths.APP_ROOT / "app.py"), *flags], prog_name="streamlit", standalone_mode=False)
