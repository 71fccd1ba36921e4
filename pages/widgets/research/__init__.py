"""What the three research pages share: the sheet that a study writes to, their own data, their download."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial, reduce
from typing import Any, NoReturn

import pandas as pd
import streamlit as st

from detox_core import Choice, Spec
from detox_core.present.drafting import Source, open_source
from detox_core.present.report import Section, document
from detox_core.spec import DEMO
from pages.state.kinds import READING
from pages.state.view import Field, Texts
from pages.widgets import address, sticky
from pages.widgets.download import file_button
from pages.widgets.figures import draw, headlines
from pages.widgets.text import notes, plain, warnings
from pages.widgets.waiting import found, required, retry

_MOST_ROWS_UNSCROLLED = 16


class Page:
    """A study's sheet, drawn where the page has got to."""

    limits, figures = staticmethod(warnings), staticmethod(headlines)

    def html(self, markup: str) -> None:
        st.html(markup)

    def answer(self, sentences: Iterable[str]) -> None:
        st.info("\n\n".join(map(plain, sentences)), icon=":material/insights:")

    def heading(self, title: str) -> None:
        st.subheader(plain(title), anchor=False)

    def say(self, *sentences: str) -> None:
        st.markdown("\n".join("- " * (len(sentences) > 1) + plain(line) for line in sentences))

    def note(self, *lines: str) -> None:
        notes(lines)

    def table(self, rows: pd.DataFrame) -> None:
        # Columns keep their first width, so one for groups must allow for intersections.
        height: Any = "content" if len(rows) <= _MOST_ROWS_UNSCROLLED else 560
        st.dataframe(rows, hide_index=True, height=height, column_config={"Group": {"width": 160}})

    def chart(self, drawn: Any, description: str) -> None:
        draw(drawn)

    def folded(self, title: str) -> AbstractContextManager[object]:
        return st.expander(title)

    def side_by_side(self, titles: Sequence[str]) -> Iterator[str]:
        """Each title, while inside its own column."""
        for start in range(0, len(titles), 2):
            for column, title in zip(
                st.columns(min(2, len(titles)), gap="large"), titles[start:], strict=False
            ):
                with column:
                    st.markdown(f"**{plain(title)}**")
                    yield title


PAGE = Page()


def question(text: str, authors: str, title: str, arxiv: str) -> None:
    with st.container(gap=None):
        st.markdown(f"**{plain(text)}**")
        st.caption(f"After {authors}, [{plain(title)}](https://arxiv.org/abs/{arxiv}) (arXiv {arxiv}).")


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


def preset_control(presets: Iterable[str], hint: str, key: str) -> str:
    named = {name: name.capitalize() for name in presets}
    return sticky.one(st.radio, "Preset", named, horizontal=True, help=hint, key=key)


def model_options(page: str) -> tuple[int | None, str | None]:
    """The image size, and a checkpoint's architecture."""
    own = "Automatic"
    size = sticky.number(st.number_input, "Image size", 16, 1024, None, placeholder=own, key=f"{page}_size")
    hint = "A checkpoint's architecture, such as resnet18."
    arch = sticky.text(st.text_input, "Architecture", placeholder=own, help=hint, key=f"{page}_arch")
    return size, arch.strip() or None


def of_table(name: str, path: str) -> str:
    """The key of a control whose choices are this table's own."""
    return sticky.of_study(name, Spec(data=path))


def answered(spec: Spec) -> tuple[Spec, Callable[[Choice], None]]:
    """`spec` with this tab's answers to the questions about it, and what takes the next answer."""
    choices = st.session_state.setdefault(f"answers-{spec.key}", [])
    return reduce(Spec.answered, choices, spec), choices.append


def opened(path: str, *models: str) -> Source:
    """The page ends here until a click has opened these. The table is read again whenever it changes."""
    with st.sidebar:
        allowed = sticky.after_click("Open", path, *models)
    if not allowed:
        ask("Check the choices in the sidebar, then press **Open**.")
    key, hint = ("source", path), "After pictures have changed. An edited table is noticed by itself."
    again = path != DEMO and st.sidebar.button("Read again", icon=":material/refresh:", help=hint)
    if (job := found(READING, key)) and (again or (job.state == "done" and not job.result.unchanged())):
        retry(READING, key)
    return required(READING, key, lambda: open_source(path), slot="own-table")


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
    hint = "One HTML file, without people's pictures. The report on Debias and Compare can include it too."
    file = f"detox-{page.lower()}-{name.replace(' ', '-')}.html"
    file_button(f"Download the {name}", lambda: document(page, [make()]), file, "text/html", help=hint)
