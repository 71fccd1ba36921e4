"""The answer that each view of the probes opens with."""

from collections.abc import Mapping

from detox_core.studies.probes.findings import Probes
from detox_core.studies.probes.settings import VIEWS

_RESTS_ON = {
    VIEWS["blurred"]: "when blurred, so it rests partly on fine detail",
    VIEWS["greyscale"]: "in greyscale, so it rests partly on colour",
    VIEWS["centre"]: "with the centre only, so it rests partly on what surrounds the face",
}


def what_is_known(probes: Probes) -> str:
    """Each column at the highest point of its chart."""
    rows = probes.peaks().query("attribute in @probes.subject.columns")
    read = [
        f"“{row.attribute}” {'right ' * (not place)}in {row.held_out:.0%}"
        + (
            f", against {row.chance:.0%}"
            if place
            else f" of new pictures, against {row.chance:.0%} by guessing"
        )
        for place, row in enumerate(rows[rows["readable"]].itertuples())
    ]
    unread = " or ".join(f"“{name}”" for name in rows.loc[~rows["readable"], "attribute"])
    where = "the corrected layers" if probes.changed else "the network's layers"
    if not read:
        return f"From {where}, a probe cannot clearly tell {unread}."
    text = f"From {where}, a probe tells {'; '.join(read)}." + f" It cannot clearly tell {unread}." * bool(
        unread
    )
    return f"{text} Each figure weighs the values equally and is the best of any layer, so a little high."


def what_changed(before: Probes, after: Probes) -> list[str]:
    """Each column where the correction starts, and at any later layer."""
    return after.against(before)[: len(after.subject.columns) if after.changed else 1]


def what_it_rests_on(views: Mapping[str, Probes]) -> list[str]:
    """For each column, the altered views whose interval lies wholly below the original's."""
    peaks = {title: probes.peaks().set_index("attribute").to_dict("index") for title, probes in views.items()}
    sentences = []
    for name in views[VIEWS["original"]].subject.columns:
        original = peaks[VIEWS["original"]][name]
        falls = [
            f"to {peaks[title][name]['held_out']:.0%} {meaning}"
            for title, meaning in _RESTS_ON.items()
            if peaks[title][name]["high"] < original["low"]
        ]
        start = f"“{name}” is read right in {original['held_out']:.0%} of new pictures"
        if not original["readable"]:
            sentences.append(f"“{name}” is not clearly readable even in the original pictures.")
        elif falls:
            sentences.append(f"{start}. That falls {'; and '.join(falls)}.")
        else:
            sentences.append(f"{start}, and no altered view clearly lowers that.")
    return sentences


def commonest_mistake(probes: Probes, layer: str) -> str:
    found, where = probes.confusions(layer).to_dict("records"), probes.subject.at(layer)
    if not found:
        return f"The probe makes no mistake {where}."
    return (
        f"The probe's commonest mistake {where} is to take “{found[0]['true']}” for "
        f"“{found[0]['guessed']}”, in {found[0]['count']:,} of {found[0]['of']:,} new pictures."
    )
