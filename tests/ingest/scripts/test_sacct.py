import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.errors import InputError
from jobcast.ingest import limits
from jobcast.ingest.scripts.sacct import RULE, asked_scripts
from support.inputs import ingest, read, sacct, stored

FIXTURES = Path(__file__).parents[2] / "fixtures" / "scripts"

# What follows each script: Slurm 22.05 adds a newline, and 24.11 and 26.05 nothing.
VERSIONS = pytest.mark.parametrize("gap", ["\n", ""], ids=["22.05", "24.11"])


def heading(job):
    return f"Batch Script for {job}\n{RULE}\n"


def printed(scripts, gap=""):
    return "".join(heading(job) + (script or "NONE\n") + gap for job, script in scripts.items())


def by_job(batches):
    rows = [batch.rows.dropna(subset="script") for batch in batches]
    return {job: script for part in rows for job, script in part[["monitor_id", "script"]].to_numpy()}


def asked(scripts, ids, gap="", calls=None):
    @contextmanager
    def ask(some):
        if calls is not None:
            calls.append(some)
        theirs = {job: text for job, text in scripts.items() if job.replace("+", "_").split("_")[0] in some}
        with tempfile.TemporaryFile() as output:
            output.write(printed(theirs, gap).encode())
            output.seek(0)
            yield output

    return by_job(asked_scripts(ids, ask))


def test_each_job_of_slurm_24_11_gets_its_own_script(home):
    ingest(home, sacct(*({"JobID": job} for job in (101, 102, 103))))
    ingest(home, (FIXTURES / "scripts-24.11.txt").read_text())
    assert stored(home)["script"].tolist() == [f"#!/bin/bash\n./program_{job}\n" for job in (101, 102, 103)]


@VERSIONS
def test_every_kind_of_job_and_of_last_line(gap):
    scripts = {"1": "#!/bin/sh\nno newline", "2": "#!/bin/sh\nblank\n\n\n", "3": None, "4": "#!/bin/sh"}
    scripts |= {"8+0": "#!het", "8+1": "#!het", "6_0": "#!a\n", "6_[1-9:2%2]": "#!a\n", "7_[0,2,4...]": "#!b"}
    assert by_job(read(printed(scripts, gap)).batches) == {
        "1": "#!/bin/sh\nno newline\n",
        "2": "#!/bin/sh\nblank\n",
        "4": "#!/bin/sh\n",
        "8+0": "#!het\n",
        "8+1": "#!het\n",
        "6_0": "#!a\n",
        "6": "#!a\n",
        "7": "#!b\n",
    }


@VERSIONS
def test_a_heading_that_no_script_follows_is_part_of_the_script(gap):
    scripts = {"1": f"#!/bin/sh\ncat <<X\n{heading(999)}X\n", "2": "#!/bin/sh\n"}
    assert by_job(read(printed(scripts, gap)).batches) == scripts


def test_a_file_that_ends_at_a_heading_gives_it_to_no_script():
    assert by_job(read(printed({"1": "#!a"}) + heading(2)).batches) == {"1": "#!a\n"}


@VERSIONS
@pytest.mark.parametrize("named", ["2", "4"])
@pytest.mark.parametrize("text", ["#!other\n", "NONE\n"])
def test_a_job_that_another_script_names_gets_no_script_and_is_reported(gap, named, text):
    scripts = {"1": "#!1\n", "2": "#!2\n", "3": f"#!3\n\n{heading(named)}{text}", "4": "#!4\n"}
    found = read(printed(scripts, gap))
    assert by_job(found.batches) == {job: f"#!{job}\n" for job in scripts if job != named}
    (reason,) = found.faults.values()
    assert "Export this job's script alone" in reason


def test_a_file_whose_first_heading_is_damaged_is_refused():
    with pytest.raises(InputError, match="begins 'Batch Script for ID'"):
        read(printed({"x": "#!1\n", "2": "#!2\n"}), format="scripts")


def test_the_first_heading_is_always_real():
    found = read(printed({"1": "#!1\n", "2": f"#!2\n{heading(1)}#!other\n"}))
    assert by_job(found.batches) == {"1": "#!1\n", "2": "#!2\n"}


def test_exports_that_overlap_agree():
    found = read(printed({"1": "#!1\n", "2": "#!2"}) + printed({"2": "#!2", "3": "#!3\n"}))
    assert by_job(found.batches) == {"1": "#!1\n", "2": "#!2\n", "3": "#!3\n"}
    assert not found.faults


def test_a_script_that_is_too_long_costs_only_its_own_job(monkeypatch):
    monkeypatch.setattr(limits, "SCRIPT_CHARACTERS", 200)
    found = read(printed({"1": "#!1\n" + "x\n" * 200 + "x", "2": "#!2\n"}))
    assert by_job(found.batches) == {"2": "#!2\n"}
    assert list(found.faults) == [1]


def test_ordinary_scripts_are_asked_for_once():
    scripts, calls = {"1": "#!1", "2": None, "3_0": "#!3", "3_[1-2]": "#!3", "4+0": "#!4", "4+1": "#!4"}, []
    found = asked(scripts, ["1", "2", "3", "4", "5", "6"], calls=calls)
    assert found == {"1": "#!1\n", "3_0": "#!3\n", "3": "#!3\n", "4+0": "#!4\n", "4+1": "#!4\n"}
    assert len(calls) == 1


def test_a_heterogeneous_jobs_later_parts_never_get_what_sacct_prints_for_them():
    printout = printed({"8+0": "#!ours", "8+1": "#!theirs", "20+1": "#!theirs"}, "")
    assert by_job(read(printout).batches) == {"8+0": "#!ours\n", "8+1": "#!ours\n"}


def test_a_job_that_accounting_does_not_have_gives_nothing():
    assert asked({}, ["1"]) == {}


def test_a_script_cannot_name_a_waiting_task_of_another_array():
    scripts = {"1": f"#!1\n{heading('2_1')}#!other\n", "2_[0-5]": "#!2\n"}
    assert asked(scripts, ["1", "2"]) == {"1": scripts["1"], "2": "#!2\n"}


_PIECES = ["\n", "run", "#!/bin/sh\n", "NONE\n", RULE, *map(heading, [1, 2, 3, 4, 99, "99_1", "98+1"])]


@given(
    st.lists(st.none() | st.lists(st.sampled_from(_PIECES), max_size=6), min_size=4, max_size=4),
    st.sampled_from(["", "\n"]),
)
def test_jobs_that_were_asked_for_get_their_whole_scripts_whatever_those_hold(pieces, gap):
    scripts = {str(job): own and f"#!{job}\n{''.join(own)}end" for job, own in enumerate(pieces, 1)}
    whole = {job: f"{script}\n" for job, script in scripts.items() if script}
    assert asked(scripts, list(scripts), gap) == whole
