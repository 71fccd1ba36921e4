"""The probes' options, and their runs in the background."""

from dataclasses import replace

import streamlit as st

from detox_core.studies.probes import KINDS, Probes, ProbeSettings, Subject, probe
from detox_core.studies.probes.report import section
from detox_core.studies.probes.settings import SMALLEST_CAP
from pages.state.kinds import LONG
from pages.widgets import sticky
from pages.widgets.reporting import MakeSection, add_to_report
from pages.widgets.representations.choosing import Choice
from pages.widgets.research import findings_button
from pages.widgets.waiting import finished


def probe_controls(choice: Choice, *, fits_probes: bool) -> ProbeSettings:
    usual = ProbeSettings()
    with st.expander("Probe options"):
        kind = sticky.one(
            st.selectbox,
            "Kind of probe",
            list(KINDS),
            format_func=KINDS.__getitem__,
            help="A probe is a small classifier that guesses the attribute from one layer. Maps keep where "
            "things are in the picture, and are slow. A non-linear probe finds what linear erasure leaves.",
            disabled=not fits_probes,
            key="probe_kind",
        )
        cap = sticky.number(
            st.number_input, "Most pictures per group", SMALLEST_CAP, None, usual.cap, step=16, key="cap"
        )
        hint = "Its test or validation split gives the new pictures. Otherwise they are drawn at random."
        official = choice.has_own_split and sticky.flag(
            st.toggle, "Judge on the table's own split", help=hint, key="official"
        )
        seed = sticky.number(st.number_input, "Seed", 0, 2**32 - 1, usual.seed, key="probe_seed")
    return ProbeSettings(kind=kind if fits_probes else usual.kind, cap=cap, official=official, seed=seed)


def with_layers(settings: ProbeSettings, subject: Subject) -> ProbeSettings:
    layers = sticky.several(
        st.sidebar.multiselect,
        "Layers to probe",
        subject.layers,
        format_func=subject.named,
        placeholder="All",
        key="probed_layers",
    )
    return replace(settings, layers=tuple(layers))


def probed(subject: Subject, settings: ProbeSettings, slot: str) -> Probes | None:
    return finished(
        LONG.of(subject), (subject, settings), lambda: probe(subject, settings), slot=f"probe-{slot}"
    )


def offer(found: Probes, **more: Probes | dict[str, Probes] | str | None) -> None:
    """Each part of the page adds to the same section, for as long as it is about the same run."""
    earlier, known = st.session_state.get("offered_probes", (None, {}))
    parts = (known if earlier is found else {}) | more
    st.session_state["offered_probes"] = (found, parts)
    runs = [run for part in parts.values() for run in (part.values() if isinstance(part, dict) else [part])]
    offer_section("probes", (found, *runs), lambda _: section(found, **parts), found.subject)


def offer_section(name: str, identity: object, make: MakeSection, subject: Subject) -> None:
    add_to_report(name, identity, make, subject.result)
    findings_button("Representations", lambda: make(False), name)
