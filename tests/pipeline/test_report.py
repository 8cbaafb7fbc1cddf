import html
import re

import pytest

from jobcast.jobs import job_table
from jobcast.models.families import FAMILIES
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.pipeline.report import write_report
from jobcast.pipeline.training.train import train_site
from jobcast.reports.terms import FAMILY_WORDS, SCORE_WORDS
from jobcast.store.database import open_database
from jobcast.store.forecasts import save_forecast
from support.browser import page_at
from support.once import made_once
from support.page_checks import accessibility, cut_off, failed_charts
from support.queues import HOUR, NOW, burst_at, example_forecast
from support.sites import store

SETTINGS = """
[defaults.training]
targets = ["runtime", "cpu_class"]
models = ["precedent"]
max_fits = 1
holdout_jobs = 100
options.precedent = { steps = 10, epochs = 1 }
"""


def text_of(page, first='<main id="content">', until="</main>"):
    part = page.partition(first)[2].partition(until)[0]
    return " ".join(html.unescape(re.sub("(?s)<script.*?</script>|<.*?>", " ", part)).split())


def first_screen(page):
    return text_of(page, until='<section class="part"')


def past_forecast():
    """Of 210 jobs. The last, which runs, is blamed for the burst."""
    forecast = example_forecast("s", bursts=[burst_at(NOW + HOUR, "4209")])
    forecast.models = {"runtime": "precedent (version 2)"}
    forecast.notes, forecast.jobs = (
        ["A note of the forecast."],
        [
            forecast.jobs[0].model_copy(
                update={"job_id": str(4000 + n), "status": "running" if n >= 200 else "waiting"}
            )
            for n in range(210)
        ],
    )
    return forecast


@pytest.fixture(scope="module")
def report(tmp_path_factory, new_home, site_jobs):
    def write(folder):
        store(home := new_home(SETTINGS), "s", site_jobs)
        train_site(home, "s")
        save_forecast(open_database(home), past_forecast())
        write_report(home, "s", folder / "report.html")

    return made_once(tmp_path_factory, "report", write) / "report.html"


def test_the_first_screen_speaks_of_waits_waste_and_risk(report):
    screen = first_screen(report.read_text())
    assert re.search(r"core-hours.* Waits .*is the mean wait.* Waste \d+ % .* Risk .*burst of IO", screen)


@pytest.mark.parametrize("term", ["precedent", "last2", "kappa", "p90"])
def test_a_term_comes_after_the_verdict_and_is_explained_where_it_first_appears(report, term):
    page = report.read_text()
    assert term not in text_of(page, until='id="usage"').lower()
    after = text_of(page).lower().partition(term)[2]
    assert 0 <= after.find((FAMILY_WORDS | SCORE_WORDS)[term].lower()) < 20


def test_every_family_has_its_words():
    assert list(FAMILY_WORDS) == list(FAMILIES)


def test_the_contents_lead_to_the_sections_and_no_id_repeats(report):
    page = report.read_text()
    ids, links = re.findall(r' id="([^"]+)"', page), re.findall(r'<a [^>]*href="([^"]*)"', page)
    assert len(ids) == len(set(ids))
    assert not re.search(r">\s*(None|nan)\s*<", page)
    assert {"#usage", "#forecast", "#io", "#models"} <= set(links) <= {f"#{each}" for each in ids}


def test_it_says_why_its_forecast_names_another_version(report):
    text = text_of(report.read_text())
    assert re.search(r"precedent \(version 2\).{0,60} These models were trained for a past moment", text)
    assert "The forecast names other versions, because its models were trained for a past moment" in text
    assert "A note of the forecast." in text


def test_it_lists_every_job(report):
    listed = re.findall(r"\b4\d{3}\b", text_of(report.read_text(), 'id="jobs"', "</table>"))
    assert sorted(listed) == [str(4000 + n) for n in range(210)]


@pytest.mark.stack
def test_the_file_alone_finds_a_running_job_and_fits_a_phone(report):
    with page_at(report.as_uri(), color_scheme="dark") as (page, requested):
        assert page.locator("#summary").evaluate("part => part.getBoundingClientRect().bottom") < 900
        page.set_viewport_size({"width": 390, "height": 800})
        page.get_by_role("link", name="Queue", exact=True).click()
        page.get_by_label("Filter the jobs").fill("4209")
        assert page.locator("#jobs tbody tr").count() == 1
        assert "Running" in page.inner_text("#jobs tbody")
        page.get_by_text("CPU class", exact=True).last.click()
        assert failed_charts(page) + cut_off(page) + accessibility(page) == []
        assert [address for address in requested if not address.startswith("data:")] == [report.as_uri()]


def test_on_helios_it_leads_with_gpus(shared, new_home, tmp_path):
    home = new_home()
    ingest_files(home, "helios", [shared / "traces/helios.csv.gz"])
    write_report(home, "helios", tmp_path / "report.html")
    screen = first_screen((tmp_path / "report.html").read_text())
    assert re.match(r"helios [\d,]+ jobs held [\d,]+ GPU-hours", screen)
    assert not re.search("core|CPU|node", screen)
    assert "does not record waits" in screen


@pytest.mark.parametrize("job", [{"state": "pending"}, {"start": NOW + 5, "end": NOW + 65}])
def test_a_log_with_almost_nothing_says_what_is_not_known(job, new_home, tmp_path):
    store(home := new_home(), "s", job_table([{"job_id": "1", "submit": NOW} | job]))
    write_report(home, "s", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Waste Not known" in first_screen(page)
    assert "There is no forecast yet" in page
    assert not re.search(r"\b(None|nan|unknown)\b", first_screen(page))
