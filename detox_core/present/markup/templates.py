"""The template environment."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

_environment = Environment(
    loader=ChoiceLoader(
        [PackageLoader("detox_core.present.markup", "html"), PackageLoader("detox_core", "studies")]
    ),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: Any) -> Markup:
    """`template` is a file in html/, or the path of a study's own within studies/."""
    return Markup(_environment.get_template(f"{template}.html").render(**values))
