"""Every page in Chromium, on a live site, with each kind of token. The pages are read from the app."""

import re
from contextlib import contextmanager
from itertools import count, product

import pytest
from fastapi.routing import iter_route_contexts
from playwright.sync_api import expect

from jobcast.store.database import open_database
from jobcast.store.tokens import create_token, digest, revoke_token
from support import page_checks
from support.browser import chromium
from support.guarded import Guarded
from support.live_site import (
    KINDS,
    MARKUP,
    ME,
    MY_JOBS,
    MY_NUMBER,
    SITE,
    THEIR_JOBS,
    THEIR_NUMBER,
    THEM,
    owners_in,
)
from support.service import call
from support.sites import eventually

pytestmark = pytest.mark.stack

LAYOUTS = list(product((1_280, 390), ("light", "dark")))
PATIENCE_MS = 120_000
START = re.compile(r"should start (on \w{3} \d\d:\d\d|at any moment)")
SCRIPT = f"#!/bin/sh\n#SBATCH -n 8 -t 4:00:00\n# </textarea>{MARKUP}\n"
# A hidden page does not refresh, and so holds still while it is measured.
HOLD_STILL = "Object.defineProperty(document, 'hidden', { value: true })"

_new_ids = count(9_800_001)


@pytest.fixture(scope="module")
def browser():
    expect.set_options(PATIENCE_MS)
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def addresses(live_site):
    """Of each page, and of the states in which a page looks different."""
    routes = iter_route_contexts(Guarded(live_site.home).app.routes)
    paths = [route.path for route in routes if "GET" in route.methods]
    pages = [path for path in paths if not path.startswith(("/v1/", "/static/", "/openapi", "/forecast"))]
    assert {"/", "/queue", "/io", "/usage", "/models", "/data", "/jobs", "/job", "/plan"} <= set(pages)
    states = [f"/job?job_id={MY_JOBS[state]}&" for state in ("waiting", "finished")]
    states += [f"/jobs?user={ME}&", f"/queue?find={ME}&"]
    return [f"{live_site.url}{page}site={SITE}" for page in [*(f"{path}?" for path in pages), *states]]


@pytest.fixture
def visit(browser, live_site):
    """Opens the home page as one of `KINDS`. Nothing may load from outside, and the console may show no error."""

    @contextmanager
    def visiting(kind, **options):
        is_portal = kind and kind.startswith("portal")
        headers = live_site.headers(kind) if is_portal else {}
        with browser.new_context(extra_http_headers=headers, **options) as context:
            page, requested, errors = context.new_page(), [], []
            page.set_default_timeout(PATIENCE_MS)
            page.on("request", lambda request: requested.append(request.url))
            page.on("pageerror", lambda error: errors.append(str(error)))
            page.on("console", lambda said: said.type == "error" and errors.append(said.text))
            page.goto(live_site.url)
            if kind and not is_portal:
                sign_in(page, live_site.tokens[kind])
            yield page
        assert [url for url in requested if not url.startswith((f"{live_site.url}/", "data:"))] == []
        # Chromium also logs the status of the form to sign in, and of a refusal.
        assert [error for error in errors if not re.search(r"status of 40[13] ", error)] == []

    return visiting


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    with page.expect_navigation():
        page.get_by_role("button", name="Sign in").click()


def lay_out(page, width, scheme):
    page.set_viewport_size({"width": width, "height": 844})
    page.emulate_media(color_scheme=scheme)


def search(page, text):
    """Two actions."""
    page.get_by_role("search").get_by_role("searchbox").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def plan(page, live_site):
    page.goto(f"{live_site.url}/plan?site={SITE}")
    page.get_by_label("Job script").fill(SCRIPT)
    with page.expect_navigation():
        page.get_by_role("button", name="Plan it").click()


def faults_of(page, with_axe):
    """In each layout. The page is resized and not loaded again, so its charts must follow."""
    found = []
    for width, scheme in LAYOUTS:
        lay_out(page, width, scheme)
        faults = (
            page_checks.failed_charts(page) + page_checks.cut_off(page) + page_checks.planted_markup(page)
        )
        if page_checks.is_dark(page) != (scheme == "dark"):
            faults.append("the colours do not follow the browser's scheme")
        if (width, scheme) in with_axe:
            faults += page_checks.accessibility(page)
        found += [f"{page.url}, {width} px, {scheme}: {fault}" for fault in faults]
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_a_jobs_start_is_two_actions_from_the_home_page(visit, live_site, kind):
    with visit(kind) as page:
        for width, scheme in LAYOUTS:
            lay_out(page, width, scheme)
            page.goto(live_site.url)
            if kind in ("user", "portal"):
                page.get_by_role("link", name=MY_JOBS["waiting"]).first.click()
            else:
                search(page, MY_JOBS["waiting"])
            expect(page).to_have_url(re.compile(MY_JOBS["waiting"]))
            expect(page.locator("#answer")).to_contain_text(START)
            expect(page.locator("#answer")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    ("kind", "with_axe"),
    [
        ("password", LAYOUTS[::3]),
        ("shared", LAYOUTS[2:3]),
        ("user", LAYOUTS[1:3]),
        ("read", LAYOUTS[1:3]),
        ("portal", LAYOUTS[::3]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_page_is_whole_readable_and_accessible(visit, live_site, addresses, kind, with_axe):
    faults, seen = [], ""
    with visit(kind) as page:
        page.add_init_script(HOLD_STILL)
        for address in addresses:
            assert page.goto(address).ok, address
            faults += faults_of(page, with_axe)
            seen += page.locator("main").inner_text()
        plan(page, live_site)
        expect(page.get_by_label("Job script")).to_have_value(SCRIPT)
        faults += faults_of(page, with_axe)
    assert not faults, "\n".join(faults)
    assert (MARKUP in seen) == (kind != "shared")


def test_the_checks_find_what_they_look_for(visit):
    with visit(None) as page:
        assert faults_of(page, LAYOUTS[:1]) == []
        page.locator("main").evaluate(
            "(main, html) => main.insertAdjacentHTML('beforeend', html)",
            f"""<div style="overflow-x: auto"><p style="white-space: nowrap">{"wide " * 12}</p></div>
            <svg viewBox="0 0 2000 50"><text y="20" font-size="12">label</text></svg><button></button>{MARKUP}""",
        )
        found = "\n".join(faults_of(page, LAYOUTS[:1]))
    for fault in "390 px, dark: cut off: wide", "too small: label", "axe, button-name":
        assert fault in found
    assert "text was changed" in found and "became an element" in found
    assert "1280 px, light: cut off" not in found


def test_a_users_text_stays_text_under_the_pointer(visit, live_site):
    with visit("user") as page:
        page.add_init_script(HOLD_STILL)
        page.goto(f"{live_site.url}/jobs?site={SITE}")
        assert page_checks.failed_charts(page) == []
        said = set()
        for bar in page.locator(".chart-plot .trace").last.locator(".point").all():
            page.mouse.move(0, 0)
            expect(page.locator(".hoverlayer .hovertext")).to_have_count(0)
            bar.hover(force=True)
            said.add(page.locator(".hoverlayer .hovertext").first.text_content())
        # A long label loses its middle.
        assert any(text.startswith(MARKUP[:14]) and MARKUP[-16:] in text for text in said), said
        assert any(MY_JOBS["waiting"] in text and "start" in text for text in said), said
        assert page_checks.planted_markup(page) == []


@pytest.mark.parametrize(
    ("kind", "layout"), list(zip(("read", "shared", "user", "portal"), LAYOUTS, strict=True))
)
def test_an_open_page_follows_the_queue_after_a_search(visit, live_site, kind, layout):
    mine, theirs = str(next(_new_ids)), str(next(_new_ids))
    with visit(kind) as page:
        lay_out(page, *layout)
        search(page, mine)
        expect(page.locator("#answer")).to_contain_text("in the queue or the log")
        page.evaluate("location.hash = 'content'; window.isSamePage = true")
        live_site.submit(theirs, THEIR_NUMBER)
        live_site.submit(mine)
        expect(page.locator("#answer")).to_contain_text(START)
        expect(page.locator("#as-of")).to_be_in_viewport()
        assert page.evaluate("window.isSamePage")
        assert page_checks.failed_charts(page) + page_checks.cut_off(page) == []
        assert owners_in(page.content()) == (set() if kind == "shared" else {MY_NUMBER})
        search(page, theirs)
        expect(page.locator("#answer")).to_contain_text(
            START if kind in ("read", "shared") else "You have no job"
        )


def test_answers_and_tables_work_without_scripts(visit, live_site, addresses):
    with visit("read", java_script_enabled=False) as page:
        for address in addresses:
            page.goto(address)
            assert page.locator("#answer").inner_text().strip(), address
            assert page.locator("figure.chart").count() == page.locator("figure.chart details table").count()
        page.goto(live_site.url)
        search(page, THEIR_JOBS["waiting"])
        expect(page.locator("#answer")).to_contain_text(START)
        plan(page, live_site)
        expect(page.locator("#answer")).to_contain_text("should start")

        page.goto(f"{live_site.url}/usage?site={SITE}")
        table = page.locator(".data-table", has=page.get_by_role("columnheader", name="User")).first
        names = table.locator("tbody td:first-child")
        by_hours = names.all_inner_texts()
        with page.expect_navigation():
            table.get_by_role("link", name="User", exact=True).click()
        assert by_hours != names.all_inner_texts() == sorted(names.all_inner_texts())
        table.get_by_role("searchbox").fill(THEM)
        page.keyboard.press("Enter")
        expect(names).to_have_text([THEM])


def test_signing_in_leads_back_and_signing_out_or_revoking_ends_it(visit, live_site):
    engine, address = (
        open_database(live_site.home),
        f"{live_site.url}/job?site={SITE}&job_id={MY_JOBS['waiting']}",
    )
    token = create_token(engine, SITE, "user", user=ME)
    eventually(lambda: call(f"{live_site.url}/openapi.json", token=token)[0] == 200)
    with visit(None) as page:
        page.goto(address)
        sign_in(page, token[:-1])
        expect(page.get_by_role("alert")).to_contain_text("not valid")
        assert faults_of(page, LAYOUTS) == []
        sign_in(page, token)
        expect(page).to_have_url(address)
        expect(page.locator("#who")).to_contain_text(ME)
        assert page.evaluate("document.cookie") == ""

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        assert page.goto(address).status == 401
        sign_in(page, token)
        revoke_token(engine, SITE, digest(token)[:8])
        expect(page.get_by_role("alert")).to_contain_text("You have been signed out")
        assert owners_in(page.content()) == set()


def test_a_wall_display_signs_in_by_its_address(visit, live_site):
    with visit(None, http_credentials={"username": "wall", "password": live_site.tokens["shared"]}) as page:
        assert page.goto(f"{live_site.url}/?basic").ok
        search(page, MY_JOBS["waiting"])
        expect(page.locator("#answer")).to_contain_text(START)
