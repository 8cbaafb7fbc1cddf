"""Polling the real Prometheus, and small servers that misbehave as it does not."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from jobcast.errors import JobcastError
from jobcast.ingest import limits
from jobcast.pipeline.ingest import prometheus as client
from jobcast.pipeline.ingest.sources import ingest_sources, refresh_traffic
from jobcast.pipeline.operations import doctor
from jobcast.pipeline.operations.health import series_warnings
from jobcast.pipeline.operations.processes import free_port
from jobcast.store.database import open_database
from jobcast.store.io_series import load_io_series
from support.inputs import ingest, range_answer, table_csv, traffic, write
from support.prometheus import PASSWORD, USER, prometheus
from support.sites import configured

pytestmark = pytest.mark.stack

END = time.time() // 3600 * 3600 - 86_400
# More than one query may return.
MINUTES = END + 60 * np.arange(-11_500, 0)
OUTAGE = (MINUTES >= END - 7200) & (MINUTES < END - 3600)
READ = MINUTES / 60 % 97
TOKEN = "t0ken-text"


def counter(name, rates):
    """Scraped every half minute, except in the outage. Each minute has its own rate."""
    halves = np.repeat(rates, 2)
    totals, times = 1e6 + 30 * np.cumsum(halves), MINUTES[0] + 30 * np.arange(1, len(halves) + 1)
    up = ~np.repeat(OUTAGE, 2)
    return [f"{name} {total:.0f} {at:.0f}" for total, at in zip(totals[up], times[up], strict=True)]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """The settings that reach it."""
    folder = tmp_path_factory.mktemp("prometheus")
    samples = [*counter('read_total{ost="0"}', READ), *counter('read_total{ost="1"}', 2 * READ)]
    with prometheus(folder, samples + counter("written_total", np.full(len(MINUTES), 5))) as url:
        yield {
            "prometheus_url": url,
            "read_query": "rate(read_total[1m])",
            "write_query": "sum(rate(written_total[1m]))",
            "username": USER,
            "password_file": str(write(folder / "password", f"{PASSWORD}\r\n")),
            "ca_file": str(folder / "ca.pem"),
            "backfill_days": 9,
        }


@pytest.fixture
def set_clock(monkeypatch):
    def to(moment):
        monkeypatch.setattr(time, "time", lambda: moment + client.SETTLING_SECONDS)

    to(END)
    return to


def with_source(home, source):
    lines = [f"{name} = {json.dumps(value)}" for name, value in source.items() if value is not None]
    return configured(home, "\n".join(["[[sites.s.ingest.sources]]", *lines]))


def series(home):
    return load_io_series(open_database(home), "s").set_index("minute")


def test_it_backfills_in_pages_resumes_and_leaves_an_outage_unknown(home, real, set_clock):
    home = with_source(home, real)
    set_clock(END - 600)
    (first,) = ingest_sources(home, "s")
    assert first.stored > 11_000
    assert ingest_sources(home, "s") == []
    set_clock(END)
    (second,) = ingest_sources(home, "s")
    assert (second.format, second.read, second.stored, second.notes) == ("prometheus", 10, 10, [])
    found = series(home)
    assert found.index.tolist() == MINUTES[~OUTAGE].tolist()
    # Prometheus guesses at the rate of the minute in which a series begins.
    exact = ~np.isin(found.index, [MINUTES[0], END - 3600])
    assert found["read_bytes_per_second"][exact].to_numpy() == pytest.approx(3 * READ[~OUTAGE][exact])
    assert found["write_bytes_per_second"][exact].to_numpy() == pytest.approx(5)


def test_a_corrected_query_replaces_the_history_and_nan_is_unknown(home, real, set_clock):
    short = real | {"backfill_days": 1, "read_query": None}
    ingest_sources(with_source(home, short | {"write_query": "vector(8000)"}), "s")
    assert series(home).iloc[-1].tolist() == [0, 8000]
    ingest_sources(with_source(home, short | {"write_query": f"vector(7 + 0 / (time() - {END - 60}))"}), "s")
    assert set(series(home)["write_bytes_per_second"]) == {7}
    assert series(home).index[-2:].tolist() == [END - 180, END - 60]


def test_a_series_that_stops_is_stored_and_then_shown_by_ingest_status_and_doctor(home, real, set_clock):
    home = with_source(home, real | {"backfill_days": 1})
    ingest(home, table_csv({"job_id": 1, "submit": END}))
    assert "from Prometheus yet" in series_warnings(home, "s", END, END)[0]
    doctor._sources(home, "s")
    set_clock(END + 7200)
    with pytest.raises(JobcastError, match="has had no value for over 15 minutes"):
        ingest_sources(home, "s")
    assert series(home).index[-1] == END - 60
    assert series_warnings(home, "s", END, END + 600) == []
    assert "from Prometheus for 2 h" in series_warnings(home, "s", END, END + 7200)[0]
    with pytest.raises(JobcastError, match="exporter is up"):
        doctor._sources(home, "s")


def test_a_table_is_stale_only_if_the_job_log_goes_on_without_it(home):
    ingest(home, traffic((END - 10**6, 1, 1)))
    assert series_warnings(home, "s", END - 10**6 + 7200, END) == []
    assert "ends 11 d 14 h before the job log" in series_warnings(home, "s", END, END)[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"read_query": "rate(read_total[1m]"}, "parse error.*Correct the query"),
        ({"write_query": "rate(misspelt_total[1m])"}, "misspelt_total.* has had no value"),
        ({"username": "nobody"}, "401 Unauthorized. Check the source's token"),
        ({"ca_file": None}, "certificate verify failed.*ca_file"),
        ({"ca_file": "missing.pem"}, "ca_file missing.pem cannot be used"),
        ({"password_file": PASSWORD}, "password_file names cannot be read"),
        ({"password_file": None, "password_variable": PASSWORD}, "is empty or not set"),
        ({"prometheus_url": "{url}/api/v1/query_range"}, "404 Not Found. Check prometheus_url"),
        ({"prometheus_url": f"https://{USER}:{PASSWORD}@127.0.0.1"}, "give username and password_file"),
        ({"prometheus_url": "127.0.0.1:9090"}, "write it like http://HOST:9090"),
        ({"read_query": None, "write_query": None}, "goes with read_query"),
        ({"token_file": "token"}, "give only one of"),
    ],
)
def test_a_mistake_is_named_without_the_password(home, real, set_clock, change, cause):
    change = {name: value and value.format(url=real["prometheus_url"]) for name, value in change.items()}
    with pytest.raises(JobcastError, match=cause) as raised:
        ingest_sources(with_source(home, real | {"backfill_days": 1} | change), "s")
    assert PASSWORD not in str(raised.value)


@contextmanager
def answering(respond):
    """Yields a source's settings, and the list of each request's credentials."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            status, pieces = respond(len(seen))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            with suppress(OSError):
                for piece in pieces:
                    self.wfile.write(piece.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield {"prometheus_url": url, "read_query": "up", "token_variable": "THE_TOKEN"}, seen
        finally:
            server.shutdown()


def slowly():
    for _ in range(100):
        yield " "
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (302, [""], "302 Found. Give the address that it redirects to"),
        (200, ["<html>Sign in</html>"], "not that of a Prometheus range query"),
        (500, [json.dumps({"error": f"bad header Bearer {TOKEN}"})], r"bad header Bearer \[redacted\]"),
        (200, [" " * 3000], "longer than the limit of 2,000 bytes"),
        (200, None, "took over 1 s"),
    ],
)
def test_a_bad_answer_ends_the_poll(home, monkeypatch, status, body, cause):
    monkeypatch.setenv("THE_TOKEN", TOKEN)
    monkeypatch.setattr(limits, "ANSWER_BYTES", 2000)
    with answering(lambda _: (status, body or slowly())) as (source, seen):
        home = with_source(home, source | {"timeout_seconds": 60 if body else 1})
        with pytest.raises(JobcastError, match=cause):
            ingest_sources(home, "s")
    assert seen == [f"Bearer {TOKEN}"]


def test_the_pages_before_a_failure_are_kept_and_other_sources_are_read(home, monkeypatch, set_clock):
    monkeypatch.setenv("THE_TOKEN", TOKEN)
    first = END - 3 * 86_400 + 60
    page = range_answer(({}, {first: 1, first + 60: 2}))
    with answering(lambda count: (200, [page]) if count == 1 else (503, [""])) as (source, _):
        home = with_source(home, source | {"backfill_days": 3})
        with pytest.raises(JobcastError, match="503"):
            ingest_sources(home, "s")
    assert series(home)["read_bytes_per_second"].to_dict() == {first - 60: 1, first: 2}

    write(home.path / "traffic.csv", traffic((END, 3, 4)))
    down = f'prometheus_url = "http://127.0.0.1:{free_port()}"\nread_query = "up"'
    sources = "".join(f"[[sites.s.ingest.sources]]\n{each}\n" for each in (down, 'path = "traffic.csv"'))
    with pytest.raises(JobcastError, match=r"cannot be reached.*refused"):
        ingest_sources(configured(home, sources), "s")
    assert series(home).loc[END].tolist() == [3, 4]


def test_before_a_forecast_only_traffic_is_read_and_a_failure_is_a_warning(home):
    write(home.path / "logs/jobs.csv", table_csv({"job_id": 1, "submit": END}))
    write(home.path / "logs/traffic.csv", traffic((END, 3, 4)))
    logs = '[[sites.s.ingest.sources]]\npath = "logs"\n'
    down = f'prometheus_url = "http://127.0.0.1:{free_port()}"\nread_query = "up"'
    others = "".join(f"[[sites.s.ingest.sources]]\n{each}\n" for each in (down, 'command = "touch ran"'))
    (warning,) = refresh_traffic(configured(home, others.replace("ran", str(home.path / "ran")) + logs), "s")
    assert "cannot be reached" in warning
    assert series(home).loc[END].tolist() == [3, 4]
    assert not (home.path / "ran").exists()
    assert [report.format for report in ingest_sources(configured(home, logs), "s")] == ["csv"]


def test_doctor_looks_for_a_relative_path_in_the_home_as_ingest_does(home):
    home = with_source(home, {"path": "traffic.csv"})
    with pytest.raises(JobcastError, match="nothing matches"):
        doctor._sources(home, "s")
    write(home.path / "traffic.csv", traffic((END, 3, 4)))
    doctor._sources(home, "s")
