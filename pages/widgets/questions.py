"""What Detox must know before it gives a result, as a step with a button for each choice."""

from collections.abc import Callable, Sequence

import streamlit as st

from detox_core import Choice, Question
from pages.widgets.text import plain

Answer = Callable[[Choice], None]


def ask(questions: Sequence[Question], answer: Answer | None, place: str) -> None:
    """Without `answer`, the choices are only listed. `place` tells apart the askers on one page."""
    for number, question in enumerate(questions):
        with st.container(border=True):
            count = (
                f"Question {number + 1} of {len(questions)}" if len(questions) > 1 else "One question first"
            )
            st.caption(f":material/help: {count}")
            st.markdown(f"**{plain(question.text)}**")
            row = st.container(horizontal=True)
            for order, choice in enumerate(question.choices):
                with row.container(width=200, gap="xsmall"):
                    key, label = f"choice-{place}-{number}-{order}", plain(choice.label)
                    st.button(
                        label, key, on_click=answer, args=(choice,), disabled=not answer, width="stretch"
                    )
                    if choice.evidence:
                        st.caption(plain(choice.evidence), text_alignment="center")
