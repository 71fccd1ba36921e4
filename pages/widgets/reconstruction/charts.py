"""The charts that only the page shows."""

import altair as alt
import pandas as pd

from detox_core.present.charts.base import SERIES, Chart, series, template
from detox_core.studies.reconstruction.analysis import Analysis
from detox_core.studies.reconstruction.charts import forest, forest_lines
from detox_core.studies.reconstruction.verdicts import mix_name


def relative_gaps(analysis: Analysis) -> Chart:
    named = {mix_name(share): analysis.relative_gap(share) for share in analysis.shares}
    drawn = forest("Error as a share of a flat-colour guess's, dark minus light", "~%")
    return Chart(drawn, pd.DataFrame(forest_lines(named, overall=True)))


@template
def _losses(mixes: tuple[str, ...], epochs: int) -> alt.Chart:
    return (
        alt.Chart()
        .mark_line(point=alt.OverlayMarkDef(size=12))
        .encode(
            x=alt.X("epoch:Q", title="Epoch", scale=alt.Scale(domain=[1, epochs]), axis={"tickMinStep": 1}),
            y=alt.Y("loss:Q", title="Training loss", scale=alt.Scale(type="log", nice=False)),
            color=series("mix", mixes, SERIES[2:] * len(mixes)),
            detail="repeat:N",
        )
        .properties(height=280)
    )


def loss_curves(curves: pd.DataFrame, shares: tuple[float, ...], epochs: int) -> Chart:
    """A line for each run."""
    table = curves[["epoch", "loss", "repeat"]].assign(mix=curves["dark_share"].map(mix_name))
    return Chart(_losses(tuple(map(mix_name, shares)), epochs), table)
