"""The file for Open OnDemand, in a real Apache. Basic authentication stands in for the portal's login."""

import base64
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from html import unescape
from pathlib import Path
from urllib.parse import urljoin

import httpx
import pytest

from jobcast.pipeline.operations.processes import free_port
from jobcast.serving.access import USER_HEADER
from support.live_site import ME, MY_NUMBER, SITE, THEIR_NUMBER, THEM, owners_in
from support.sites import eventually

pytestmark = pytest.mark.stack

SHIPPED = Path(__file__).parents[3] / "infra" / "ondemand" / "jobcast.conf"
MODULES = "mpm_event authn_core authn_file auth_basic authz_core authz_user alias headers proxy proxy_http"
LOGINS = (ME, f"{THEM}@example.edu")


@pytest.fixture(scope="module")
def portal(live_site):
    if (apache := shutil.which("apache2", path=f"{os.environ['PATH']}:/usr/sbin")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Apache is not installed")
    modules, port = Path(apache).resolve().parents[1] / "lib" / "apache2" / "modules", free_port()
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)  # Started by root, Apache reads its passwords as another user.
        hashed = base64.b64encode(hashlib.sha1(b"secret").digest()).decode()
        (folder / "users").write_text("".join(f"{login}:{{SHA}}{hashed}\n" for login in LOGINS))
        filled = SHIPPED.read_text().replace("PORTAL_TOKEN", live_site.tokens["portal"])
        filled = filled.replace("http://127.0.0.1:3000", live_site.url).replace(
            "# RequestHeader", "RequestHeader"
        )
        lines = [
            *(f"LoadModule {module}_module {modules}/mod_{module}.so" for module in MODULES.split()),
            *(f"Listen 127.0.0.1:{port}", "ServerName 127.0.0.1", "User nobody", "Group nogroup"),
            *("PidFile pid", "ErrorLog errors", "DefaultRuntimeDir ."),
            filled.replace("openid-connect", "Basic\nAuthName portal\nAuthUserFile users"),
        ]
        (folder / "apache.conf").write_text("\n".join(lines))
        command = [apache, "-d", folder, "-f", "apache.conf", "-DFOREGROUND"]
        with subprocess.Popen(command, start_new_session=True) as server:
            try:
                eventually(lambda: server.poll() is not None or get(f"http://127.0.0.1:{port}"), 30)
                assert server.poll() is None
                yield f"http://127.0.0.1:{port}/jobcast"
            finally:
                server.terminate()


def get(address, login=ME, **options):
    with suppress(httpx.ConnectError):
        auth = login and (login, "secret")
        return httpx.get(address, auth=auth, follow_redirects=True, timeout=120, trust_env=False, **options)


def test_each_user_sees_their_own_jobs_whatever_their_browser_claims(portal):
    address = f"{portal}/jobs?site={SITE}"
    assert owners_in(get(address).text) == {MY_NUMBER}
    assert owners_in(get(address, headers={USER_HEADER: THEM}).text) == {MY_NUMBER}
    assert owners_in(get(address, LOGINS[1]).text) == {THEIR_NUMBER}
    assert get(address, None, headers={USER_HEADER: THEM}).status_code == 401


def test_every_link_and_form_stays_under_the_prefix(portal):
    home = get(portal)
    pages = [
        home,
        get(f"{portal}/queue?site={SITE}"),
        get(f"{portal}/no/such/page", headers={"Accept": "text/html"}),
    ]
    for page in pages:
        found = re.findall(r'(?:href|src|action)="([^"]*)"', page.text)
        addresses = {urljoin(str(page.url), unescape(address)) for address in found}
        assert addresses
        assert [address for address in addresses if not address.startswith(f"{portal}/")] == []
        assert all(get(address).is_success for address in addresses if "/static/" in address)
    assert ME in home.text


def test_a_form_is_taken_from_the_portals_own_pages_alone(portal):
    def send(origin):
        form = {"script": "#!/bin/sh\n#SBATCH -n 8 -t 60\n"}
        options = {"auth": (ME, "secret"), "headers": {"Origin": origin}, "timeout": 120, "trust_env": False}
        return httpx.post(f"{portal}/plan?site={SITE}", data=form, **options).status_code

    assert send(portal.removesuffix("/jobcast")) == 200
    assert send("http://elsewhere.example") == 403
