"""What must hold of every page in a browser. Each check returns its faults, in words."""

import re

from axe_playwright_python.sync_playwright import Axe

from support.sites import eventually

SMALLEST_TEXT_PIXELS = 10

# Text is cut off if it leaves the window, or a box that clips or scrolls it sideways. Code may scroll.
_CUT_OFF = """() => {
  const faults = [], walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  if (document.documentElement.scrollWidth > innerWidth + 1) faults.push("the page scrolls sideways");
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement, range = document.createRange();
    if (!node.data.trim() || parent.closest("pre, textarea, select") || !parent.checkVisibility()) continue;
    range.selectNode(node);
    const text = range.getBoundingClientRect();
    let left = 0, right = innerWidth, isForScreenReaders = false;
    for (let box = parent; box; box = box.parentElement) {
      if (getComputedStyle(box).overflowX === "visible") continue;
      const edges = box.getBoundingClientRect();
      isForScreenReaders ||= edges.width <= 1;
      [left, right] = [Math.max(left, edges.left), Math.min(right, edges.right)];
    }
    if (text.width && !isForScreenReaders && (text.left < left - 2 || text.right > right + 2)) {
      faults.push(`cut off: ${node.data.trim().slice(0, 60)}`);
    }
  }
  return faults;
}"""
_TINY_LABELS = """(least) => [...document.querySelectorAll("main svg text")]
  .filter((label) => label.textContent.trim() && label.checkVisibility())
  .filter((label) => {
    const { a, b } = label.getScreenCTM();
    return parseFloat(getComputedStyle(label).fontSize) * Math.hypot(a, b) < least;
  })
  .map((label) => `too small: ${label.textContent}`)"""
_ARE_DRAWN = """() => [...document.querySelectorAll(".chart:not(.chart-failed) .chart-plot")]
  .filter((plot) => plot.checkVisibility())
  .every((plot) => plot.matches(".chart-drawn *") && plot.querySelector("svg").width.baseVal.value === plot.clientWidth)
"""
# What is left of `support.live_site.MARKUP` if its entity, its tag or its expression was read as one.
_CHANGED = re.compile(r"&\{\{7|\*7\}\}(?![<.\N{HORIZONTAL ELLIPSIS}])|&amp;49")
_LIGHTNESS = """() => {
  const colours = [document.body, document.documentElement].map((each) => getComputedStyle(each).backgroundColor);
  const [red, green, blue] = colours.find((colour) => colour !== "rgba(0, 0, 0, 0)").match(/[\\d.]+/g).map(Number);
  return (red + green + blue) / 765;
}"""


def failed_charts(page):
    """Waits until each chart is drawn at the width that it has now."""
    # Playwright's own waiting for a function evaluates text, which the pages' security policy forbids.
    eventually(lambda: page.evaluate(_ARE_DRAWN), 60)
    return ["a chart failed"] * page.locator(".chart-failed").count()


def cut_off(page):
    return page.evaluate(_CUT_OFF) + page.evaluate(_TINY_LABELS, SMALLEST_TEXT_PIXELS)


def planted_markup(page):
    """Plotly has markup of its own, which makes no HTML element but changes the text."""
    texts = [page.locator("body").inner_text(), *page.locator("main svg text").all_text_contents()]
    faults = [f"a user's text was changed: {found[0]}" for text in texts if (found := _CHANGED.search(text))]
    return faults + ["a user's text became an element"] * page.locator(".planted").count()


def is_dark(page):
    return page.evaluate(_LIGHTNESS) < 0.5


def accessibility(page):
    found = Axe().run(page).response["violations"]
    return [
        f"axe, {rule['id']}: {rule['nodes'][0]['html'][:120]} {rule['nodes'][0]['failureSummary']}"
        for rule in found
        if rule["impact"] in ("serious", "critical")
    ]
