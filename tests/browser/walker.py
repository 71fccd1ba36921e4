"""Finds every control on a page, those that other controls reveal included, and works each once."""

import contextlib
import re

from tests.browser.driver import open_page, settle

# What each kind of control is found by. Those that open come first, and those that switch a view last.
_KINDS = {
    "opener": "details:not([open]) > summary",
    "slider": "[data-testid=stSlider] input, .dx-slider input",
    "number": "[data-testid=stNumberInput] input",
    "text": "[data-testid=stTextInput] input, [data-testid=stTextArea] textarea",
    "several": "[data-testid=stMultiSelect] input",
    "button": ":is([data-testid=stButton], [data-testid=stDownloadButton], [data-testid=stFormSubmitButton], "
    "[data-testid=stPopover]) button",
    "switch": "[data-testid=stSelectbox] input, [data-testid=stCheckbox] label, "
    "[data-testid=stRadio] [role=radiogroup] label, [data-testid=stButtonGroup] button, [role=tab]",
}
_FIND = """kinds => Object.entries(kinds).flatMap(([kind, selector]) => {
  const found = [...document.querySelectorAll(selector)].filter(part =>
    part.checkVisibility() && !part.matches(':disabled, :has(:disabled), [data-testid=stWidgetLabel] *'));
  // The innermost switch first, so that a view is done with before it is left.
  return (kind === 'switch' ? found.reverse() : found).map(part => {
    const box = part.closest('[data-testid=stElementContainer]');
    const label = box?.querySelector('[data-testid=stWidgetLabel], .dx-slider > span');
    const own = part.matches('input, textarea') ? '' : (part.querySelector('p') ?? part).textContent;
    part.dataset.walk ??= window.walked = (window.walked ?? 0) + 1;
    const name = [...new Set([label?.textContent, own])].filter(Boolean).join(': ');
    const chosen = part.matches('[aria-checked=true], [aria-selected=true], :has([type=radio]:checked)');
    return {kind, name, chosen, mark: part.dataset.walk};
  });
})"""
_SCROLL_TO = """part => new Promise(done => {
  part.scrollIntoView({block: 'center', behavior: 'instant'});
  requestAnimationFrame(() => requestAnimationFrame(done));
})"""
_VISITS, _TRIES, _MOST_CONTROLS = 3, 5, 200


def walk(page, server, path, leave):
    """The names of the controls worked. Names that match `leave` are left alone."""
    worked, missed, openers = set(), set(), set()
    # A control can vanish before its turn. It is there again on the page as it first was.
    for _ in range(_VISITS):
        open_page(page, server, path)
        worked -= openers
        while waiting := [each for each in _controls(page, leave) if each["name"] not in worked]:
            openers |= {each["name"] for each in waiting if each["kind"] == "opener"}
            missed |= {each["name"] for each in waiting if ":" not in each["name"]}
            worked.add(waiting[0]["name"])
            assert len(worked) < _MOST_CONTROLS, worked
            if not waiting[0]["chosen"]:
                try:
                    _work(page, waiting[0])
                except Exception as error:
                    error.add_note(f"At “{waiting[0]['name']}” on {page.url}")
                    raise
        if not (missed := missed - worked):
            break
    return worked | openers


def _controls(page, leave):
    """Numbers in a name change with the data, and tell one picture's or cell's control from the next."""
    found = [each for each in page.evaluate(_FIND, _KINDS) if not re.search(leave, each["name"])]
    return [each | {"name": re.sub(r"\d[\d,]*", "N", each["name"])} for each in found]


def _work(page, control):
    part, kind = page.locator(f"[data-walk='{control['mark']}']"), control["kind"]
    if kind in ("text", "number"):
        before, errors = part.input_value(), len(_errors(page))
        _type(page, part, f"{before}x" if kind == "text" else f"{float(before or 63) + 1:g}")
        if len(_errors(page)) > errors and part.count():  # An error can hide the rest of a form.
            _type(page, part, before)
        return
    if kind == "slider":
        part.press("ArrowRight" if part.input_value() == part.get_attribute("min") else "ArrowLeft")
    elif part.get_attribute("role") == "combobox":
        _choose_another(page, part)
        page.keyboard.press("Escape")
    else:
        part.dispatch_event("click")
    settle(page)
    _errors(page)


def _choose_another(page, part):
    """A scroll closes the list, as when pictures that load move the page. So it gets a few tries."""
    from playwright.sync_api import TimeoutError as BrowserTimeout

    others = page.locator("[role=option]:not([aria-selected=true], [aria-disabled=true])")
    others = others.filter(has_not_text=re.compile("^(Select all|No results|No options)"))
    for _ in range(_TRIES):
        part.evaluate(_SCROLL_TO)
        part.click()
        page.wait_for_timeout(50)
        with contextlib.suppress(BrowserTimeout):
            page.get_by_role("listbox").wait_for(timeout=3000)
            if others.count():
                others.first.click(timeout=3000)
            return
        page.keyboard.press("Escape")
    raise AssertionError("The list does not stay open.")


def _type(page, part, text):
    part.fill(text)
    part.blur()
    settle(page)


def _errors(page):
    """A refusal is fine, if it was foreseen and names no flag."""
    shown = page.get_by_test_id("stAlertContentError").all_text_contents()
    assert not [text for text in shown if re.search(r"did not foresee|(^|\s)--[a-z]", text)], shown
    return shown
