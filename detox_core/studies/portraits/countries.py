"""Countries and territories with the English word for their people, by continent."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd


class Country(NamedTuple):
    name: str
    nationality: str
    region: str


_LISTED = pd.read_csv(Path(__file__).with_suffix(".csv"))
# Keyed without the article that a prompt needs: "Netherlands" for "the Netherlands".
COUNTRIES = {row[0].removeprefix("the "): Country(*row) for row in _LISTED.to_numpy()}
_KNOWN = {key.casefold(): country for key, country in COUNTRIES.items()}


def known(name: str) -> Country | None:
    return _KNOWN.get(name.strip().casefold().removeprefix("the "))
