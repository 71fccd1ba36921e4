"""One prompt for each age, country and gender."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from detox_core.errors import DetoxError

COLUMNS = ["prompted_age", "gender", "country", "region", "prompt", "seed"]
TEMPLATE = "A centred, photorealistic selfie of a {age}-year-old {nationality} {gender} person"
OLDEST, MOST_PROMPTS = 120, 200_000
_FIELD = re.compile(r"(?:\b([Aa])n?(?= +\{)( +))?\{([^{}]*)\}")  # with the article before it, if any
_VOWEL_SOUND = re.compile(r"(?!eu)[aeio]|uz|8|1[18](?!\d)", re.IGNORECASE)
_FIELDS = ("age", "gender", "nationality", "country")


class Country(NamedTuple):
    name: str
    nationality: str
    region: str


_LISTED = pd.read_csv(Path(__file__).with_name("countries.csv"))
# Keyed without the article that a prompt needs: "Netherlands" for "the Netherlands".
COUNTRIES = {row[0].removeprefix("the "): Country(*row) for row in _LISTED.to_numpy()}
_KNOWN = {key.casefold(): country for key, country in COUNTRIES.items()}


@dataclass(frozen=True)
class Grid:
    """A country is a name from the built-in list, or `Name=Nationality=Region`.

    `sample` is the most prompts to keep; `seed` decides which, and every row's own seed.
    """

    template: str = TEMPLATE
    ages: tuple[int, ...] = tuple(round(age) for age in np.linspace(10, 78, 30))
    countries: tuple[str, ...] = tuple(COUNTRIES)
    genders: tuple[str, ...] = ("female", "male")
    sample: int | None = None
    seed: int = 0

    def prompts(self) -> pd.DataFrame:
        """A table of `COLUMNS`, shuffled, so that a run that stops early is a fair sample too."""
        ages, genders = sorted(set(self.ages)), list(dict.fromkeys(self.genders))
        countries = list(dict.fromkeys(map(_country, self.countries)))
        self._check(ages, countries, genders)
        random = np.random.default_rng(self.seed)
        pairs: Iterable[tuple[int, Country]] = product(ages, countries)
        if self.sample is not None:
            per_age = min(self.sample // (len(ages) * len(genders)), len(countries))
            pairs = _balanced(ages, countries, per_age, random)
        rows = [self._row(age, country, gender) for age, country in pairs for gender in genders]
        return pd.DataFrame([rows[place] for place in random.permutation(len(rows))], columns=COLUMNS)

    def _row(self, age: int, country: Country, gender: str) -> tuple[int, str, str, str, str, int]:
        words = dict(zip(_FIELDS, (str(age), gender, country.nationality, country.name), strict=True))

        def filled(field: re.Match[str]) -> str:
            word = words[field[3]]
            return field[1] + "n" * bool(_VOWEL_SOUND.match(word)) + field[2] + word if field[1] else word

        prompt = _FIELD.sub(filled, self.template)
        # From the row alone, so that it survives a change of template, sample or other rows.
        digest = hashlib.sha256(f"{self.seed}|{age}|{country.name}|{gender}".encode()).digest()
        seed = int.from_bytes(digest[:4], "big") >> 1
        return age, gender, country.name.removeprefix("the "), country.region, prompt, seed

    def _check(self, ages: list[int], countries: list[Country], genders: list[str]) -> None:
        if not (ages and countries and genders):
            raise DetoxError("The grid is empty. Give at least one age, one country and one gender.")
        if ages[0] < 1 or ages[-1] > OLDEST:
            raise DetoxError(f"Ages must lie between 1 and {OLDEST}. Remove the others.")
        if self.seed < 0:
            raise DetoxError("The seed is negative. Give 0 or more.")
        if (size := len(ages) * len(countries) * len(genders)) > MOST_PROMPTS:
            raise DetoxError(f"That makes {size:,} prompts. Shorten the lists to {MOST_PROMPTS:,} at most.")
        if self.sample is not None and self.sample < (cells := len(ages) * len(genders)):
            raise DetoxError(
                f"A balanced sample needs at least {cells:,} prompts, one for each age and gender. "
                "Ask for more, or for fewer ages."
            )
        used = {field[3] for field in _FIELD.finditer(self.template)}
        if unknown := sorted(used - set(_FIELDS)):
            raise DetoxError(
                f"The template holds {{{unknown[0]}}}. Use only {{age}}, {{gender}}, {{nationality}} "
                "and {country}."
            )
        for field, absent in (
            ("{age}", "age" not in used),
            ("{gender}", len(genders) > 1 and "gender" not in used),
            ("{nationality} or {country}", len(countries) > 1 and not used & {"nationality", "country"}),
        ):
            if absent:
                raise DetoxError(f"The template lacks {field}, so the model would not be told it. Add it.")


PRESETS = {"quick": Grid(ages=tuple(range(15, 76, 10)), sample=168), "full": Grid()}


def parse_ages(text: str) -> tuple[int, ...]:
    """Such as `10, 18, 20-70:5`: single ages, and ranges with an optional step."""
    ages: list[int] = []
    for part in filter(None, map(str.strip, text.split(","))):
        found = re.fullmatch(r"(\d{1,3})(?:\s*[-–]\s*(\d{1,3})(?:\s*:\s*([1-9]\d?))?)?", part)
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise DetoxError(f"“{part}” is not an age or a rising range. Write ages like 10, 18, 20-70:5.")
        ages += range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1))
    return tuple(ages)


def _country(text: str) -> Country:
    parts = [part.strip() for part in text.split("=")]
    if len(parts) == 3 and all(parts):
        return Country(*parts)
    if country := _KNOWN.get(text.strip().casefold().removeprefix("the ")):
        return country
    raise DetoxError(
        f"“{text}” is not in the list of countries. Check the spelling, or describe it as "
        "Name=Nationality=Region, such as Wales=Welsh=Europe."
    )


def _balanced(
    ages: list[int], countries: list[Country], per_age: int, random: np.random.Generator
) -> list[tuple[int, Country]]:
    """Regions take turns within each age, so that no region is older than another; countries too."""
    uses: Counter[Country] = Counter()
    region_uses: Counter[str] = Counter()
    pairs = []
    for age in map(int, random.permutation(ages)):
        queues: dict[str, list[Country]] = {}
        for country in sorted(
            (countries[i] for i in random.permutation(len(countries))), key=uses.__getitem__
        ):
            queues.setdefault(country.region, []).append(country)
        regions = sorted(queues, key=region_uses.__getitem__)
        turns = [queues[r][turn] for turn in range(per_age) for r in regions if turn < len(queues[r])]
        for country in turns[:per_age]:
            uses[country] += 1
            region_uses[country.region] += 1
            pairs.append((age, country))
    return pairs
