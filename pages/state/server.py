"""Streamlit on a thread of the caller's process, so that the pages can show a model held in memory."""

import asyncio
import json
import sys
import threading
from concurrent.futures import Future
from typing import Any

from streamlit import config
from streamlit.runtime.pages_manager import PagesManager
from streamlit.runtime.scriptrunner import script_runner
from streamlit.web import bootstrap
from streamlit.web.server import Server

from detox_core.base import paths
from detox_core.errors import DetoxError
from detox_core.present.serving import FIXED_SETTINGS, LOOPBACK


class _SparingMain:
    """`sys` for Streamlit, which would replace the caller's __main__ and so break pickling of its classes."""

    def __getattr__(self, name: str) -> Any:
        return dict(sys.modules) if name == "modules" else getattr(sys, name)


def start(port: int | None) -> int:
    """Returns the port, once the server listens."""
    script, started = str(paths.APP_ROOT / "app.py"), Future[int]()
    settings: dict[str, Any] = {name: _value(text) for name, text in FIXED_SETTINGS.items()}
    config._main_script_path = script  # The theme lies beside it.
    bootstrap.load_config_options(settings | {"server.headless": True, "server.port": port})
    sys.path.insert(0, str(paths.APP_ROOT))
    PagesManager.uses_pages_directory = False  # Or a first request for a page would skip app.py's frame.
    vars(script_runner)["sys"] = _SparingMain()

    async def run() -> None:
        try:
            await (server := Server(script, is_hello=False)).start()
        except BaseException as error:
            started.set_exception(
                DetoxError(f"The dashboard could not start: {error!r}.", "Choose a {port}.")
            )
            return
        started.set_result(config.get_option("server.port"))
        await server.stopped

    threading.Thread(target=lambda: asyncio.run(run()), name="detox-dashboard", daemon=True).start()
    return started.result()


def _value(text: str) -> Any:
    return text if text in (LOOPBACK, "none") else json.loads(text)
