"""A file to take away."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import streamlit as st

from detox_core.storage.spreadsheet import csv_bytes


def file_button(label: str, content: Callable[[], str | bytes], file: str, mime: str, **options: Any) -> None:
    """`content` is called on the click, not on every rerun."""
    st.download_button(label, content, file, mime, on_click="ignore", icon=":material/download:", **options)


def csv_button(label: str, table: Callable[[], pd.DataFrame], file: str, **options: Any) -> None:
    file_button(label, lambda: csv_bytes(table()), file, "text/csv", **options)
