"""Time from a click on the Strength slider to new metrics and new saliency maps, in a real browser."""

import json
import statistics

import psutil

from tests.browser import driver, launch

MOVES = 15
# Timed inside the page, from the release of the mouse button to the first change of each kind.
_WATCH = """() => {
  const parts = {metrics: '[data-testid=stMetricValue], [data-testid=stCaptionContainer]', maps: '.dx-grid'};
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
        taken[kind] = performance.now() - start;
    if (document.querySelector('[data-testid=stMain]').textContent.includes('Preview')) taken.marked = 1;
  });
  watcher.observe(document.body, {childList: true, subtree: true, characterData: true, attributes: true});
}"""


def time_moves(page, moves=MOVES):
    """Median milliseconds for each kind of update, and the share of moves that were marked as previews."""
    track = driver.widget(page, "stSlider", "Strength").bounding_box()
    thumb = driver.slider(page, "Strength").bounding_box()
    taken = []
    for move in range(moves):
        page.evaluate(_WATCH)
        place = 0.08 + 0.85 * (move * 7 % MOVES) / MOVES
        page.mouse.click(track["x"] + place * track["width"], thumb["y"] + thumb["height"] / 2)
        driver.settle(page)
        taken.append(page.evaluate("window.taken"))
    times = {kind: [move[kind] for move in taken if kind in move] for kind in ("metrics", "maps")}
    medians = {f"{kind}_ms": round(statistics.median(ms)) for kind, ms in times.items() if ms}
    return medians | {"marked": sum("marked" in move for move in taken) / moves}


def peak_megabytes(pid):
    """The process's highest resident memory on Linux, and its present one elsewhere."""
    try:
        with open(f"/proc/{pid}/status") as status:  # noqa: PTH123
            return next(int(line.split()[1]) >> 10 for line in status if line.startswith("VmHWM"))
    except OSError:
        return psutil.Process(pid).memory_info().rss >> 20


def measure(spec, **env):
    with (
        launch.serving(DETOX_STUDY=json.dumps(spec.to_dict()), **env) as server,
        launch.browsing() as browser,
    ):
        page = driver.new_tab(browser)
        driver.open_page(page, server, "debias")
        figures = {"default layer": time_moves(page)}
        driver.move_slider(page, "Layer", -2)
        figures[driver.slider_text(page, "Layer")] = time_moves(page, 7)
        return figures | {"peak_mb": peak_megabytes(server.pid)}
