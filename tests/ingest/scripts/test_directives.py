import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.errors import InputError
from jobcast.ingest.logs.slurm.hostlists import hosts
from jobcast.ingest.scripts.directives import read_directives, script_request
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


def asked(scheduler, lines, unit=None):
    """`lines` are parted by `|`."""
    directives = "".join(f"#{scheduler} {line}\n" for line in lines.split("|"))
    return script_request(f"#!/bin/bash\n{directives}./work\n", "job.sh", unit)


def reads(request, expected):
    assert {name: request.columns.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("--gres=gpu:2|--cpus-per-gpu=8|-n 2", {"cpus": 16, "gpus": 2}),
        ("--gpus-per-task=1 -n 2 --cpus-per-gpu=4 --mem-per-gpu=1G", {"cpus": 8, MEMORY: 2 * GIB}),
        ("-N 2 --gpus-per-node=a100:4 --cpus-per-gpu 3", {"cpus": 24, "gpus": 8}),
        ("--gpus=2|--ntasks-per-gpu=4", {"cpus": 8}),
        ("--tres-per-task=cpu=4,gres/gpu=1|-n 2", {"cpus": 8, "gpus": 2}),
        ("-n 20|--ntasks-per-node=8|--mem=1G", {"nodes": 3, "cpus": 20, MEMORY: 3 * GIB}),
        ("--gpus=8|--gpus-per-node=4|--mem=1G", {"nodes": 2, MEMORY: 2 * GIB}),
        ("-w c[1-2,5],g1|--mem=1G -c 2", {"nodes": 4, "cpus": 8, MEMORY: 4 * GIB}),
        ("-w c[1-3]|-N 1", {"nodes": 1}),
        ("--nodelist=./hosts.txt", {"nodes": 1}),
        ("--task=8|-N 2", {"cpus": 16}),
        ("--ntasks-per-no 4 --nodes=2 --cpus-per-t=2 --mem-per-c=1G", {"cpus": 16, MEMORY: 16 * GIB}),
        ("--part=gpu --acco=phys --ch /w --qo=high", {"queue": "gpu", "account": "phys", "workdir": "/w"}),
        ("--ntask=4 --tim=30 --dep=afterok:7", {"cpus": 4, TIME: 1800, "dependency": "afterok:7"}),
        ("--time=30|--time-m=5 --mem=1G --mem-b=local", {TIME: 1800, MEMORY: GIB}),
        ("--job-name=a|--job b|-n 2 --ntasks=3", {"name": "b", "cpus": 3}),
        ("-Hn4 -vN2", {"cpus": 4, "nodes": 2}),
        ("--exclusive -N 2 --comment -n4 -J -x", {"nodes": 2, "cpus": 2, "name": "-x"}),
        ("--gres=gpumem:20G,gpu:a100:2,gpu_mig:3", {"gpus": 2}),
        ("--gres=gpu:1g.5gb", {"gpus": 1}),
        ("--gres=gpumem:20G", {"gpus": None}),
        *((f"-t {zero}", {TIME: None}) for zero in ("0", "00:00", "0-0", "0-00:00:00", "-1", "infinite")),
        ("--time=1:00:00#one hour -n 4|--mem=4G#it's small", {TIME: 3600, "cpus": 1, MEMORY: 4 * GIB}),
        ("#-n 4|## -n 5||-p gpu#,cpu", {"cpus": 1, "queue": "gpu"}),
        (r"-J a\#b -A 'c#d'#e", {"name": "a#b", "account": "c#d"}),
    ],
)
def test_sbatch(lines, expected):
    request = asked("SBATCH", lines)
    reads(request, expected)
    assert request.notes == ()


@pytest.mark.parametrize(
    ("scheduler", "lines", "expected"),
    [
        ("PBS", "-l mppwidth=48,mppnppn=12|-l mppdepth=2", {"cpus": 96, "nodes": 4}),
        ("PBS", "-l nodes=2:ppn=4|-l gpus=2", {"cpus": 8, "gpus": 4}),
        ("PBS", "-lnodes=2:ppn=4:gpus=1:exclusive_process", {"cpus": 8, "gpus": 2}),
        ("PBS", "-l ncpus=4,ngpus=1", {"cpus": 4, "gpus": 1}),
        ("PBS", "-l nodes=2:ppn=4#excl,walltime=10:00# short", {"cpus": 8, TIME: 600}),
        ("PBS", "-l nodes=1:ppn=4, walltime = 1:00:00 mem=1gb -q a", {"cpus": 4, TIME: 3600, MEMORY: GIB}),
        ("PBS", "-l walltime=00:00:00|# nothing", {TIME: None}),
        ("PBS", "-W depend=afterok:1,afterany:2,umask=22", {"dependency": "afterok:1,afterany:2"}),
        ("OAR", "-l nodes=2 /core=4 , walltime=1:30 -n a", {"cpus": 8, TIME: 5400, "name": "a"}),
        ("OAR", """-l "{gpu='YES' and mem>4}/host=2/gpu=2, walltime=2\"""", {"gpus": 4, TIME: 7200}),
        ("OAR", "-l walltime=3|--resource /nodes=2/gpudevice=1", {"gpus": 2, TIME: 10_800}),
        ("OAR", "-l core=8,walltime=1|-l core=4,walltime=2", {"cpus": 8, TIME: 3600}),
        ("OAR", "--proj=phys --nam a -l walltime=0:0:0", {"account": "phys", "name": "a", TIME: None}),
        ("BSUB", "-n4 -W1:30 -qlong -Jrun -M2GB", {"cpus": 4, TIME: 5400, "queue": "long", MEMORY: 2 * GIB}),
        ("BSUB", '-n 8|-R"span[ptile=4]"|-R rusage[ngpus_physical=2]', {"nodes": 2, "gpus": 4}),
        ("BSUB", '-n 8 -gpu "num=1/task"', {"gpus": 8}),
        ("BSUB", "-n 8 -R span[hosts=1] rusage[mem=1GB] -gpu -", {"nodes": 1, "gpus": 1, MEMORY: GIB}),
        ("BSUB", "-W 60 -We 5 -Jd text -wa URG -nnodes 2", {TIME: 3600, "name": None, "dependency": None}),
        ("BSUB", "-W 0:00|-n 16# ranks", {TIME: None, "cpus": 16}),
    ],
)
def test_other_schedulers(scheduler, lines, expected):
    request = asked(scheduler, lines)
    reads(request, expected)
    assert request.notes == ()


@pytest.mark.parametrize(
    "line", ["-M 8", "-M8", "-R rusage[mem=8]", '-R "select[mem>9] rusage[tmp=1, mem=8]"']
)
def test_lsf_memory_with_no_unit_is_in_the_sites_unit_or_unknown(line):
    reads(asked("BSUB", line, "GB"), {MEMORY: 8 * GIB})
    reads(asked("BSUB", line, "KB"), {MEMORY: 8192})
    unknown = asked("BSUB", line)
    reads(unknown, {MEMORY: None})
    assert "ingest.lsf_memory_unit" in unknown.notes[0]


@pytest.mark.parametrize(
    ("scheduler", "line", "unknown"),
    [
        *(("SBATCH", f"--time={value}", TIME) for value in ("soon", "", "$T", "90m", "none", "9" * 400)),
        *(("SBATCH", line, "cpus") for line in ("-n -4", "-c {threads}", "--ntasks", "--cpus=4", '-n "4')),
        *(("SBATCH", line, MEMORY) for line in ("--mem-per-cpu=MAX", "--mem=${M}G", "--mem-per=1G")),
        ("SBATCH", "-N $NODES --mem=1G", MEMORY),
        ("SBATCH", "--gpus=all", "gpus"),
        ("SBATCH", "--gres=gpu:$N", "gpus"),
        ("PBS", "-l select=1:ncpus=x", "cpus"),
        ("PBS", "-l nodes=${N}:ppn=4", "cpus"),
        ("PBS", "-l select=$N:ncpus=4", "cpus"),
        ("PBS", "-l mem=lots", MEMORY),
        ("PBS", "-l walltime=HH:MM:SS", TIME),
        ("OAR", "-l core=$N", "cpus"),
        ("OAR", "-l core=1,walltime=long", TIME),
        ("BSUB", "-n NCPU", "cpus"),
        ("BSUB", "-M lots", MEMORY),
        ("BSUB", "-R rusage[mem=$MEM]", MEMORY),
        ("BSUB", "-gpu num=$N", "gpus"),
    ],
)
def test_a_value_that_cannot_be_read_is_unknown_with_a_note_that_names_its_line(scheduler, line, unknown):
    request = asked(scheduler, f"{'-p' if scheduler == 'SBATCH' else '-q'} long|{line}")
    reads(request, {unknown: None, "queue": "long"})
    assert request.notes[0].startswith("job.sh, line 3: ")


def test_a_quote_that_is_not_closed_costs_no_other_value():
    request = asked("SBATCH", "-J it's -t 5")
    reads(request, {"name": "it's", TIME: 300})
    assert "quote" in request.notes[0]


def test_a_heterogeneous_job_is_read_as_its_first_component():
    request = asked("SBATCH", "-n 2 -t 5|hetjob|-n 30 -p gpu")
    reads(request, {"cpus": 2, TIME: 300, "queue": None})
    assert "first component" in request.notes[0]


@pytest.mark.parametrize(
    ("scheduler", "lines", "option", "per", "node_cpus", "node_gpus"),
    [
        ("SBATCH", "-c 4", None, None, 4, None),
        ("SBATCH", "--mem=MaxMemPerNode -N 1 -n 8 -G 2", "--mem", "node", 8, 2),
        ("SBATCH", "--mem-per-c=1G -N 2-4 --ntasks-per-node=8 -c 2", "--mem-per-cpu", "cpu", 16, None),
        ("SBATCH", "--mem-per-cpu=1G -n 32 --ntasks-per-node=8", "--mem-per-cpu", "cpu", 8, None),
        ("SBATCH", "--mem-per-cpu=1G -n 20 --ntasks-per-node=8", "--mem-per-cpu", "cpu", None, None),
        ("SBATCH", "--mem-per-cpu=1G -N 2 -n 8 --gres=gpu:2", "--mem-per-cpu", "cpu", None, 2),
        ("SBATCH", "--mem-per-cpu=1G -N 1-2 -n 8", "--mem-per-cpu", "cpu", None, None),
        ("SBATCH", "--mem-per-cpu=1G -n 8", "--mem-per-cpu", "cpu", None, None),
        ("SBATCH", "--mem-per-gpu=1G -N 2 -G 4 --cpus-per-gpu=2", "--mem-per-gpu", "gpu", None, None),
        ("SBATCH", "--mem-per-gpu=1G -N 2 --gres=gpu:4 --cpus-per-gpu=2", "--mem-per-gpu", "gpu", 8, 4),
        ("PBS", "-l nodes=1:ppn=4,pmem=1gb", "pmem", "cpu", 4, None),
        ("PBS", "-l nodes=2:ppn=4,mem=1gb", "mem", "job", None, None),
        ("PBS", "-l select=2:mem=1gb", "select", "other", None, None),
        ("BSUB", "-M 1GB", "-M", "other", None, None),
    ],
)
def test_the_form_in_which_memory_is_asked_for(scheduler, lines, option, per, node_cpus, node_gpus):
    request = asked(scheduler, lines)
    assert (request.memory_option, request.memory_per) == (option, per)
    assert (request.node_cpus, request.node_gpus or None) == (node_cpus, node_gpus)


_WORDS = """
-t -n -N -l -W -R -c -w -M -gpu --mem= --gres= --gpus= --ntasks-per-node= --n -- gpu select= nodes= walltime=
core= mem= rusage[ ptile= num= 0 7 1e999 nan \N{SUPERSCRIPT TWO}
"""


@given(
    st.sampled_from(["SBATCH", "PBS", "OAR", "BSUB"]),
    st.lists(st.sampled_from([*_WORDS.split(), *'  :,+-/"G#[]\\'])),
)
def test_no_line_refuses_a_script_or_gives_an_impossible_value(scheduler, words):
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


def test_an_indented_line_gets_a_note_that_sbatch_ignores_it():
    request = script_request("#!/bin/sh\n#SBATCH -n 2\n  #SBATCH -t 5\n", "job.sh")
    assert request.columns["requested_seconds"] == 300
    (note,) = request.notes
    assert note.startswith("job.sh, line 3: sbatch ignores")


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("#!/bin/sh\n" + "#SBATCH -n 1\n" * 320_000, 5_002),
        ("run\r" + "#BSUB -n 1\r" * 6_000, 5_002),
        (f"#PBS -N {'x' * 9_000}\n" * 400, 15),
    ],
    ids=["many", "after a command", "long"],
)
def test_too_many_directives_are_refused_at_the_line_that_passes_the_limit(script, line):
    with pytest.raises(InputError, match=f"line {line}: .*at most 5,000 directives, of 131,072 characters"):
        script_request(script, "job.sh")


def test_lines_that_the_scheduler_would_not_read_do_not_count_towards_the_limit():
    script = "#\n" * 40_000 + "#SBATCH -t 5 --mem=x\ncat <<END\n" + "#SBATCH -t 9\n" * 6_000
    request = script_request(script, "job.sh")
    assert request.columns[TIME] == 300
    assert request.notes[0].startswith("job.sh, line 40001: 'x'")


@pytest.mark.parametrize(
    ("nodelist", "nodes"),
    [("c[1-3],c[2-4]", 4), ("r[1-300]n[1-300],g1", 90_001), ("c[1-999999]", 1), (f"c[{'0' * 5_000}1-9]", 1)],
    ids=["repeats", "large", "too large", "too wide"],
)
def test_a_list_of_nodes_is_counted_without_keeping_their_names(nodelist, nodes):
    before = hosts.cache_info().misses
    assert read_directives(f"#SBATCH -w {nodelist}", "job.sh")["nodes"] == nodes
    assert hosts.cache_info().misses == before


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("#SBATCH -n 2 -J Hold", {}),
        ("#SBATCH --hold --begin=noon", {"hold": "", "begin": "noon"}),
        ("#SBATCH -HQ -b now+60 -a 1-9%2", {"hold": "", "begin": "now+60", "array": "1-9%2"}),
        ("#SBATCH -Hn2 -C skylake", {"hold": "", "nodes": "skylake"}),
        ("#SBATCH -JH -w c1", {"nodes": "c1"}),
        ("#PBS -h -a 1200 -J 1-9", {"hold": "", "begin": "1200", "array": "1-9"}),
        ("#BSUB -H -b 12:00 -J 'sweep[1-9]%2' -mig 5", {"hold": "", "begin": "12:00", "array": "1-9"}),
        ("#OAR --array 9 --hold", {"hold": "", "array": "9"}),
    ],
)
def test_what_bears_on_the_start_and_has_no_column(script, expected):
    assert script_request(script, "job.sh").conditions == expected
