"""The page list and theme."""

import importlib
import sys

import streamlit as st

from detox_core.base.paths import APP_ROOT, ASSETS
from pages.widgets import address

# In the order of the work. Each is a script in pages/, and its name is its address.
SECTIONS = {
    "": ("start", "setup", "audit", "discover", "label", "debias", "compare", "saliency"),
    "Research": ("representations", "reconstruction", "portraits"),
}
FRAME = "pages.widgets.frame"


def page(name: str) -> st.Page:
    title, is_first = "Tour" if name == "start" else name.capitalize(), name == "start"
    return st.Page(APP_ROOT / "pages" / f"{name}.py", title=title, url_path=name, default=is_first)


def main() -> None:
    st.set_page_config(page_title="Detox", page_icon="⚖️", layout="wide")
    st.logo(str(ASSETS / "logo.svg"))
    st.html(ASSETS / "style.css")
    st.html(ASSETS / "frame.css")
    pages = {section: [page(name) for name in names] for section, names in SECTIONS.items()}
    chosen = address.arrive(lambda: st.navigation(pages, position="top"))

    # A new server takes seconds to import the core, so the frame above comes first.
    notice = st.empty()
    if FRAME not in sys.modules:
        notice.progress(0, "Starting Detox…")
    importlib.import_module("detox_core.study")  # The launcher may be importing it, on another thread.
    frame = importlib.import_module(FRAME)
    notice.empty()
    frame.run(chosen)


if __name__ == "__main__":
    main()
