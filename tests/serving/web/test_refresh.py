import pytest
from playwright.sync_api import expect

from support.browser import page_at
from support.live_site import SITE

pytestmark = pytest.mark.stack

STATE = """[
    scrollY, document.activeElement.name, document.activeElement.value, document.querySelector("main details").open
]"""


def test_a_refresh_keeps_what_the_reader_was_doing_and_says_when_it_fails(live_site):
    address = f"{live_site.url}/queue?site={SITE}&status=running#list"
    with page_at(address, extra_http_headers=live_site.headers("read")) as (page, _):

        def refreshed():
            page.evaluate("new Promise(done => document.addEventListener('jobcast:refreshed', () => done()))")

        page.get_by_role("link", name="Next", exact=True).click()
        expect(page.locator("#jobs .pager")).to_contain_text("26 to", timeout=60_000)
        page.goto(f"{live_site.url}/queue?site={SITE}#list")
        page.locator("main summary").first.click()
        page.get_by_label("Job id, user or name").fill("half typ")
        page.evaluate("scrollTo(0, 500); document.getElementById('answer').textContent = 'old'")
        refreshed()
        assert "running" in page.inner_text("#answer")
        assert page.evaluate(STATE) == [500, "find", "half typ", True]
        expect(page.locator("#as-of")).to_be_in_viewport()

        page.route("**/queue*", lambda route: route.abort())
        expect(page.locator("#offline")).to_contain_text("The service does not answer", timeout=60_000)
        expect(page.locator("#offline")).to_be_in_viewport()
        page.unroute("**/queue*")
        expect(page.locator("#offline")).to_be_empty(timeout=60_000)
