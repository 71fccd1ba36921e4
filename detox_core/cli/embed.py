"""`detox embed`"""

from typing import Annotated

from detox_core.cli import output
from detox_core.cli.device import given_device
from detox_core.cli.options import AsJson, option, with_study
from detox_core.errors import DetoxError
from detox_core.spec import Spec


@with_study()
def embed(
    spec: Spec,
    engine: Annotated[str, option("NAME", "local, or ray to share the work among workers.")] = "local",
    address: Annotated[
        str | None, option("HOST:PORT", "A Ray cluster. Without it, Ray starts on this machine.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show every picture to the model now, so that later work opens at once."""
    if engine not in ("local", "ray"):
        raise DetoxError(f"There is no engine “{engine}”.", "Choose local or ray as {engine}.")
    if address is not None and engine != "ray":
        raise DetoxError("An address names a Ray cluster.", "Add {engine} ray, or leave out {address}.")
    from detox_core.base.cache import cache_dir
    from detox_core.base.text import counted
    from detox_core.models.activations.ray_engine import RayEngine
    from detox_core.models.embedding import embed_pictures, pictures_and_model

    chosen = RayEngine(address) if engine == "ray" else None
    pictures, intake, model = pictures_and_model(spec, given_device())
    output.tell(intake.summary())
    output.tell_remarks(intake.notes)
    output.tell(f"Model: {model.description}.")
    computed = embed_pictures(model, len(pictures), chosen)
    if as_json:
        output.show_json({"pictures": len(pictures), "computed": computed, "engine": engine})
    else:
        output.show(
            f"The activations of {counted(len(pictures), 'picture')} are in {cache_dir()}; "
            f"{computed:,} had to be computed."
        )
