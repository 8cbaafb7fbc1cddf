import time

import numpy as np
import pandas as pd
import pytest

from jobcast.client.jobcast_client import Client
from jobcast.errors import InputError, JobcastError
from jobcast.forecast import NO_IO
from jobcast.jobs import TIME_COLUMNS, USAGE_COLUMNS, as_it_stood, job_table
from jobcast.models.baselines import NoWait
from jobcast.models.registry.versions import CHAMPION, Registry
from jobcast.pipeline.asking import Asker
from jobcast.pipeline.forecast import questions
from jobcast.pipeline.forecast.make import forecast_moment, forecast_site, latest_forecast
from jobcast.pipeline.forecast.questions import Questions
from jobcast.pipeline.forecast.scores import score_of
from jobcast.pipeline.forecast.site import Site
from jobcast.pipeline.forecast.window import recent_site, situation
from jobcast.pipeline.operations.processes import free_port
from jobcast.pipeline.training.train import train_site
from jobcast.prediction import LEVELS
from jobcast.store.database import open_database
from jobcast.store.forecasts import load_forecast
from jobcast.units import iso
from support.command import jobcast
from support.inputs import ingest, job_stats, traffic
from support.queues import DAY, HOUR, NOW, example_forecast, finished, running, site_of, waiting
from support.service import serving
from support.sites import configured, eventually, store
from support.webhook import listening_webhook

SETTINGS = """
[service]
refresh_seconds = 0.3
max_jobs_per_request = 7
max_body_bytes = 200_000

[defaults]
capacity_cpus = 512

[defaults.training]
targets = ["runtime", "read_bytes", "write_bytes"]
models = ["last2"]

[defaults.forecast]
futures = 40
horizon_hours = 6
"""


@pytest.fixture(scope="module")
def served(new_home):
    home = new_home(SETTINGS)
    with serving(home) as url:
        yield home, url


@pytest.fixture
def webhook():
    with listening_webhook() as hook:
        yield hook


def train_until_served(home, url, site, **options):
    """The service may have loaded the site halfway through, and gets the other champions at its next refresh."""
    train_site(home, site, **options)
    champions = {target: stamp.number for target, stamp in Registry(home, site).stamps(CHAMPION).items()}

    def served():
        (answer,) = Client(url).predict(site, [{}])
        return {target: answer.get(target, {}).get("version") for target in champions}

    eventually(lambda: served() == champions)


def test_nothing_later_than_the_moment_informs_a_forecast(served, site_jobs):
    home, url = served
    store(home, "real", site_jobs)
    moment = forecast_moment(home, "real")
    altered = site_jobs.copy()
    unstarted, unfinished = altered["start"] > moment, altered["end"] >= moment
    altered.loc[unstarted, "start"] += 5 * HOUR
    altered.loc[unfinished, "end"] += 6 * HOUR
    altered.loc[unfinished, list(USAGE_COLUMNS)] /= 7
    altered.loc[unfinished, "state"] = "failed"
    altered.loc[unfinished, ["limit_seconds", "suspended_seconds"]] = 99 * HOUR, 60
    altered.loc[unstarted, "allocated_queue"] = "elsewhere"
    altered.loc[unfinished, "priority"] = np.arange(unfinished.sum())
    store(home, "altered", altered[(altered["submit"] <= moment) | (altered.index % 2 == 0)])

    real, other = forecast_site(home, "real", url), forecast_site(home, "altered", url, moment)
    assert real.moment == moment and not real.live
    assert real.counts["waiting"] and len(real.jobs) > 7 and max(real.io.total.p50) > 0
    assert (real.jobs, real.io) == (other.jobs, other.io)
    assert {job.job_id for job in real.jobs} == set(
        site_jobs["job_id"][unfinished & (site_jobs["submit"] <= moment)]
    )
    assert real.score.moment == moment and real.score.figures["io_minutes"] == 360
    assert other.score is None or other.score.figures != real.score.figures
    assert forecast_site(home, "real", url).jobs == real.jobs


@pytest.mark.stack
def test_no_later_measurement_or_forecast_informs_a_forecast_or_its_calibration(served):
    """Two sites are the same up to a moment. A sample of the total and a dump of job_stats span that moment."""
    home, url = served
    moment, made = NOW + 130, {}
    for site, later in ("measured", 1), ("remeasured", 40):
        jobs = [
            finished(str(n), n * 1800, 0.4, write_bytes=n % 7 * 1e12, read_bytes=1e9) for n in range(1, 150)
        ]
        jobs += [finished("200", 2 * HOUR, 3, write_bytes=later * 1e12) | {"end": NOW + later * 600}]
        jobs += [finished("201", -later * 300, submit=NOW - HOUR, write_bytes=later * 1e13)]
        store(home, site, job_table([*jobs, finished("202", -later * HOUR, write_bytes=1e9)]))
        times = NOW + np.arange(-3 * DAY, 7 * HOUR, 300)
        rates = np.random.default_rng(0).lognormal(20, 1, len(times)) * np.where(
            times + 300 > moment, later, 1
        )
        ingest(home, traffic(*zip(times, rates, rates / 2, strict=True)), f"{site}.csv", site)
        for at in range(int(NOW) - 600, int(NOW) + 601, 300):
            written = int(1e9 * (at - NOW + 2 * HOUR)) * (later if at > moment else 1)
            ingest(home, job_stats(("OST0000", [("200", 0, written)]), at=at), f"{site}-{at}", site)
        forecast_site(home, site, url, NOW - 8 * HOUR)
        if later > 1:
            forecast_site(home, site, url, NOW + 600)
        made[site] = forecast_site(home, site, url, moment)
    real, other = made.values()
    assert (real.jobs, real.io) == (other.jobs, other.io)
    assert real.io.checked_forecasts == 1 and real.io.threshold_source == "measured series"
    now, _ = situation(home, recent_site(home, "measured", moment)[0], moment)
    assert now.job_io["at"].max() == NOW == now.series["known_at"].max()
    lagging = [Site.load(home, site).at(moment, 300) for site in made]
    for name in ("series", "job_io", "past"):
        pd.testing.assert_frame_equal(*(getattr(now, name) for now in lagging))
    assert lagging[0].job_io["at"].max() == NOW - 300


def test_an_old_series_leaves_the_forecast_to_the_job_log(served):
    home, url = served
    store(home, "old", job_table([finished(str(n), n * HOUR, write_bytes=n * 1e9) for n in range(1, 70)]))
    ingest(home, traffic(*((NOW - 40 * DAY + 60 * n, 1, 1) for n in range(90))), "old.csv", "old")
    forecast = forecast_site(home, "old", url, NOW)
    assert forecast.io.threshold_source == "job log" and max(forecast.io.total.p90) > 0
    assert any("forecast from the job log alone" in note for note in forecast.notes)


def test_only_the_running_jobs_and_the_head_of_a_long_queue_get_outcomes(served, site_jobs, monkeypatch):
    home, url = served
    moment = site_jobs["submit"].iloc[-40] + 1
    store(home, "long", as_it_stood(site_jobs, moment))
    train_until_served(home, url, "long")
    now, options = Site.load(home, "long").at(moment), {"as_of": moment, "quantiles": LEVELS.tolist()}
    asking = Questions(Asker(Client(url), "long", home.settings.service, options))
    whole = asking.predictions(now, ["runtime", "write_bytes"]).io[1]
    is_running = now.queue["start"].notna().to_numpy()
    monkeypatch.setattr(questions, "MOST_JOBS_WITH_OUTCOMES", int(is_running.sum()))
    cut = asking.predictions(now, ["runtime", "write_bytes"]).io[1]
    assert whole.outcomes[is_running].any() and whole.outcomes[~is_running].any()
    np.testing.assert_array_equal(cut.outcomes, whole.outcomes * is_running[:, None, None])
    np.testing.assert_array_equal(cut.quantiles, whole.quantiles)


def kept_waiting():
    """The machine is idle, yet the site keeps each job waiting for three to five hours. One has waited an hour."""
    jobs = [finished(str(n), (2 + n) * HOUR) for n in range(150)]
    jobs = [job | {"submit": job["start"] - (3 + n * 7 % 11 / 5) * HOUR} for n, job in enumerate(jobs)]
    return job_table([*jobs, waiting("kept", submit=NOW - DAY, eligible=NOW - HOUR)])


@pytest.mark.stack
def test_a_forecast_starts_a_job_when_the_wait_champion_says(served):
    home, url = served
    jobs, shift = kept_waiting(), time.time() // 1 - NOW
    store(home, "kept", jobs.assign(**{name: jobs[name] + shift for name in TIME_COLUMNS}))
    train_until_served(home, url, "kept", targets=["runtime", "wait"], models=["last2"])
    forecast = forecast_site(home, "kept", url)
    job = {"job_id": "kept", "submit": NOW - DAY + shift, "eligible": NOW - HOUR + shift}
    (answer,) = Client(url).predict("kept", [job], as_of=forecast.moment)
    assert forecast.models["wait"] == f"{answer['wait']['model']} (version 1)"
    assert answer["wait"]["p10"] > 2 * HOUR
    for level, start in forecast.jobs[0].start:
        assert start == pytest.approx(job["eligible"] + answer["wait"][level], abs=1)


@pytest.mark.stack
def test_a_past_forecast_does_without_a_model_of_waits_whose_training_fails(served, monkeypatch):
    def fail(*_):
        raise ValueError("no good")

    home, url = served
    home = configured(home, SETTINGS.replace('"read_bytes", "write_bytes"', '"wait"'))
    store(home, "failing", kept_waiting())
    monkeypatch.setattr(NoWait, "_points", fail)
    forecast = forecast_site(home, "failing", url, NOW - 3 * HOUR)
    assert list(forecast.models) == ["runtime"] and forecast.counts["waiting"]
    assert any("The training of wait failed: ValueError: no good" in note for note in forecast.notes)


def test_a_forecast_ends_jobs_by_the_limits_in_force(served):
    """The model knows only jobs that ran for exactly the hour that they asked for."""
    home, url = served
    now = time.time() // 1
    started = {"submit": NOW - 600, "start": NOW - 600, "requested_seconds": HOUR}
    limits = {"same": HOUR, "extended": 10 * HOUR, "lowered": HOUR / 2}
    jobs = [finished(str(n), (2 + n) * HOUR) for n in range(150)]
    jobs += [running(name, limit_seconds=limit) | started for name, limit in limits.items()]
    jobs = job_table([*jobs, waiting("raised", limit_seconds=10 * HOUR)])
    store(home, "changed", jobs.assign(**{name: jobs[name] + now - NOW for name in TIME_COLUMNS}))
    train_until_served(home, url, "changed")
    forecast = forecast_site(home, "changed", url)
    hours = {job.job_id: (job.end.p50 - job.start.p50) / HOUR for job in forecast.jobs}
    assert hours["same"] == pytest.approx(1, abs=0.02)
    assert hours["lowered"] == 0.5
    assert 1.5 < hours["extended"] <= 10
    assert 1.5 < hours["raised"] <= 10


def test_no_one_job_stops_a_forecast(served):
    """The forecast is not told of the service's small limit on a request, so one job is refused."""
    home, url = served
    home = configured(home, SETTINGS.replace("max_body_bytes = 200_000", ""))
    odd = [
        waiting("1", script="#" * 4_400_000),
        waiting("2", dependency="afterany:1," * 10_000),
        waiting("3", 1e9, hours=1e8, name="x" * 100_000),
        waiting("4", submit=NOW + 40 * 365 * DAY),
        *(waiting(f"5_{n}", array_id="5", dependency="afterok:5") for n in range(2)),
    ]
    jobs = job_table([*(finished(f"old{n}", (2 + n) * HOUR) for n in range(60)), *odd, waiting("6")])
    store(home, "odd", jobs.assign(**{name: jobs[name] + time.time() // 1 - NOW for name in TIME_COLUMNS}))
    forecast = forecast_site(home, "odd", url)
    assert forecast.moment <= time.time()
    assert {job["job_id"] for job in forecast.to_json()["jobs"] if job["start"]} == {"1", "2", "6"}
    assert {note.partition(":")[0] for note in forecast.notes} == {"Job 1", "Job 2", "Job 3", "Job 4"}
    assert any("service refused" in note for note in forecast.notes)


def test_a_site_without_io_is_told_so_and_the_commands_tell_a_person(served, site_jobs):
    home, url = served
    store(home, "plain", site_jobs.assign(read_bytes=np.nan, write_bytes=np.nan))
    at = iso(forecast_moment(home, "plain"))
    printed = jobcast("forecast", "--site", "plain", "--at", at, "--url", url, home=home).stdout
    forecast = latest_forecast(home, "plain")
    assert forecast.io is None and NO_IO in printed and "Next to start" in printed
    with pytest.raises(JobcastError, match="is outside the log of"):
        forecast_site(home, "plain", url, 0)
    with pytest.raises(JobcastError, match="Choose a later time"):
        forecast_site(home, "plain", url, site_jobs["submit"].min() + 60)


def test_a_live_site_announces_each_burst_once_and_goes_stale_without_the_service(served, site_jobs, webhook):
    (home, url), (address, received, statuses) = served, webhook
    own = f'[sites.live.forecast]\nwebhook_url = "{address}"\nthreshold_bytes_per_second = 1000\n'
    home = configured(home, SETTINGS + own)
    moment = site_jobs["submit"].iloc[-40] + 1
    shift, past = time.time() // 1 - moment, as_it_stood(site_jobs, moment)
    store(home, "live", past.assign(**{name: past[name] + shift for name in TIME_COLUMNS}))
    train_until_served(home, url, "live")
    assert forecast_moment(home, "live") is None

    statuses.append(500)
    first = forecast_site(home, "live", url)
    assert first.live and first.io.bursts and first.io.threshold_source == "settings"
    assert received == [] and "to the webhook failed" in first.notes[-1]
    second = forecast_site(home, "live", url)
    assert [message["burst"] for message in received] == second.to_json()["io"]["bursts"]
    assert received[0]["text"].startswith("IO burst expected at live")
    forecast_site(home, "live", url)
    assert len(received) == len(second.io.bursts)

    with pytest.raises(JobcastError, match=r"marked stale.*did not answer"):
        forecast_site(home, "live", f"http://127.0.0.1:{free_port()}")
    assert latest_forecast(home, "live").stale and latest_forecast(home, "live").jobs
    assert not forecast_site(home, "live", url).stale

    # The logs catch up with the first forecast.
    assert first.score is None
    later = site_jobs.assign(**{name: site_jobs[name] + shift for name in TIME_COLUMNS})
    assert score_of(first, site_of(later)).figures["end_jobs"] == len(first.jobs)
    assert load_forecast(open_database(home), "live", first.moment).score is None


def test_a_forecast_is_scored_against_what_happened():
    def ran(job_id, hours):
        return finished(job_id, -hours * HOUR, submit=NOW - 60, write_bytes=2e9 * HOUR)

    later = finished("99", -2 * DAY)
    score = score_of(example_forecast(), site_of([ran("7", 1), ran("8_1", 4), waiting("8_2"), later]))
    assert score.figures["start_jobs"] == 3 and score.figures["start_coverage"] == pytest.approx(1 / 3)
    assert score.figures["start_mean_accuracy"] == pytest.approx(0.75)
    assert score.figures["start_wait_accuracy"] == pytest.approx((1 + 13 / 25) / 2)
    assert score.figures["start_median_error_seconds"] == HOUR
    assert score.figures["io_burst_minutes"] == 120
    assert score.figures["io_brier"] == pytest.approx((120 * 0.8**2 + 1320 * 0.2**2) / 1440)
    assert score.actual_bytes_per_second[59:61] == [0, 2e9]


def test_the_cluster_comes_from_the_settings_or_the_scheduler_or_the_log(home):
    store(home, "s", job_table([finished("1", DAY, cpus=6), running("2", 3)]))

    def capacity(settings=""):
        site = Site.load(configured(home, settings), "s")
        return site.cluster(site.jobs).cpus, site.capacity_source

    assert capacity() == (6, "log")
    assert capacity("[sites.s]\ncapacity_cpus = 8") == (8, "settings")
    file = home.folder("sites", "s") / "cluster.json"
    file.write_text('{"partitions": {"a": {"cpus": 5}, "b": {"cpus": 7}}}')
    assert capacity() == (12, "scheduler")
    assert capacity("[sites.s.forecast.cluster.partitions.a]\ncpus = 20") == (20, "settings")
    file.write_text('{"partitions": {"a": {"cpus": -5}}}')
    with pytest.raises(InputError, match=r"cluster\.json: partitions\.a\.cpus"):
        capacity()


def test_the_busy_moment_has_a_long_queue_or_is_the_end_of_a_log_that_ends_with_one(site_jobs):
    def queue_at(moment):
        return ((site_jobs["submit"] <= moment) & (site_jobs["start"] > moment)).sum()

    late = np.linspace(site_jobs["submit"].quantile(0.6), site_jobs["submit"].max() - DAY, 200)
    assert queue_at(site_of(site_jobs).busy_moment()) >= np.quantile([*map(queue_at, late)], 0.9) > 0
    listed = site_of(pd.concat([site_jobs, job_table([waiting("new")])]))
    assert listed.busy_moment() > listed.latest
    tiny = site_of(site_jobs[:60])
    assert tiny.busy_moment() > tiny.latest
