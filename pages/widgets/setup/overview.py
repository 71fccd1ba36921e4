"""What the current study is made of."""

import streamlit as st

from detox_core import Study
from detox_core.present import overview
from detox_core.spec import DEMO
from pages.widgets.download import csv_button
from pages.widgets.setup.saving import save_button
from pages.widgets.text import plain, warnings

_ROWS_WITHOUT_SCROLLING = 8
# Ends on half a row, which shows that there are more.
_SCROLLING_HEIGHT = 282


def summary(study: Study, *, is_chosen: bool) -> None:
    """`is_chosen` says that the form holds this very study, and that no other is loading."""
    dataset, spec = study.dataset, study.spec
    positive = f"positive class “{dataset.classes[dataset.positive]}”"
    classes = f"each of {len(dataset.classes):,} classes in turn" if dataset.every_class else positive
    task = f"Target: {spec.target} ({classes}). Groups: {' × '.join(spec.groups) or 'none'}."
    st.markdown(f"**{plain(dataset.layout)}.** {plain(task)}")
    warnings(study.changes_since_saved)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.metric("Rows", f"{len(dataset):,}")
        st.metric("Left out", f"{len(dataset.intake.excluded):,}")
        st.metric("Groups", f"{len(study.grouping().keys) if spec.groups else 0:,}")
        save_button(study)
        if is_chosen:
            page, label = ("audit", "Audit this study") if spec.groups else ("discover", "Discover groups")
            st.page_link(f"pages/{page}.py", label=label, icon=":material/arrow_forward:")


def groups(study: Study) -> None:
    if not study.spec.groups:
        return
    st.subheader("Group sizes", anchor=False, help="Rows of all splits together.")
    sizes = overview.group_sizes(study)
    # The grid would keep the column widths of the study before.
    st.container(key=f"sizes-{study.dataset.spec.key}").dataframe(
        sizes,
        hide_index=True,
        height="content" if len(sizes) <= _ROWS_WITHOUT_SCROLLING else _SCROLLING_HEIGHT,
        placeholder="–",
        column_config={
            **{name: st.column_config.NumberColumn(format="localized") for name in sizes.columns},
            "group": "Group",
            "rows": st.column_config.NumberColumn("Rows", format="localized"),
            "positive_share": st.column_config.ProgressColumn(
                "Share positive",
                format="percent",
                min_value=0,
                max_value=1,
                step=0.01,
                help="Where this share differs between groups, a model can use the group as a shortcut.",
            ),
        },
    )


def splits(study: Study) -> None:
    st.subheader("Splits", anchor=False)
    sizes = overview.split_sizes(study)
    shown = sizes.assign(rows=sizes["rows"].map("{:,}".format), origin=sizes["origin"].map(plain))
    st.table(shown.rename(columns=str.capitalize), border="horizontal", hide_index=True)


def model(study: Study) -> None:
    for heading, sentence in overview.model_facts(study).items():
        st.subheader(heading, anchor=False)
        st.markdown(plain(sentence))


def intake(study: Study) -> None:
    account = study.dataset.intake
    st.subheader("What was read", anchor=False)
    st.markdown(plain(account.summary()))
    lines = account.notes if study.spec.data == DEMO else [f"From {study.spec.data}", *account.notes]
    if lines:
        st.caption("\n".join(f"- {plain(line)}" for line in lines))
    if len(account.excluded):
        with st.expander("Every row that was left out"):
            st.dataframe(account.excluded.rename(columns=str.capitalize), hide_index=True)
        csv_button("Download the rows left out", lambda: account.excluded, "left-out.csv")
