"""Controls that several pages share. Each keeps its value across pages, and in the address."""

import math
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from detox_core.methods import METHODS, Method
from detox_core.methods.options import CRITERION, REFIT, Option, Value
from detox_core.methods.registry import Settings, all_options
from detox_core.metrics import CRITERIA
from detox_core.models.correction import MAX_STRENGTH
from detox_core.study import Study
from pages.widgets.text import plain

KEPT: dict[str, Any] = {"persist_state": "session", "bind": "query-params"}


def criterion_control(*, every_class: bool = False) -> str:
    """Over every class, the measures that concern one class are not offered."""
    return st.selectbox(
        "Fairness measure",
        [key for key in CRITERIA if not every_class or key in ("equalized_odds", "accuracy")],
        format_func=lambda key: CRITERIA[key].title,
        help="\n\n".join(f"**{c.title}** ({c.term}). {c.help}" for c in CRITERIA.values()),
        key="criterion",
        **KEPT,
    )


def slice_control(study: Study) -> tuple[str, ...]:
    chosen = st.multiselect(
        "Slice by",
        list(study.dataset.attributes),
        study.spec.groups,
        placeholder="The set-up's groups",
        help="With several attributes, every combination of them is a group (intersectional groups). This "
        "changes what is shown. What a correction works against is chosen on the Setup page.",
        key=f"by-{study.dataset.spec.key[:4]}",
        **KEPT,
    )
    return tuple(chosen or study.spec.groups)


def split_control() -> str:
    on_test = st.toggle(
        "Use the test pictures",
        help="Choose settings on the tuning pictures, then look here once. Settings that were chosen by "
        "their test results look better than they are.",
        key="on_test",
        **KEPT,
    )
    return "test" if on_test else "tune"


def strength_control(*, disabled: bool = False) -> float:
    hint = "0 is the original model, 1 is the method as fitted, and more overcorrects."
    return round(
        st.slider(
            "Strength", 0.0, MAX_STRENGTH, 1.0, 0.05, help=hint, key="strength", disabled=disabled, **KEPT
        ),
        2,
    )


def method_name(name: str) -> str:
    return name + (" (needs the group)" if METHODS[name].needs_groups else "")


def method_control(study: Study) -> Method:
    names = list(METHODS)
    first = names.index(study.usual_method)
    return METHODS[st.selectbox("Method", names, first, format_func=method_name, key="method", **KEPT)]


def layer_control(study: Study, method: Method) -> str | None:
    if not method.has_layer or len(study.layers) < 2:
        uncut = f"Layers need the model itself, and {study.evaluator.predictor.why_uncut}."
        why = method.why_no_layer if study.model else uncut
        st.select_slider("Layer", ["picture", "answer"], "answer", disabled=True)
        st.caption("This model can be cut in one place only." if method.has_layer and study.model else why)
        return None
    return st.select_slider(
        "Layer",
        study.layers,
        study.require_model().network.default_layer,
        help="Where in the network the correction sits, or where training starts: from near the picture "
        "on the left to just before the answer on the right.",
        key="layer",
        **KEPT,
    )


def correction_controls(study: Study) -> tuple[Settings, float]:
    """The method with its options, and the strength."""
    settings, strength_place = method_controls(study)
    with strength_place:
        return settings, strength_control()


def method_controls(study: Study, *, links_to_probes: bool = False) -> tuple[Settings, DeltaGenerator]:
    """The method with its options, and the place among them for the Strength slider."""
    st.session_state.update(st.session_state.pop("opening", {}))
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
    settings = Settings(method=method.name, layer=layer, criterion=criterion_control())
    with st.expander("Options"):
        own = [option for option in (*method.options, REFIT) if option is not CRITERION]
        return settings.but(**{option.name: option_control(option) for option in own}), strength_place


def option_control(option: Option) -> Value:
    shared = {"help": option.help, "key": option.name, **KEPT}
    if isinstance(option.default, bool):
        return st.toggle(option.title, option.default, **shared)
    if isinstance(option.default, str):
        first = list(option.choices).index(option.default)
        return st.selectbox(option.title, list(option.choices), first, option.choices.__getitem__, **shared)
    low, high = (type(option.default)(bound) if math.isfinite(bound) else None for bound in option.bounds)
    return st.number_input(option.title, low, high, option.default, **shared)


def as_address(values: dict[str, Any]) -> dict[str, str]:
    """As the controls write themselves. Streamlit leaves out values set by code, and a refresh loses them."""
    labels = {name: option.choices for name, option in all_options().items()}
    labels["method"] = {name: method_name(name) for name in METHODS}
    return {
        name: str(value).lower() if isinstance(value, bool) else labels.get(name, {}).get(value, str(value))
        for name, value in values.items()
    }


def about(method: Method) -> None:
    if method.needs_groups:
        st.warning(
            "This method must be told each person's group whenever it decides.", icon=":material/badge:"
        )
    st.caption(f"**{plain(method.title)}.** {plain(method.description)}")
    with st.expander("Source and departures"):
        st.caption(f"{plain(method.source)}.\n\n{plain(method.departures)}")
        st.caption(plain(f"It needs {', '.join(method.needs) or 'nothing more'}."))
