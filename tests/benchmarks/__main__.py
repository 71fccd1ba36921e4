"""Print the benchmark table, each row once it is measured. docs/reference/performance.md explains each."""

import argparse
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.benchmarks import (
    audits,
    corrections,
    few_labels,
    large,
    pooling,
    recommendation,
    scale,
    sessions,
    sliders,
    starting,
)
from tests.benchmarks.bench import HEADER, Bench, Row, UnavailableError

ROWS = {
    "help": starting.help_text,
    "torch-free": starting.torch_free,
    "intervals": audits.intervals,
    "reslicing": audits.reslicing,
    "ranking": audits.ranking,
    "pooling": pooling.measure,
    "million": audits.million,
    "launch": starting.launches,
    "commands": corrections.commands,
    "strength": corrections.strength,
    "activations": corrections.activations,
    "slider": sliders.measure,
    "layers": sliders.layers,
    "second-run": starting.second_run,
    "large": large.measure,
    "sessions": sessions.measure,
    "scale": scale.measure,
    "waterbirds": recommendation.waterbirds,
    "faces": recommendation.faces,
    "few-labels": few_labels.measure,
    "oxonfair": corrections.beside_oxonfair,
    "all-methods": corrections.all_methods,
}
ONLY_BY_NAME = ("waterbirds", "faces", "few-labels", "all-methods")


def parsed_options():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of: {', '.join(ROWS)}")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to see that the rows run")
    parser.add_argument(
        "--peer", type=Path, metavar="FOLDER", help="where DetoxAI and OxonFair are installed"
    )
    parser.add_argument("--model", type=Path, metavar="FILE", help="the reference model; by default built")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keep stored features between runs")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"There is no row called {unknown[0]}. Choose from: {', '.join(ROWS)}.")
    return options


def print_rows(name, bench):
    """Whether the rows ran or were skipped. One that breaks does not stop the others."""
    started = time.perf_counter()
    try:
        for row in ROWS[name](bench):
            print(row, flush=True)
    except UnavailableError as reason:
        print(Row(name, f"not run: {reason}"), flush=True)
    except Exception:
        traceback.print_exc()
        print(Row(name, "failed; see the error output", met=False), flush=True)
        return False
    print(f"{name} took {time.perf_counter() - started:.0f} s", file=sys.stderr)
    return True


def main():
    options = parsed_options()
    if options.quick:
        print("Tiny sizes: these figures say nothing about the targets.\n")
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory(prefix="detox-benchmarks-") as scratch:
        bench = Bench(Path(scratch), options.quick, options.model, options.peer)
        os.environ["DETOX_CACHE"] = str(options.cache or bench.cache)
        names = options.rows or [name for name in ROWS if name not in ONLY_BY_NAME]
        ran = [print_rows(name, bench) for name in names]
    return int(not all(ran))


if __name__ == "__main__":
    sys.exit(main())
