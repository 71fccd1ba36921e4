"""`detox save`"""

from pathlib import Path
from typing import Annotated

from detox_core.base.errors import DetoxError
from detox_core.cli import output
from detox_core.cli.options import option, with_study
from detox_core.data.spec import Spec


@with_study()
def save(
    spec: Spec,
    out: Annotated[Path, option("FILE.json", "Where to write the study.")],
    method: Annotated[str | None, option("M", "Also save this correction, for `detox debias`.")] = None,
    layer: Annotated[str | None, option("L", "The correction's layer.")] = None,
    strength: Annotated[float, option("S", "The correction's strength.")] = 1.0,
    within_class: Annotated[bool, option("", "As in debias.", "--within-class/--across-classes")] = True,
    cav: Annotated[str, option("NAME", "As in debias.")] = "signal",
    criterion: Annotated[str, option("NAME", "As in debias.")] = "equalized_odds",
    refit: Annotated[bool, option("", "As in debias.", "--refit/--no-refit")] = False,
) -> None:
    """Save the whole set-up to a file that --study opens."""
    from detox_core.methods.correction import Settings
    from detox_core.storage import saved_study

    saved_study.destination(out)
    settings = Settings(
        method=method or Settings.method,
        layer=layer,
        within_class=within_class,
        cav=cav,
        criterion=criterion,
        refit=refit,
    )
    if method is None and (settings, strength) != (Settings(), 1.0):
        raise DetoxError("A correction's options were given without its --method. Name the method.")
    if not 0 <= strength < float("inf"):
        raise DetoxError(f"The strength is {strength}. Choose 0 (no change) or more; 1 is the usual.")
    study = output.open_study(spec)
    output.tell_remarks(warnings=study.changes_since_saved)
    if method:
        study.settled(settings)
    output.show(
        f"Saved the study to {saved_study.write(study, out, (settings, strength) if method else None)}."
    )
