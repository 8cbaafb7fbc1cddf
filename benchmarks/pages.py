"""How long each page takes at a large live site, and what it does to single predictions. All jobs are generated.

python -m benchmarks.pages FOLDER [--jobs 2000000] [--queued 20000] [--only times|predictions] [--page TEXT]

The site is kept in the folder and used again. Its queue grows with every run, so do not share the folder with
benchmarks.scale.
"""

import argparse
import http.client
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

from benchmarks.scale.homes import REFRESH_SECONDS, changes, cost, prepared, serving
from benchmarks.scale.site import PRESENT_ID, SITE, just_submitted, next_id, store
from benchmarks.service import ordinary_job, singles_during
from jobcast.jobs import is_waiting
from jobcast.store.database import open_database
from jobcast.store.jobs import jobs_by_id, queued_jobs
from jobcast.store.tokens import create_token

PAGE_SECONDS, HOOK_SECONDS = 0.5, 0.2
REPEATS, INGESTS, BROWSERS = 3, 3, 2
# Long enough for the service to pick up an ingest.
BROWSING_SECONDS = 2 * REFRESH_SECONDS
FINISHED_ARRAY, WAITING_ARRAY, ARRAY_TASKS, BUSIEST_USER = "5000", "10000", 5_000, "user0"
NO_PAGE = "No page, for comparison"
PHASES = ("First request", "Later", "After an ingest", "Beside another browser")


@dataclass(frozen=True)
class Visit:
    """`page` names the row of the table, which several visits may share."""

    page: str
    viewer: str
    token: str
    address: str
    form: str | None = None

    def seconds(self, port):
        connection, began = http.client.HTTPConnection("127.0.0.1", port, timeout=600), time.perf_counter()
        headers = {"Authorization": f"Bearer {self.token}", "Accept": "text/html", "Accept-Encoding": "gzip"}
        connection.request("POST" if self.form else "GET", self.address, self.form, headers)
        response = connection.getresponse()
        response.read()
        connection.close()
        if response.status not in (200, 303):
            print(f"{self.address} answered {response.status} to the {self.viewer}", file=sys.stderr)
            return np.inf
        return time.perf_counter() - began


def array_of(array_id, submit, is_finished):
    tasks = just_submitted(int(array_id), ARRAY_TASKS, submit, jobs_per_script=ARRAY_TASKS)
    ids = [f"{array_id}_{index}" for index in range(ARRAY_TASKS)]
    tasks = tasks.assign(job_id=ids, array_id=array_id, array_index=np.arange(ARRAY_TASKS), user=BUSIEST_USER)
    if not is_finished:
        return tasks
    start = tasks["submit"] + tasks["array_index"]
    use = {"cpu_seconds": 300 * tasks["cpus"], "mem_max_bytes": 2**29, "mem_max_node_bytes": 2**29}
    return tasks.assign(start=start, end=start + 600, state="completed", **use)


def with_queue(home, count):
    """Adds a finished and a waiting array, fills the queue, and makes a forecast of it."""
    if jobs_by_id(open_database(home), SITE, [f"{WAITING_ARRAY}_0"]).empty:
        store(home, array_of(FINISHED_ARRAY, time.time() - 86_400, is_finished=True))
        store(home, array_of(WAITING_ARRAY, time.time(), is_finished=False))
    queue = queued_jobs(open_database(home), SITE, ["job_id"])
    if (missing := count - len(queue)) > 0:
        store(home, just_submitted(next_id(queue), missing, time.time()))
    cost(home, "forecast", "--site", SITE)


def visits_of(home):
    """Each page as the administrator sees it, and as the user with the most jobs does."""
    engine = open_database(home)
    queue = queued_jobs(engine, SITE)
    user = BUSIEST_USER
    waiting = queue["job_id"][is_waiting(queue) & (queue["user"] == user) & queue["array_id"].isna()].iloc[-1]
    tokens = {
        "administrator": create_token(engine, SITE, "read"),
        "user": create_token(engine, SITE, "user", user=user),
    }
    plan = urlencode({"script": ordinary_job(0)["script"], "user": user, "name": "solver"})
    yesterday = datetime.now(UTC).date() - timedelta(1)
    pages = [
        ("Overview", "/", {}),
        ("Queue", "/queue", {}),
        ("Queue: sorted, or a later page", "/queue", {"jobs.sort": "-user", "jobs.page": 20}),
        ("Queue: sorted, or a later page", "/queue", {"jobs.sort": "job_id"}),
        ("Queue: a search", "/queue", {"find": user}),
        ("Queue: a search", "/forecast", {"find": "solver1"}),
        ("IO", "/io", {}),
        ("Usage: 30 days", "/usage", {}),
        ("Usage: another range or grouping", "/usage", {"range": "last-month"}),
        ("Usage: another range or grouping", "/usage", {"range": "7-days", "by": "queue"}),
        ("Usage: the whole log", "/usage", {"range": "all"}),
        ("Usage: the whole log", "/usage", {"range": "all", "by": "queue"}),
        ("Usage: another range or grouping", "/usage", {"from": yesterday, "to": yesterday}),
        ("Models", "/models", {}),
        ("Data", "/data", {}),
        ("My jobs", "/jobs", {}),
        ("My jobs", "/jobs", {"user": user}),
        ("One job", "/job", {"job_id": waiting}),
        ("A waiting array", "/job", {"job_id": WAITING_ARRAY}),
        ("A finished array", "/job", {"job_id": FINISHED_ARRAY}),
        ("Plan", "/plan", {}),
    ]
    visits = []
    for viewer, token in tokens.items():
        visits += [
            Visit(page, viewer, token, f"{path}?{urlencode({'site': SITE} | query)}")
            for page, path, query in pages
        ]
        visits.append(Visit("Plan", viewer, token, f"/plan?site={SITE}", plan))
    # A job of two weeks ago, which the service does not hold in memory.
    old = f"/job?site={SITE}&job_id={PRESENT_ID - 190_000}"
    return [*visits, Visit("One job", "administrator", tokens["administrator"], old)]


def page_times(home, service, visits):
    """The slowest request of each page in each phase. The first comes as soon as the service says it is ready."""
    slowest = defaultdict(lambda: dict.fromkeys(PHASES, 0.0))

    def sweep(phase, order):
        for visit in order:
            seconds = visit.seconds(service.port)
            slowest[visit.page][phase] = max(slowest[visit.page][phase], seconds)
            if seconds > PAGE_SECONDS:
                print(f"{phase}: {seconds:.2f} s for {visit.address}, {visit.viewer}", file=sys.stderr)

    def browse(phase, seed):
        """At once, and until the service has picked the jobs up. Pages share caches, so the order changes."""
        until, random = time.monotonic() + BROWSING_SECONDS, np.random.default_rng(seed)
        while time.monotonic() < until:
            sweep(phase, random.permutation(visits))

    sweep(PHASES[0], visits)
    sweep(PHASES[1], visits * REPEATS)
    for phase, browsers in (PHASES[2], 1), (PHASES[3], BROWSERS):
        for ingest in range(INGESTS):
            store(home, changes(home))
            with ThreadPoolExecutor(browsers) as pool:
                list(pool.map(partial(browse, phase), range(ingest * browsers, (ingest + 1) * browsers)))
    return slowest


def prediction_times(home, service, visits):
    """The slowest prediction while browsers ask for a page without a pause, beginning just after an ingest."""

    def browse(own):
        def one_browser(_):
            until = time.monotonic() + BROWSING_SECONDS
            while time.monotonic() < until:
                for visit in own:
                    visit.seconds(service.port)

        with ThreadPoolExecutor(BROWSERS) as pool:
            list(pool.map(one_browser, range(BROWSERS)))

    found, url = {}, f"http://127.0.0.1:{service.port}"
    for page in dict.fromkeys([*(visit.page for visit in visits), NO_PAGE]):
        store(home, changes(home))
        own = [visit for visit in visits if visit.page == page]
        work = partial(browse, own) if own else partial(time.sleep, BROWSING_SECONDS)
        singles = singles_during(url, SITE, work)
        found[page] = {"Median prediction": singles["median"], "Slowest prediction": singles["slowest"]}
    return found


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=2_000_000)
    parser.add_argument("--queued", type=int, default=20_000)
    parser.add_argument("--only", choices=["times", "predictions"])
    parser.add_argument("--page", default="", help="only the pages whose name has this text")
    parser.add_argument(
        "--keep-forecast", action="store_true", help="use the queue and forecast of the last run"
    )
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    home = prepared(arguments.folder.absolute(), arguments.jobs)
    if not arguments.keep_forecast:
        with_queue(home, arguments.queued)
    visits = [visit for visit in visits_of(home) if arguments.page.lower() in visit.page.lower()]
    print(f"Queued at the start: {len(queued_jobs(open_database(home), SITE, ['job_id'])):,}")
    table, misses = defaultdict(dict), 0
    with serving(home) as service:
        parts = {"times": (page_times, PAGE_SECONDS), "predictions": (prediction_times, HOOK_SECONDS)}
        for measure, limit in (part for name, part in parts.items() if arguments.only in (None, name)):
            for page, cells in measure(home, service, visits).items():
                table[page] |= cells
                misses += sum(seconds > limit for seconds in cells.values())
        print(f"The service's peak: {service.peak_megabytes():,.0f} MB")
    columns = list(next(iter(table.values())))
    print("| Page |", " | ".join(columns), "|\n|" + "---|" * (1 + len(columns)))
    for page, cells in table.items():
        print(
            f"| {page} |",
            " | ".join(f"{1000 * cells[name]:,.0f} ms" if name in cells else "" for name in columns),
            "|",
        )
    sys.exit(f"{misses} figures are over their limit." if misses else 0)


if __name__ == "__main__":
    main()
