"""What the three research pages share: their question and answer, their own data, and their download."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NoReturn

import pandas as pd
import streamlit as st

from detox_core.data.sources import Source, open_source
from detox_core.errors import Caution
from detox_core.present.report.blocks import Section, document
from detox_core.spec import Spec
from detox_core.studies.papers import Paper
from pages.state.kinds import READING
from pages.state.view import Field, Texts
from pages.widgets import address, sticky
from pages.widgets.text import plain, warnings
from pages.widgets.waiting import finished, found, retry

_MOST_ROWS_UNSCROLLED = 16


def question(paper: Paper) -> None:
    with st.container(gap=None):
        st.markdown(f"**{plain(paper.question)}**")
        st.caption(f"After {paper.authors}, [{plain(paper.title)}]({paper.url}) (arXiv {paper.arxiv}).")


def answer(sentences: Iterable[str]) -> None:
    st.info("\n\n".join(map(plain, sentences)), icon=":material/insights:")


def bullets(lines: Iterable[str]) -> None:
    st.markdown("\n".join(f"- {plain(line)}" for line in lines))


def cautions(notes: Iterable[str]) -> None:
    """Those of the notes that could change a result."""
    warnings(note for note in notes if isinstance(note, Caution))


def table(rows: pd.DataFrame) -> None:
    # Columns keep their first width, so one for groups must allow for intersections.
    st.dataframe(
        rows,
        hide_index=True,
        height="content" if len(rows) <= _MOST_ROWS_UNSCROLLED else 560,
        column_config={"Group": {"width": 160}},
    )


def ask(request: str) -> NoReturn:
    """For something that the sidebar lacks. The page ends here."""
    st.info(request, icon=":material/arrow_back:")
    st.stop()


def part_control(parts: Sequence[str], key: str) -> str:
    """Not tabs: those would all compute, seen or not."""
    return sticky.one(st.segmented_control, "Show", parts, label_visibility="collapsed", key=key)


def path_control(label: str, hint: str, key: str) -> str:
    return sticky.text(st.text_input, label, help=hint, key=key).strip()


def table_control(hint: str, key: str) -> str:
    return path_control("Label table, folder or zip", hint, key)


def of_table(name: str, path: str) -> str:
    """The key of a control whose choices are this table's own."""
    return sticky.of_study(name, Spec(data=path))


def opened(path: str, slot: str) -> Source | None:
    """Read again whenever its table changes. Work under `READING.of(source)` is then dropped with it."""
    if (job := found(READING, ("source", path))) and job.state == "done" and not job.result.unchanged():
        read_again(path)
    return finished(READING, ("source", path), lambda: open_source(path), slot=slot)


def read_again(path: str) -> None:
    retry(READING, ("source", path))


def read_again_button(path: str) -> None:
    hint = "After pictures have changed. An edited table is noticed by itself."
    st.button("Read again", icon=":material/refresh:", help=hint, on_click=read_again, args=(path,))


def one_or_none(label: str, options: Sequence[str], default: str | None, none: str, **more: Any) -> str:
    """One of `options`, or "" for what `none` says."""
    return sticky.one(st.selectbox, label, ["", *options], default, format_func=lambda o: o or none, **more)


class _Words(Field[list[str]]):
    def parse(self, texts: Texts) -> list[str]:
        return list(dict.fromkeys(filter(None, (text.replace("\0", "") for text in texts))))


def several_or_typed(
    label: str, options: Sequence[str], default: Sequence[str] = (), *, key: str, **more: Any
) -> tuple[str, ...]:
    """A multiselect that also takes values of the user's own."""
    draw = partial(st.multiselect, label, options, list(default), accept_new_options=True, **more)
    return tuple(address.control(key, _Words(list(default)), draw))


def findings_button(page: str, make: Callable[[], Section], name: str = "findings") -> None:
    st.download_button(
        f"Download the {name}",
        lambda: document(page, [make()]),
        f"detox-{page.lower()}-{name.replace(' ', '-')}.html",
        "text/html",
        help="One HTML file, without people's pictures. The report on Debias and Compare can include it too.",
        on_click="ignore",
        icon=":material/download:",
    )
