"""The Lua hooks, in a real sbatch and a real slurmctld."""

import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pandas as pd
import pytest

from jobcast.client.jobcast_client import Client
from jobcast.pipeline.training.manual import promote_family
from support.sites import eventually, store
from support.slurm.checks.basics import run_client
from support.slurm.cluster import HOOKS
from support.slurm.site import LIGHT, LONG, PORT, await_records, await_state

SETTINGS = 'site = "live", deadline_seconds = 20, pause_seconds = 600, '
ADVICE = r"jobcast: a job like this runs \d+ s, .* --time=5 should be enough.*\n"
WASTEFUL = "#!/bin/sh\n#SBATCH -J fit -t 60 --mem=100M\ntrue\n"
GPU = "--partition=gpu", "--gres=gpu:1"
POLICY = """
function slurm_job_submit(job)
    if job.name == "forbidden" then return slurm.ERROR end
    job.comment = "ours"
    return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
"""
CONFIGLESS = """
SlurmctldParameters=enable_configless
CliFilterPlugins=lua
NodeName=far NodeHostname=head NodeAddr=127.0.0.1 Port=17103
PartitionName=cpu Nodes=far Default=YES
"""


@contextmanager
def hung_service(port):
    """Yields the connections that it has taken, and never answers one."""
    held = []

    def accept():
        with suppress(OSError):
            while True:
                held.append(listener.accept()[0])

    with socket.create_server(("127.0.0.1", port)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield held
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            for connection in held:
                connection.close()


class TestHooks:
    def test_the_hooks_advise_and_chain_with_the_sites_own(self, site, cluster):
        cluster.write("own.lua", POLICY)
        cluster.write("job.sh", LIGHT + '# "quoted" \\ \t\n')
        chained = f'write_comment = true, chain = "{cluster.folder}/own.lua"'
        cluster.set_hooks("job_submit.lua", "cli_filter.lua", settings=SETTINGS + chained)
        done = cluster.run("sbatch", "--hold", "job.sh")
        assert re.fullmatch(ADVICE, done.stderr)
        assert re.fullmatch(
            r"ours \[jobcast: runs \d+ s, .*\]", cluster.job(done.stdout.split()[-1], "Comment")
        )
        assert cluster.run("sbatch", "-J", "forbidden", "job.sh", check=False).returncode != 0
        printed = run_client("predict", cluster.folder / "job.sh")
        assert re.match(r"runtime: 0:00:0\d .*; ask for 0:05:00\n", printed)
        assert "\nreads: " in printed

    def test_sbatch_says_when_the_job_should_start_unless_that_would_mislead(self, site, cluster):
        def said(*options):
            done = cluster.run("sbatch", *options, "job.sh", check=False)
            cluster.run("scancel", "--user=root")
            return done.stderr

        def planned():
            return Client(f"http://127.0.0.1:{PORT}").plan("live", [{"user": "root", "script": LIGHT}])[
                "plans"
            ][0]

        # A model of waits needs some jobs that have waited.
        await_state(cluster, blocker := cluster.submit(LONG, "--ntasks=48"), "RUNNING")
        for _ in range(12):
            last = cluster.submit("#!/bin/sh\ntrue\n")
        time.sleep(2)
        assert cluster.job(last, "State") == "PENDING"
        cluster.run("scancel", blocker)
        await_records(cluster)
        site.poll()
        promote_family(site.home, "live", "wait", "last_wait")
        cluster.write("job.sh", LIGHT)
        cluster.set_hooks("cli_filter.lua", settings=SETTINGS)
        eventually(lambda: not planned()["little_evidence"])
        assert re.fullmatch(ADVICE + r"jobcast: it should start (at once|in \d min).*\n", said())
        assert "its first task should start" in said("--array=1-2")
        for options in (
            "--begin=now+1hour",
            "--dependency=singleton",
            "--hold",
            "--nodelist=c1",
            "--test-only",
        ):
            assert re.match(ADVICE + "(?!jobcast)", said(options)), options
        assert "should start" not in said("-n1", ":", "-n1")

        # Two nodes of three are to be serviced, so only a job of the command line's size is held up.
        soon = "reservation=soon start=now+30minutes duration=150 nodes=c[1-2] users=root flags=maint"
        cluster.run("scontrol", "create", "reservation", *soon.split())
        try:
            site.poll()
            eventually(lambda: not planned()["little_evidence"])
            assert re.search(r"it should start (at once|in \d min)", said())
            assert said("--ntasks=40").endswith(
                " --time=5 should be enough, and should start it 3 h sooner.\njobcast: it should start in 3 h.\n"
            )
        finally:
            cluster.run("scontrol", "delete", "reservation=soon")
            site.poll()

    def test_sbatch_warns_until_the_request_is_changed(self, site, cluster):
        def warnings(*options):
            said = cluster.run("sbatch", "--hold", *options, "job.sh").stderr
            return re.findall(r"jobcast: warning: \S+ of your last 8 jobs like this (\w+ \w+)", said)

        # A real time-out takes over a minute, so Slurm's records of two real jobs are given other endings.
        ids = [cluster.submit(WASTEFUL), cluster.submit(WASTEFUL, *GPU)]
        await_records(cluster)
        site.poll()
        plain, with_gpu = map(site.job, ids)
        endings = [(plain, {"state": "timeout"}), (with_gpu, {"state": "out_of_memory", "gpu_peak_share": 0})]
        jobs = []
        for job, ending in endings:
            for hours in range(2, 18, 2):
                began = job["submit"] - 3600 * hours
                times = {"submit": began, "eligible": began, "start": began, "end": began + 3500}
                well = {"state": "completed", "gpu_peak_share": 0.9 if job["gpus"] else None}
                jobs.append(dict(job) | times | (well if hours == 16 else ending))
        store(site.home, "warned", pd.DataFrame(jobs))
        cluster.write("job.sh", WASTEFUL)
        assert "warning: 7 of your last 8" in run_client("predict", cluster.folder / "job.sh", site="warned")
        for hook in "cli_filter.lua", "job_submit.lua":
            cluster.set_hooks(hook, settings=SETTINGS + 'site = "warned", tell_user = true')
            assert warnings() == ["hit the"]
            assert warnings("--time=61") == []
            assert warnings(*GPU) == ["ran out", "left the"]
            assert warnings(*GPU, "--mem=200M") == ["left the"]

    def test_a_very_long_script_is_submitted_whole_and_pauses_no_hook(self, site, cluster):
        cluster.set_hooks("job_submit.lua", "cli_filter.lua", settings=SETTINGS + "write_comment = true")
        for filler in "# d\u00e9j\u00e0 vu\n" * 250_000, "#" * 3_000_000 + "\n":
            cluster.write("job.sh", LIGHT + filler)
            done = cluster.run("sbatch", "--hold", "job.sh")
            job_id = done.stdout.split()[-1]
            assert done.stderr.startswith("jobcast: a job like this runs")
            assert cluster.job(job_id, "Comment").startswith("[jobcast: runs")
            assert cluster.run("scontrol", "write", "batch_script", job_id, "-").stdout.endswith(filler)
            cluster.run("scancel", job_id)

    def test_an_edit_to_the_sites_own_script_applies_at_once_unless_it_is_broken(self, site, cluster):
        def comment_under(policy):
            cluster.write("own.lua", policy)
            return cluster.job(cluster.submit(LIGHT, "--hold"), "Comment")

        cluster.write("own.lua", POLICY)
        cluster.set_hooks("job_submit.lua", settings=f'{SETTINGS} chain = "{cluster.folder}/own.lua"')
        assert comment_under(POLICY) == "ours"
        assert comment_under(POLICY.replace("ours", "edited")) == "edited"
        assert comment_under("function slurm_job_submit(") == "edited"

    def test_a_hook_that_loads_jobcast_lua_as_a_library_is_told_no(self, cluster):
        """Version 0.1's hooks do. They survive an error, but not a file that loads and gives no library."""
        cluster.write("jobcast.lua", (HOOKS / "jobcast.lua").read_text())
        cluster.set_hooks()
        loading = f'io.stderr:write(tostring(select(2, pcall(dofile, "{cluster.folder}/jobcast.lua"))))\n'
        cluster.write("cli_filter.lua", loading + (cluster.folder / "cli_filter.lua").read_text())
        cluster.write("job.sh", LIGHT)
        assert "under the name cli_filter.lua" in cluster.run("sbatch", "--hold", "job.sh").stderr

    def test_a_node_without_files_of_its_own_gets_the_advice(self, site, cluster):
        if cluster.version < "23":
            pytest.skip("configless Slurm ships cli_filter.lua only in later versions")
        cluster.write("job.sh", LIGHT)
        cluster.set_hooks("cli_filter.lua", settings=SETTINGS)
        # Until it has a configuration, slurmd looks for munged in the usual place.
        cluster.run("mkdir", "/run/munge")
        cluster.run("ln", "-s", cluster.folder / "munge.socket", "/run/munge/munge.socket.2")
        with cluster.another("configless", CONFIGLESS, "cli_filter.lua", "cgroup.conf") as conf:
            fetching = "env", "-u", "SLURM_CONF", "slurmd", "-D", "-N", "far", "--conf-server=127.0.0.1:6830"
            cache = conf.parent / "spool" / "conf-cache"
            cluster.start("far", *fetching, ready=f"test -s {cache}/cli_filter.lua -a -s {cache}/slurm.conf")
            try:
                done = cluster.run("env", f"SLURM_CONF={cache}/slurm.conf", "sbatch", "--hold", "job.sh")
            finally:
                cluster.stop("far")
        assert re.fullmatch(ADVICE, done.stderr)

    @pytest.mark.parametrize("hook", ["job_submit.lua", "cli_filter.lua"])
    def test_with_the_service_hung_or_down_every_job_is_accepted_and_few_wait(self, cluster, hook):
        """Waiting is counted in connections left hanging; `benchmarks/slurm_hooks.py` times it."""
        settings = 'site = "live", deadline_seconds = 2, pause_seconds = 600, port = 3999'
        cluster.write("job.sh", LIGHT)

        def submit_30():
            with ThreadPoolExecutor(30) as pool:
                accepted = pool.map(lambda _: cluster.run("sbatch", "--hold", "job.sh").stdout, range(30))
            assert len(set(accepted)) == 30

        cluster.set_hooks(hook, settings=settings)
        with hung_service(3999) as held:
            submit_30()
            # In the controller calls take turns, so only the first may wait. Each sbatch waits side by side.
            asked = eventually(lambda: len(held))
            assert asked == 1 if hook == "job_submit.lua" else asked <= 30
            submit_30()
            assert len(held) == asked
        (cluster.folder / ".jobcast-paused").unlink(missing_ok=True)
        cluster.set_hooks(hook, settings=settings)
        submit_30()
