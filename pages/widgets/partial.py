"""Figures from part of the pictures, marked as such, for while a page waits for the rest."""

import streamlit as st

from detox_core.live.previews import PartialAudit
from detox_core.metrics.counts import ODDS
from detox_core.present import readable
from pages.widgets.figures import headlines
from pages.widgets.text import plain, warnings


def mark_as_partial(n: int, total: int | None, split: str, more: str = "") -> None:
    share = f"{n:,} of the {total:,}" if total else f"{n:,} of the"
    text = plain(f"From {share} {readable.SPLIT_NAMES[split]} so far.{more}")
    st.caption(f":orange-badge[Partial] {text} The ranges narrow, and the exact result follows.")


def partial_audit(partial: PartialAudit, criterion: str = ODDS) -> None:
    by = " × ".join(partial.audit.grouping.columns)
    mark_as_partial(partial.audit.n, partial.total, partial.split, f" It is the original model, by {by}.")
    headlines(readable.audit_headlines(partial.audit, criterion))
    warnings(partial.warnings)
