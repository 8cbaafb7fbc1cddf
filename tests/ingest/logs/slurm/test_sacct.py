import pytest

from jobcast.errors import InputError
from jobcast.ingest import source as source_module
from support.inputs import T0, has, read, sacct


def test_a_job_keeps_its_steps_and_lines_across_blocks(monkeypatch):
    rows = [
        row
        for n in range(9)
        for row in ({"JobID": n, "JobName": "a\nb|c"}, {"JobID": f"{n}.0", "MaxRSS": n + 1})
    ]
    chunks = source_module.Source.chunks
    monkeypatch.setattr(source_module, "BLOCK_CHARACTERS", 50)
    monkeypatch.setattr(
        source_module.Source, "chunks", lambda self, size=31, **rest: chunks(self, size, **rest)
    )
    result = read(sacct(*rows))
    assert not result.faults and len(result.batches) > 3
    assert result.table[["name", "mem_max_bytes"]].to_numpy().tolist() == [
        ["a\nb|c", n + 1] for n in range(9)
    ]


@pytest.mark.parametrize("delimiter", ["|", "\x1f", "\t", ";", ",", "^|^", "@@", "||"])
@pytest.mark.parametrize("trailing", [False, True])
@pytest.mark.parametrize("header", [True, False])
def test_any_delimiter_with_or_without_a_header(delimiter, trailing, header):
    row = {"ReqTRES": "cpu=2,mem=1G", "AllocTRES": "cpu=4,mem=1G", "Comment": "", "Partition": "p"}
    lines = [
        line + (delimiter if trailing else "") + "\n" for line in sacct(row, delimiter=delimiter).splitlines()
    ]
    columns = None if header else sacct(row).splitlines()[0].lower().split("|")
    job = read("".join(lines if header else lines[1:]), columns=columns).job
    has(job, job_id="7", name="run", cpus=2, allocated_cpus=4, queue="p", end=T0 + 70)


def test_exports_laid_end_to_end_and_saved_by_a_spreadsheet():
    assert list(read("Jobs of May\n\n" + sacct({"JobID": 1}) + "\n" + sacct({"JobID": 2})).jobs) == ["1", "2"]
    has(read(sacct({"JobName": '"a,""b"'}, delimiter=",")).job, name='a,"b')


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("JobID|JobName|State\n1|a|FAILED\n", "no Submit column"),
        ("JOBID   NAME   SUBMIT_TIME\n7  run  5\n", "fixed-width columns"),
        ("JOBID|STATE|TIME_LIMIT\n1|PENDING|5:00\n", "no SUBMIT_TIME column"),
        ('{"jobs": [], "last_backfill": 0, "errors": [{"error": "down"}]}', "answered with an error"),
    ],
)
def test_what_an_export_lacks_is_named(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)
