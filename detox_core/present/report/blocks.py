"""What a report is built from. A plain string is a paragraph of text; only `Markup` is HTML."""

import base64
import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pandas as pd
from markupsafe import Markup

from detox_core.base.outputs import SEAL, Output, sealed
from detox_core.base.paths import ASSETS
from detox_core.base.version import __version__
from detox_core.errors import DetoxError
from detox_core.present.charts.base import Chart
from detox_core.present.markup.templates import render
from detox_core.present.readable import Headline
from detox_core.present.report.privacy import withheld
from detox_core.present.report.text import contained, contained_in, spelt

MOST_ROWS = 300
_KIND = "a report"
_CHART_WIDTH = 820
_PAPER = {"axis": {"labelFontSize": 11, "titleFontWeight": 400}, "view": {"stroke": None}}


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str]
    own_page: bool = False
    names: Iterable[str] = ()  # of rows that its notes may quote, if it has data of its own


def figures(headlines: Sequence[Headline]) -> Markup:
    return render("figures", headlines=headlines)


def table(rows: pd.DataFrame) -> Markup:
    shown = rows.head(MOST_ROWS)
    html = Markup(shown.to_html(index=False, na_rep="–", border=0, classes="dx-table", justify="left"))
    rest = len(rows) - len(shown)
    return html + Markup("<p>{:,} more rows are not shown here.</p>").format(rest) if rest else html


def chart(drawn: Chart, description: str) -> Markup:
    """As a picture, so that the file needs no scripts."""
    import vl_convert

    spec = drawn.spec | {"data": {"values": json.loads(drawn.table.to_json(orient="records"))}}
    if "layer" in spec or "mark" in spec:
        spec |= {"width": _CHART_WIDTH, "autosize": {"type": "fit", "contains": "padding"}}
    # The reader's font may be wider than the one that the renderer measures labels in.
    spec |= {"padding": {"left": 30, "top": 5, "right": 5, "bottom": 5}}
    svg = vl_convert.vegalite_to_svg(contained_in(spec) | {"config": _PAPER}, allowed_base_urls=[])
    # The renderer numbers these on from its last chart, which would make equal reports differ.
    names: dict[str, str] = {}
    svg = re.sub(
        r'(?<=id="|rl\(#)(gradient_|clip)\d+', lambda found: names.setdefault(found[0], f"n{len(names)}"), svg
    )
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    return Markup('<img class="dx-chart" src="{}" alt="{}">').format(source, description)


def bullets(lines: Iterable[str]) -> Markup:
    items = Markup().join(Markup("<li>{}</li>").format(line) for line in dict.fromkeys(lines))
    return Markup("<ul>{}</ul>").format(items) if items else items


def cautions(lines: Iterable[str]) -> Markup:
    return Markup().join(Markup('<p class="dx-caution">{}</p>').format(line) for line in dict.fromkeys(lines))


def subheading(text: str) -> Markup:
    return Markup("<h3>{}</h3>").format(text)


def code(text: str) -> Markup:
    return Markup("<pre>{}</pre>").format(text)


def document(
    title: str, sections: Sequence[Section], *, pictures: bool = False, names: Iterable[str] = ()
) -> str:
    """Unless the user opted in to `pictures`, the text loses absolute paths, file names and rows' `names`."""
    style = Markup(
        "".join((ASSETS / name).read_text(encoding="utf-8") for name in ("style.css", "report.css"))
    )
    html = render(
        "report",
        title=title,
        sections=sections,
        style=style,
        version=__version__,
        day=date.today(),
        seal=SEAL,
    )
    names = [*names, *(name for section in sections for name in section.names)]
    # A command is there to be copied, so it gets no invisible marks.
    parts = re.split(
        "(<pre>.*?</pre>)", str(html) if pictures else withheld(str(html), names), flags=re.DOTALL
    )
    page = "".join(spelt(part) if part.startswith("<pre>") else contained(part) for part in parts)
    return sealed(page.encode(), _KIND).decode()


def destination(place: str | os.PathLike[str]) -> Output:
    path = Path(place).expanduser().absolute()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise DetoxError(f"{path} is not the name of an HTML file. Give one such as report.html.")
    return Output(path, _KIND)


def write(html: str, place: str | os.PathLike[str]) -> Path:
    return destination(place).write(html)
