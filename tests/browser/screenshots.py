"""Remake the README's screenshots of the demo: `python -m tests.browser.screenshots`."""

from tests.browser import driver, launch

VIEWS = {"tour": "?step=2+Who+it+fails", "debias": "debias"}

if __name__ == "__main__":
    with launch.serving() as server, launch.browsing() as browser:
        page = driver.new_tab(browser, viewport={"width": 1280, "height": 720})
        for name, path in VIEWS.items():
            driver.open_page(page, server, path)
            page.screenshot(path=launch.ROOT / "docs" / "images" / f"{name}.png")
