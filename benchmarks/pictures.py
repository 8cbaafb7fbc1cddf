"""Takes the README's pictures in Chromium, from the public logs of Lonestar6 and Helios.

    python benchmarks/pictures.py TRACES_FOLDER [HOME]

It reads each log that HOME does not have yet, and writes the pictures into docs/.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from jobcast.home import Home
from jobcast.pipeline.operations.service import service_url
from jobcast.pipeline.report import write_report
from jobcast.store.database import open_database
from jobcast.store.sites import site_names

DOCS = Path(__file__).resolve().parents[1] / "docs"
WIDTH = 1200
ARE_DRAWN = (
    "[...document.querySelectorAll('.chart')].every(c => !c.checkVisibility() || c.matches('.chart-drawn'))"
)


def take(browser, address, name, height, scheme="light", **options):
    page = browser.new_page(viewport={"width": WIDTH, "height": height}, color_scheme=scheme, **options)
    page.goto(address)
    while not page.evaluate(ARE_DRAWN):
        assert not page.locator(".chart-failed").count(), f"a chart of {name} failed"
        time.sleep(0.2)
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(256, dither=Image.Dither.NONE).save(DOCS / name, optimize=True)
    print(f"{name}: {(DOCS / name).stat().st_size / 1000:.0f} kB")
    page.close()


def main(traces, folder, scratch):
    home, report = Home(folder), scratch / "report.html"
    os.environ["JOBCAST_HOME"] = str(folder)
    for site, command in ("lonestar6", "run"), ("helios", "ingest"):
        if site not in site_names(open_database(home)):
            arguments = command, traces.resolve() / f"{site}.csv.gz", "--site", site
            subprocess.run([sys.executable, "-m", "jobcast.cli", *arguments], check=True, cwd=scratch)
    write_report(home, "lonestar6", report)
    with service_url(home) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        token = {"extra_http_headers": {"Authorization": f"Bearer {home.password()}"}}
        take(browser, report.as_uri(), "report.png", 900)
        take(browser, f"{url}/usage?site=helios", "usage.png", 900, **token)
        take(browser, f"{url}/queue?site=lonestar6", "queue.png", 900, "dark", **token)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        main(Path(sys.argv[1]), Path(sys.argv[2]).resolve() if sys.argv[2:] else scratch / "home", scratch)
