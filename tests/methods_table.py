"""The manual's tables of methods and options. `python -m tests.methods_table` writes them into it."""

import re
from pathlib import Path

from detox_core.methods import METHODS
from detox_core.methods.registry import all_options

PAGE = Path(__file__).parents[1] / "docs/reference/methods.md"
BETWEEN = re.compile(r"(?<=<!-- declared -->\n).*?(?=<!-- end -->)", re.DOTALL)


def markdown(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def values(option):
    if isinstance(option.default, bool):
        return f"`{option.flag}` or `{option.off_flag}`; {'on' if option.default else 'off'} by default"
    others = "".join(f", `{choice}`" for choice in option.choices if choice != option.default)
    return f"`{option.flag} {option.default}` (default){others}"


def tables():
    methods = [
        [
            f"`{method.name}`",
            method.title,
            "any cut" if method.has_layer else "head" if method.kind == "head" else "none",
            ", ".join(method.needs),
            ", ".join(f"`{option.name}`" for option in method.options),
            method.source,
        ]
        for method in METHODS.values()
    ]
    options = [[f"`{name}`", values(option), option.help] for name, option in all_options().items()]
    first = markdown(["Method", "What it does", "Layer", "Needs", "Options", "Source"], methods)
    return f"\n{first}\n{markdown(['Option', 'On the command line', 'Meaning'], options)}\n"


if __name__ == "__main__":
    PAGE.write_text(BETWEEN.sub(lambda _: tables(), PAGE.read_text(encoding="utf-8")), encoding="utf-8")
