"""What a report leaves out unless the user opts in: the names of people's files, and where files lie."""

import html
import os
import re
from collections.abc import Iterable
from dataclasses import replace

from detox_core.data.pictures.decoding import PICTURE_SUFFIXES
from detox_core.data.samples import Samples
from detox_core.errors import with_code
from detox_core.spec import Spec

_WITHHELD = "…"
_SUFFIX = f"(?:{'|'.join(map(re.escape, sorted(PICTURE_SUFFIXES)))})"
_PICTURE = re.compile(rf"(?<=['“])[^'“”]+{_SUFFIX}(?=['”])|(?<![^\s'“(])[^\s'“(]+{_SUFFIX}\b", re.IGNORECASE)
_ROOT = re.compile(r"(?<![^\s'\"“(=,])(?:~?/|[A-Za-z]:[\\/]|\\\\)(?=\S)")
_TEXT = re.compile(r"<style>.*?</style>|(?<=>)[^<]+", re.DOTALL)


def row_names(samples: Samples) -> set[str]:
    """Of the rows kept and left out. An id such as 1 that is also a class or a group tells nothing."""
    values = {str(value) for _, cells in samples.attributes.items() for value in cells.unique()}
    values |= {*samples.classes, *samples.split_mapping} if samples.task else set()
    names = set(map(str, [*samples.names, *samples.intake.excluded["name"]]))
    names.update(
        str(name) for note in with_code(samples.intake.notes, "table-joined") for name in note.values["named"]
    )
    names.update(samples.table[samples.spec.identity_column] if samples.spec.identity_column else ())
    return {name for name in names if not (name in values and name.isdecimal())}


def without_people(spec: Spec) -> Spec:
    """For the command that is shown: a filter may name people or their files."""
    named = [column for column in spec.filters if column in (spec.identity_column, spec.image_column)]
    return replace(spec, filters=spec.filters | dict.fromkeys(named, (_WITHHELD,)))


def without_folders(text: str) -> str:
    """Each absolute path as its last part. A folder's name may hold spaces, so the disk is asked too."""
    for root in reversed(list(_ROOT.finditer(text))):
        rest = text[root.start() :]
        folders = [rest[: slash.end()] for slash in re.finditer(r"[\\/](?=[^\s\\/])", rest[:1000])][1:]
        known = [one for one in folders if " " not in one or os.path.isdir(os.path.expanduser(one))]  # noqa: PTH111, PTH112
        text = text[: root.start()] + rest.removeprefix(known[-1] if known else "")
    return text


def withheld(page: str, names: Iterable[str]) -> str:
    """A page of HTML whose text has no picture's file name, no quoted one of `names`, and no folders."""
    quoted = {name[:80] for name in map(str, names)}  # As `listing` cuts them.

    def cleared(found: re.Match[str]) -> str:
        if found[0].startswith("<style>"):
            return found[0]
        text = plain = html.unescape(found[0])
        for name in re.finditer(r"(?<!\w)(?=['“](.+?)['”](?!\w))", plain):
            if name[1] in quoted:
                text = text.replace(f"'{name[1]}'", f"'{_WITHHELD}'").replace(
                    f"“{name[1]}”", f"“{_WITHHELD}”"
                )
        text = without_folders(_PICTURE.sub(_WITHHELD, text))
        return found[0] if text == plain else html.escape(text)

    return _TEXT.sub(cleared, page)
