"""Controls that several pages share. Each keeps its value across pages, and in the address."""

import math
from collections.abc import Sequence
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from detox_core import Settings, Study
from detox_core.methods import CRITERION, METHODS, REFIT, STRENGTHS, Method, Option, Value, all_options
from detox_core.metrics.counts import CRITERIA, OF_EVERY_CLASS
from detox_core.present.readable import NEEDS_GROUPS, layer_name, method_name
from pages.state.view import Field, Flag, Number, One, Options
from pages.widgets import address, sticky
from pages.widgets.slider import slider, take_moves
from pages.widgets.text import plain

ASKED_SLICE = "asked_slice"  # An answer makes another study, to which the slicing that asked is carried.
_MATTERS = {
    "equalized_odds": "Misses and false alarms matter alike.",
    "equal_opportunity": "Misses matter more.",
    "predictive_equality": "False alarms matter more.",
}


def criterion_control(study: Study) -> str:
    """Over every class, the measures that concern one class are not offered."""
    chosen = sticky.one(
        st.selectbox,
        "Fairness measure",
        list(OF_EVERY_CLASS if study.dataset.every_class else CRITERIA),
        format_func=lambda key: CRITERIA[key].title,
        help="\n\n".join(f"**{c.title}** ({c.term}). {c.help}" for c in CRITERIA.values()),
        key="criterion",
    )
    if chosen in _MATTERS:
        st.caption(_MATTERS[chosen])
    return chosen


def slice_control(study: Study) -> tuple[str, ...]:
    key = sticky.of_study("by", study.dataset.spec)
    if asked := st.session_state.pop(ASKED_SLICE, None):
        address.update({key: asked})
    chosen = sticky.several(
        st.multiselect,
        "Slice by",
        list(study.dataset.attributes),
        study.spec.groups,
        placeholder="The set-up's groups",
        help="With several attributes, every combination of them is a group (intersectional groups). This "
        "changes what is shown. What a correction works against is chosen on the Setup page.",
        key=key,
    )
    return tuple(chosen or study.spec.groups)


def split_control() -> str:
    on_test = sticky.flag(
        st.toggle,
        "Use the test pictures",
        help="Choose settings on the tuning pictures, then look here once. Settings that were chosen by "
        "their test results look better than they are.",
        key="on_test",
    )
    return "test" if on_test else "tune"


def chosen_strength() -> float:
    take_moves()
    return round(address.read("strength", Number(1.0, 0.0, STRENGTHS[-1])), 2)


def strength_control() -> float:
    hint = "0 is the original model, 1 is the method as fitted, and more overcorrects."
    slider("Strength", STRENGTHS, strength := chosen_strength(), ".2f", hint)
    return strength


def method_control(study: Study, names: Sequence[str] = ()) -> Method:
    offered = names or list(METHODS)
    name = sticky.one(
        st.selectbox, "Method", offered, study.usual_method, format_func=method_name, key="method"
    )
    escaped = "".join(f"\\{ord(letter):06x}" for letter in method_name(name))
    st.html(f'<style>:root {{--dx-method: "{escaped}"}}</style>')  # For assets/frame.css.
    return METHODS[name]


def layer_control(study: Study, method: Method) -> str | None:
    if not method.has_layer or len(study.layers) < 2:
        uncut = f"Layers need the model itself, and {study.predictor.why_uncut}."
        why = method.why_no_layer if study.model else uncut
        st.select_slider("Layer", ["picture", "answer"], "answer", disabled=True)
        st.caption("This model can be cut in one place only." if method.has_layer and study.model else why)
        return None
    return sticky.one(
        st.select_slider,
        "Layer",
        study.layers,
        study.require_model().outline.default_layer,
        help="Where in the network the correction sits, or where training starts: from near the picture "
        "on the left to just before the answer on the right.",
        format_func=lambda layer: layer_name(study.layers, layer),
        key="layer",
    )


def correction_controls(study: Study) -> tuple[Settings, float]:
    """The method with its options, and the strength."""
    settings, strength_place = method_controls(study)
    with strength_place:
        return settings, strength_control()


def method_controls(study: Study, *, links_to_probes: bool = False) -> tuple[Settings, DeltaGenerator]:
    """The method with its options, and the place among them for the Strength slider."""
    method = method_control(study)
    strength_place = st.container()
    layer = layer_control(study, method)
    if links_to_probes and study.model:
        st.page_link(
            "pages/representations.py",
            label="What each layer knows",
            icon=":material/layers:",
            query_params={"corrected": "true"},
        )
    settings = Settings(method=method.name, layer=layer, criterion=criterion_control(study))
    return settings.but(**own_options(method)), strength_place


def own_options(method: Method) -> dict[str, Any]:
    with st.expander("Options"):
        return {each.name: option_control(each) for each in (*method.options, REFIT) if each is not CRITERION}


def option_control(option: Option) -> Value:
    shared: dict[str, Any] = {"help": option.help, "key": option.name}
    if isinstance(option.default, bool):
        return sticky.flag(st.toggle, option.title, option.default, **shared)
    if isinstance(option.default, str):
        return sticky.one(st.selectbox, option.title, option.choices, option.default, **shared)
    return sticky.number(st.number_input, option.title, *_bounds(option), option.default, **shared)


def _bounds(option: Option) -> tuple[Any, Any]:
    low, high = (type(option.default)(bound) if math.isfinite(bound) else None for bound in option.bounds)
    return low, high


def _option_values(option: Option) -> Field[Any]:
    if isinstance(option.default, bool):
        return Flag(option.default)
    if isinstance(option.default, str):
        return One(option.default, Options.of(list(option.choices), option.choices.__getitem__))
    return Number(option.default, *_bounds(option))


def as_controls(settings: Settings, strength: float) -> dict[str, object]:
    """For `address.update` or `address.go`: every control of this correction."""
    options: dict[str, object] = dict.fromkeys(all_options()) | settings.changed()
    return options | {"method": settings.method, "layer": settings.layer, "strength": strength}


def chosen_correction(study: Study) -> tuple[Settings, float] | None:
    """What Debias shows, for a page without its controls. None if they are as they started."""
    if not {"method", "layer", "strength", *all_options()} & set(address.names()):
        return None
    method = METHODS[address.read("method", One(study.usual_method, Options.of(list(METHODS), method_name)))]
    if study.obstacle(method):
        return None
    layer = address.get("layer") if method.has_layer and address.get("layer") in study.layers else None
    own = {
        each.name: address.read(each.name, _option_values(each))
        for each in (*method.options, REFIT, CRITERION)
    }
    settings = Settings(method=method.name, layer=layer, **own)
    return study.settled(settings).but(criterion=settings.criterion), chosen_strength()


def about(method: Method) -> None:
    if method.needs_groups:
        st.warning(NEEDS_GROUPS, icon=":material/badge:")
    st.caption(f"**{plain(method.title)}.** {plain(method.description)}")
    with st.expander("Source and departures"):
        st.caption(f"{plain(method.source)}.\n\n{plain(method.departures)}")
        st.caption(plain(f"It needs {', '.join(method.needs) or 'nothing more'}."))
