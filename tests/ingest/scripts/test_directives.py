from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.errors import InputError
from jobcast.ingest.scripts.directives import read_directives
from jobcast.pipeline.predict import job_of_script

GIB = 2**30
TIME, MEMORY = "requested_seconds", "requested_memory_bytes"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("#SBATCH -t 90", {TIME: 5400, "cpus": 1}),
        ("#SBATCH -t10:30", {TIME: 630}),
        ("#SBATCH --time 1-12", {TIME: 129_600}),
        ("#SBATCH --time=2-01:02:03 # it's two days", {TIME: 176_523}),
        ("#SBATCH --time=UNLIMITED --mem=0", {TIME: None, MEMORY: None}),
        ("#SBATCH -t 5\n#SBATCH --time=6", {TIME: 360}),
        ("#SBATCH -N 2-4 --ntasks-per-node=8 -c 2 --mem=4G", {"nodes": 2, "cpus": 32, MEMORY: 8 * GIB}),
        ("#SBATCH -n 4 --mem-per-cpu=512 --exclusive -p gpu", {MEMORY: 2 * GIB, "queue": "gpu"}),
        ("#SBATCH -N2 --gres=gpu:a100:4,tmp:9", {"gpus": 8}),
        ('#SBATCH -J "run #1" -A phys -q high', {"name": "run #1", "account": "phys", "qos": "high"}),
        ("##SBATCH -t 5\n#SBATCH -n 2\necho\n#SBATCH -t 9", {TIME: None, "cpus": 2}),
        (
            "#PBS -l select=2:ncpus=8:mem=4gb+1:ncpus=1,walltime=48:00:00",
            {"cpus": 17, "nodes": 3, MEMORY: 8 * GIB},
        ),
        ("#PBS -l nodes=2:ppn=4\n#PBS -l pmem=1gb -N x -q long", {"cpus": 8, MEMORY: 8 * GIB, "name": "x"}),
        ("#PBS -l walltime=10:00", {TIME: 600}),
        ("#OAR -l {mem>4}/nodes=2/core=6,walltime=2:30", {"cpus": 12, "nodes": 2, TIME: 9000}),
        (
            "echo\n#OAR -t besteffort -n sweep -l host=BEST",
            {"besteffort": True, "name": "sweep", "nodes": None},
        ),
        (
            '#BSUB -n 16 -W 1:30 -J "a[1-9]" -R "span[ptile=8] rusage[mem=2GB]"',
            {"nodes": 2, TIME: 5400, "name": "a", MEMORY: 2 * GIB},
        ),
        ('#BSUB -W 45 -gpu "num=2:mode=shared"', {TIME: 2700, "gpus": 2}),
    ],
)
def test_directives(lines, expected):
    found = read_directives(f"#!/bin/bash\n{lines}\nsrun work\n", "job.sh")
    assert {name: found.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    "line", ["#SBATCH --time=soon", "#SBATCH -n -4", "#SBATCH -J 'open", "#PBS -l select=1:ncpus=x"]
)
def test_a_bad_value_names_its_line(line):
    with pytest.raises(InputError, match=r"^job\.sh, line 3: "):
        read_directives(f"#!/bin/bash\n\n{line}\n", "job.sh")


_WORDS = (
    "-t -n -N -l -W -R -c --mem= --gres= gpu select= nodes= walltime= core= mem= rusage[ ptile= 0 7 1e999 nan"
)


@given(
    st.sampled_from(["SBATCH", "PBS", "OAR", "BSUB"]),
    st.lists(st.sampled_from([*_WORDS.split(), *' :,+-/"G'])),
)
def test_any_line_gives_columns_or_a_clear_error(scheduler, words):
    with suppress(InputError):
        found = read_directives(f"#{scheduler} {''.join(words)}", "job.sh")
        assert all(isinstance(value, str) or value >= 0 for value in found.values())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_script_saved_on_windows_reads_the_same(tmp_path, encoding):
    text, path = "#!/bin/bash\n#SBATCH -J donn\u00e9es -t 5\nrun\n", tmp_path / "job.sh"
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    job = job_of_script(path, "ann")
    assert (job["name"], job[TIME], job["script"]) == ("donn\u00e9es", 300, text)


def test_a_script_with_mixed_encodings_reads_as_ingest_stores_it(tmp_path):
    (path := tmp_path / "job.sh").write_bytes("echo \u00e9 ".encode() + "\u20ac\n".encode("cp1252"))
    assert job_of_script(path, "ann")["script"] == "echo \u00e9 \u20ac\n"


@pytest.mark.parametrize("content", [b"", b" \n", b"\x7fELF\2\1\1\0\0\0", b"\1\0\2\0" * 50])
def test_an_empty_or_binary_file_is_no_script(tmp_path, content):
    (path := tmp_path / "job.sh").write_bytes(content)
    with pytest.raises(InputError, match="not a text file"):
        job_of_script(path, "ann")
