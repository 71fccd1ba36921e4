"""The command line that gives a set-up again."""

import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from detox_core.base.text import UNSEEN
from detox_core.methods.registry import all_options
from detox_core.result import Result
from detox_core.spec import Spec, size_text

_HIDDEN = f"[{UNSEEN}\t\n\u200e\u200f\u061c]"
_FLAG_OF = {"split_roles": "split_role", "filters": "filter", "merges": "merge", "hidden": "hide"}


def listed(values: Iterable[object]) -> str:
    """Values as an option lists them, with quotes round any that would be split."""
    texts = [str(value) for value in values]
    return ",".join('"{}"'.format(t.replace('"', '""')) if set(t) & set(',"=') else t for t in texts)


def flags(options: Mapping[str, object]) -> list[str]:
    """None and False give no flag, True a bare one, and a tuple a list."""
    words = []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif value is not None and value is not False and value != ():
            words += [flag, listed(value) if isinstance(value, tuple) else str(value)]
    return words


def setting_flags(settings: Mapping[str, Any]) -> list[str]:
    """Fields of `Spec` as options. Those of a second model start with `against_`."""
    words = []
    for name, value in settings.items():
        flag = f"--{_FLAG_OF.get(name, name).replace('_', '-')}"
        if name == "merges":
            for column, merged in value.items():
                for new in dict.fromkeys(merged.values()):
                    olds = listed(old for old in merged if merged[old] == new)
                    words += [flag, f"{column}:{olds}={listed([new])}"]
        elif name == "join":
            words += [word for file in value for word in (flag, file)]
        elif isinstance(value, dict):
            for column, own in value.items():
                words += [flag, f"{column}={own if isinstance(own, str) else listed(own)}"]
        elif name.endswith("image_size") and value:
            words += [flag, size_text(value)]
        elif name.endswith("bgr") and value is False:
            words.append(flag.replace("bgr", "rgb"))
        else:
            words += flags({flag[2:]: value})
    return words


def study_flags(spec: Spec) -> list[str]:
    usual = Spec().to_dict() | {"saved_digests": spec.saved_digests}
    return setting_flags({name: value for name, value in spec.to_dict().items() if value != usual.get(name)})


def correction_flags(result: Result) -> list[str]:
    settings, strength = result.chosen
    words = flags({"method": settings.method, "layer": settings.layer, "strength": strength})
    for name, value in settings.changed().items():
        words += [all_options()[name].off_flag] if value is False else flags({name: value})
    return words


def _for_posix(word: str) -> str:
    if not re.search(_HIDDEN, word):
        return shlex.quote(word)

    def as_bytes(found: re.Match[str]) -> str:
        return "".join(f"\\x{byte:02x}" for byte in found[0].encode(errors="surrogateescape"))

    return "$'" + re.sub(rf"{_HIDDEN}|['\\]", as_bytes, word) + "'"


def _for_windows(word: str) -> str:
    """Its command prompt knows only double quotes, and a backslash is special only before one."""
    if re.fullmatch(r"[\w.:/\\-]+", word):
        return word
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'


def quoted(words: Iterable[str]) -> str:
    """For this machine's shell, since the paths are this machine's."""
    return " ".join(map(_for_windows if sys.platform == "win32" else _for_posix, words))


def command(name: str, *words: str) -> str:
    return quoted(["detox", name, *words])
