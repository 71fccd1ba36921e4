"""How soon Detox answers: its help, a scores-only audit, and the dashboard's first result."""

import os
import subprocess
import time

from tests.benchmarks.audits import write_scores
from tests.benchmarks.bench import DETOX, Row, median_seconds, run, timed, within
from tests.browser import driver, launch


def help_text(_):
    yield within("`detox --help`", median_seconds(lambda _: run(*DETOX, "--help"), range(5)), 0.5)


def torch_free(bench):
    audit = [*DETOX, "audit", f"--data={write_scores(bench, 10_954)}", "--target=label", "--positive=1"]
    audit += ["--groups=race,gender", "--scores=score"]
    imports = run(*audit, PYTHONPROFILEIMPORTTIME=1).stderr.splitlines()
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports}
    assert "pandas" in packages, "the log of imports was not read"
    found = f"{'imports' if 'torch' in packages else 'no'} torch, {timed(run, *audit)[0]:.1f} s"
    yield Row("`detox audit --scores`", found, target="no torch", met="torch" not in packages)


def first_result(browser, cache):
    """Seconds from starting `detox` to a figure on its first page."""
    page, port, log = driver.new_tab(browser), launch.free_port(), cache.with_name("server.log")
    command, env = [*DETOX, "--no-browser", f"--port={port}"], os.environ | {"DETOX_CACHE": str(cache)}
    started = time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=launch.ROOT, env=env, stdout=output, stderr=output)
    try:
        server = launch.Server(f"http://127.0.0.1:{port}", process.pid, cache, log)
        launch.wait_until_healthy(server, process)
        page.goto(server.url)
        shown = "document.querySelector('[data-testid=stMetricValue]')?.textContent"
        page.wait_for_function(shown, polling=50, timeout=driver.PATIENCE_MS)
        seconds = time.perf_counter() - started
        driver.settle(page)
        return seconds
    finally:
        page.context.close()
        process.kill()
        process.wait()


def launches(bench):
    cache = bench.new_folder() / "cache"
    with launch.browsing() as browser:
        yield within("First launch to the demo's first result, empty cache", first_result(browser, cache), 20)
        yield within("Warm launch to the first result", first_result(browser, cache), 8)
