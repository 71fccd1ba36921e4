"""How every page begins."""

import contextlib
import runpy
from collections.abc import Iterator

import streamlit as st

from detox_core import DetoxError
from detox_core.base.paths import APP_ROOT
from pages.widgets.session import chosen_spec, follow_loading
from pages.widgets.slider import take_moves
from pages.widgets.text import plain

_ROUTED = "routed"


def run(page: st.Page) -> None:
    st.session_state[_ROUTED] = True
    with errors_explained():
        page.run()


@contextlib.contextmanager
def errors_explained() -> Iterator[None]:
    try:
        yield
    except DetoxError as error:
        st.error(plain(error), icon=":material/error:")


def begin(title: str, lead: str = "", *, shows_loading: bool = False) -> None:
    """A page that `shows_loading` places the progress of a new set-up itself."""
    # Under `streamlit run`, a first request that is a deep link runs that page without app.py.
    if _ROUTED not in st.session_state:
        runpy.run_path(str(APP_ROOT / "app.py"), run_name="__main__")
        st.stop()
    st.set_page_config(page_title=f"{title} · Detox")
    st.title(title, anchor=False, help=lead or None)
    take_moves()
    chosen_spec()
    if not shows_loading:
        follow_loading()
