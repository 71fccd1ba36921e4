"""How soon the page follows a slider that is held, and one that is let go, in a real browser."""

import contextlib
import json
import statistics
import time
from pathlib import Path

from detox_core import Study
from detox_core.correction import STRENGTHS
from detox_core.live.previews import preview, ready_trial
from detox_core.methods.registry import Settings
from detox_core.models.activations.store import ActivationStore
from detox_core.present import readable
from detox_core.present.charts.change import before_and_after
from detox_core.present.charts.strengths import strength_curve
from tests.benchmarks.bench import Row, duration, no_slower, study_variable, timed, within
from tests.browser import driver, launch

CRITERION = "equalized_odds"
MOVES = 15
# Timed inside the page, from the release of the mouse button to the first change of each kind.
_WATCH = """() => {
  const parts = {metrics: '[data-testid=stMetricValue]', maps: '.dx-grid'};
  const read = kind => [...document.querySelectorAll('[data-testid=stMain] :is(' + parts[kind] + ')')]
    .map(part => part.innerHTML).join();
  const before = {metrics: read('metrics'), maps: read('maps')};
  window.taken = {};
  let start;
  document.addEventListener('pointerup', () => start = performance.now(), {once: true, capture: true});
  window.watcher?.disconnect();
  window.watcher = new MutationObserver(() => {
    for (const kind in parts)
      if (start && !taken[kind] && read(kind) && read(kind) != before[kind])
        taken[kind] = (performance.now() - start) / 1000;
  });
  watcher.observe(document.body, {childList: true, subtree: true, characterData: true, attributes: true});
}"""

# From the pointer's event until the browser has painted the frame that it led to.
_WATCH_FRAMES = """() => {
  window.frames_taken = [];
  let moved;
  document.addEventListener('pointermove', event => moved = event.timeStamp, true);
  new MutationObserver(() => {
    const start = moved;
    requestAnimationFrame(() => setTimeout(() => frames_taken.push((performance.now() - start) / 1000)));
  }).observe(document.querySelector('.dx-live'), {childList: true});
}"""


def time_frames(page, moves, label):
    """Median seconds to a frame while the slider is held."""
    driver.await_frames(page, label.lower())
    driver.hold(page, label, 0.98)
    box = driver.slider(page, label).bounding_box()
    page.evaluate(_WATCH_FRAMES)
    for move in range(moves):
        page.mouse.move(box["x"] + box["width"] * (0.1 + 0.8 * move / moves), box["y"] + box["height"] / 2)
        page.wait_for_timeout(150)
    taken = page.evaluate("window.frames_taken")
    page.mouse.up()
    driver.settle(page)
    assert len(taken) == moves
    return statistics.median(taken)


def _click(page, label, place):
    """Seconds to each kind of update, after a click at this share of the slider's width."""
    track = driver.slider_box(page, label).bounding_box()
    thumb = driver.slider(page, label).bounding_box()
    page.evaluate(_WATCH)
    page.mouse.click(track["x"] + place * track["width"], thumb["y"] + thumb["height"] / 2)
    driver.settle(page)
    return page.evaluate("window.taken")


def time_moves(page, moves, label="Strength"):
    """Median seconds for each kind of update, over the moves that changed it."""
    taken = [_click(page, label, 0.08 + 0.85 * (move * 7 % MOVES) / MOVES) for move in range(moves)]
    times = {kind: [move[kind] for move in taken if kind in move] for kind in ("metrics", "maps")}
    return {kind: statistics.median(seconds) for kind, seconds in times.items() if seconds}


@contextlib.contextmanager
def _opened(path, **serving):
    with launch.serving(**serving) as server, launch.browsing() as browser:
        page = driver.new_tab(browser)
        driver.open_page(page, server, path)
        yield page, server


def debias_page(spec, cache):
    return _opened("debias", DETOX_STUDY=study_variable(spec), DETOX_CACHE=cache)


def stored_views(study, path):
    """What the Debias page shows at each strength, for the bare page to look up."""
    trial, views = ready_trial(study, Settings(), "tune"), {}
    for strength in STRENGTHS:
        shown = preview(trial, "tune", strength, study.spec.groups)
        figures = readable.change_headlines(shown.change, CRITERION)
        charts = (
            before_and_after(shown.change),
            strength_curve(trial.curve("tune", CRITERION), CRITERION, strength),
        )
        views[strength] = (
            [(figure.label, figure.value) for figure in figures],
            [(chart.table.to_dict("list"), chart.spec) for chart in charts],
        )
    path.write_text(json.dumps(views))
    return path


def measure(bench):
    moves = bench.size(MOVES, quick=3)
    views = stored_views(Study(bench.reference), bench.new_folder() / "views.json")
    with _opened("", script=Path(__file__).with_name("bare_page.py"), BARE_VIEWS=views) as (page, _):
        bare = time_moves(page, moves)["metrics"]
    with debias_page(bench.reference, bench.cache) as (page, _):
        held = time_frames(page, moves, "Strength")
        yield no_slower("Strength held, to a new frame", held, bare, than="a bare page's rerun", target=1)
        yield within("The same", held, 0.05)
        yield Row(
            "Strength let go, to the figures below the frame", duration(time_moves(page, moves)["metrics"])
        )
        driver.move_slider(page, "Layer", -2)
        deeper = time_moves(page, moves // 2 + 1)["metrics"]
        yield Row(f"Strength move to new metrics at `{driver.slider_text(page, 'Layer')}`", duration(deeper))
        driver.navigate(page, "Audit")
        yield within("Threshold held, to a new frame", time_frames(page, moves, "Threshold"), 0.05)


def _layer_moves(page, n_layers):
    """The seconds to figures for each earlier layer, the earliest first. Equal figures show no move."""
    moves = [_click(page, "Layer", 0.01 + 0.98 * place / (n_layers - 1)) for place in range(n_layers - 1)]
    return [move["metrics"] for move in moves if "metrics" in move]


def layers(bench):
    n_layers = len((study := Study(bench.reference)).layers)
    store = ActivationStore(study.model.network, study.model.inputs, bench.new_folder())
    first_pass, _ = timed(store.fill, study.problem(refit=True).rows)
    with debias_page(bench.reference, bench.new_folder()) as (page, _):
        time.sleep(first_pass)
        idled = _layer_moves(page, n_layers)
        _click(page, "Layer", 0.99)
        strength = time_moves(page, bench.size(MOVES, quick=3))["metrics"]
    with debias_page(bench.reference, bench.new_folder()) as (page, _):
        at_once = _layer_moves(page, n_layers)
    work = f"Layer move after {duration(first_pass)} idle, the median of {len(idled)}"
    yield no_slower(work, statistics.median(idled), strength, than="Strength", target=3)
    yield no_slower("The slowest of them", max(idled), strength, than="Strength", target=3)
    work = f"Layer move with no idle time, to first figures, the slowest of {len(at_once)}"
    yield no_slower(work, max(at_once), strength, than="Strength", target=10)
