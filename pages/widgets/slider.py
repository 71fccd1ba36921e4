"""A slider that the page follows while it is held, which Streamlit's own cannot do.

The server draws the `stage` at the resting value, and sends a frame for every stop where it knows them all.
"""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from html import escape
from typing import Any

import streamlit as st

from detox_core.base.paths import ASSETS
from detox_core.base.scheduler import Job
from pages.widgets import address

_SCRIPT = (ASSETS / "slider.js").read_text(encoding="utf-8")
_SLIDER = '<div class="dx-slider"><span></span><output aria-hidden="true"></output><input type="range"></div>'
_NAMES, _SEEN = ("strength", "threshold"), "moves_seen"


def _mount(kind: str, html: str) -> Callable[..., Any]:
    return st.components.v2.component(f"detox_{kind}", html=html, js=_SCRIPT, isolate_styles=False)


def take_moves() -> None:
    """Put each new move into the view. A callback would be lost when the next move interrupts its run."""
    seen = st.session_state.setdefault(_SEEN, {})
    for name in _NAMES:
        moved = (st.session_state.get(f"slider-{name}") or {}).get("moved")
        if moved and moved["id"] != seen.get(name):
            address.update({name: round(float(moved["value"]), 10)})
            seen[name] = moved["id"]


def _seen(name: str) -> str:
    return str(st.session_state.get(_SEEN, {}).get(name, ""))


def slider(label: str, stops: Sequence[float], value: float, style: str, help: str) -> None:
    """`stops` are evenly spaced, and `style` formats a value. Its name in the address is in lower case."""
    name = label.lower()
    data = {"name": name, "label": label, "help": help, "seen": _seen(name)}
    scale = {"low": stops[0], "high": stops[-1], "step": round(stops[1] - stops[0], 12), "value": value}
    texts = {"text": format(value, style), "texts": [format(stop, style) for stop in stops]}
    _mount("slider", _SLIDER)(key=f"slider-{name}", data=data | scale | texts, on_moved_change=lambda: None)


def _mark(view: Hashable) -> str:
    return hashlib.sha256(repr(view).encode()).hexdigest()[:12]


def stage(name: str, view: Hashable, html: str, style: str = "") -> None:
    """`view` is all else that the frames depend on, so that none of another view is ever shown."""
    marks = f'data-name="{name}" data-view="{_mark(view)}" data-seen="{escape(_seen(name))}"'
    st.html(f'<div class="dx-live" {marks} style="{escape(style)}">{html}</div>')


def send_frames(name: str, view: Hashable, job: Job[list[str]]) -> None:
    """Until they are made, the page follows the slider when it is let go."""
    if job.state == "running":
        _rerun_after(job)
    elif job.state == "done":
        data = {"name": name, "view": _mark(view), "frames": job.result}
        _mount("frames", '<i class="dx-carrier"></i>')(key=f"frames-{name}", data=data)


@st.fragment(run_every=0.4)
def _rerun_after(job: Job[Any]) -> None:
    if job.state != "running":
        st.rerun()
