"""Five browser sessions on one server: each must get its own figures, and memory must stay flat."""

import functools
from dataclasses import dataclass

import psutil

from detox_core import Study
from detox_core.present import readable
from tests.benchmarks.bench import Row, study_variable
from tests.benchmarks.sliders import CRITERION
from tests.browser import driver, launch

MOST_GROWTH = 1.1
# Each session's method, slider, and the arrow-key presses that it repeats. Strengths keep drifting down.
PLANS = (
    ("p-clarc", "Strength", (-3, 2)),
    ("p-clarc", "Strength", (4, -5)),
    ("leace", "Strength", (-5, 4)),
    ("group-thresholds", "Strength", (-2, 1)),
    ("p-clarc", "Layer", (-1, -1, 2)),
)
STRENGTH_STEP = 0.05


@dataclass
class Session:
    page: object
    method: str
    slider: str
    presses: tuple[int, ...]
    moved: int = 0

    def move(self, turn):
        steps = self.presses[turn % len(self.presses)]
        driver.move_slider(self.page, self.slider, steps, wait=False)
        self.moved += steps

    def shown(self):
        driver.settle(self.page)
        self.page.get_by_text("the exact result follows").wait_for(state="hidden", timeout=driver.PATIENCE_MS)
        driver.settle(self.page)
        return tuple(self.page.get_by_test_id("stMetricValue").all_inner_texts())


@functools.cache
def expected(study, method, slider, moved):
    """The core's headline figures for the keys that were pressed, whatever the page says its sliders are."""
    if slider == "Layer":
        start = study.layers.index(study.require_model().network.default_layer)
        result = study.debias(method, layer=study.layers[start + moved])
    else:
        result = study.debias(method, strength=round(1 + moved * STRENGTH_STEP, 2))
    return tuple(figure.value for figure in readable.change_headlines(result.change("tune"), CRITERION))


def measure(bench):
    turns, seen, megabytes = bench.size(15, quick=2), [], []
    study = Study(bench.reference)
    study.debias().change("tune")
    serving = launch.serving(DETOX_STUDY=study_variable(bench.reference), DETOX_CACHE=bench.cache)
    with serving as server, launch.browsing() as browser:
        sessions = [Session(driver.new_tab(browser), *plan) for plan in PLANS]
        for session in sessions:
            driver.open_page(session.page, server, "debias")
            driver.choose(session.page, "Method", session.method)
        for turn in range(turns):
            for session in sessions:
                session.move(turn)
            seen += [((each.method, each.slider, each.moved), each.shown()) for each in sessions]
            megabytes.append(psutil.Process(server.pid).memory_info().rss >> 20)
    right = sum(shown == expected(study, *asked) for asked, shown in seen)
    different = len({shown for _, shown in seen})
    found = f"{right} of {len(seen)} right ({different} different results)"
    met = right == len(seen) and different > 1
    yield Row(f"{len(PLANS)} sessions moving sliders at once", found, target="all right", met=met)
    # By a third of the way, every layer and method in the plans has been loaded once.
    third = max(turns // 3, 1)
    early, late = max(megabytes[:third]), max(megabytes[-third:])
    ratio, target = f"{late / early:.2f}× the memory", f"≤ {MOST_GROWTH}×"
    work = "Server memory in the last third of that run"
    yield Row(work, f"{late:,} MB", f"first third: {early:,} MB", ratio, target, late <= MOST_GROWTH * early)
