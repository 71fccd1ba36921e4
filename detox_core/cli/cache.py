"""`detox cache`"""

from dataclasses import asdict
from typing import Annotated

import typer

from detox_core.cli import output
from detox_core.cli.options import AsJson


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete all that can be made again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the size of the cache, or clear it."""
    from detox_core.base.cache_space import Space

    space = Space()
    if clear:
        output.tell(space.clear())
    usage = space.usage()
    if as_json:
        output.show_json(asdict(usage) | {"folder": str(usage.folder), "used": usage.used})
    else:
        output.show("\n".join(usage.lines()))
