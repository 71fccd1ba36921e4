"""The `detox` command. A new command is one file, and one entry in the table.

Commands import the core inside their functions, so that `--help` is quick.
"""

import io
import os
import sys
from collections.abc import Sequence

import typer

from detox_core.base import jobs
from detox_core.cli import (
    ages,
    audit,
    cache,
    check,
    compare,
    dashboard,
    debias,
    diff,
    discover,
    embed,
    portraits,
    predict,
    probe,
    report,
    save,
    vae,
)
from detox_core.cli.correction import Commands, listed
from detox_core.cli.device import with_device
from detox_core.cli.output import progress, show_questions, tell
from detox_core.errors import DetoxError

BAD_INPUT, UNFORESEEN = 2, 1

app = typer.Typer(
    cls=Commands,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.callback(invoke_without_command=True, subcommand_metavar="[COMMAND [OPTIONS]]")(
    with_device(dashboard.dashboard)
)
for command in (
    audit.audit,
    discover.discover,
    debias.debias,
    compare.compare,
    diff.diff,
    check.check,
    predict.predict,
    report.report,
    probe.probe,
    vae.vae,
    ages.ages,
    portraits.portraits,
    save.save,
    embed.embed,
):
    app.command()(listed(with_device(command)))
app.command()(cache.cache)


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A group's name may not fit the encoding of a pipe or an old console.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with progress():
            app(arguments, prog_name="detox")
    except Exception as error:
        if os.environ.get("DETOX_DEBUG"):
            raise
        if isinstance(error, DetoxError) and error.questions:
            show_questions(error.questions, as_json="--json" in (arguments or sys.argv))
        else:
            tell(f"Error: {jobs.explain(error)}")
        sys.exit(BAD_INPUT if isinstance(error, DetoxError) else UNFORESEEN)
