from support.inputs import MIB, T0, has, read

SWF_HEADER = (
    "; UnixStartTime: 1700000000\n; MaxProcs: 64\n; Queue: 0 interactive\n; Queue: 2 - Besteffort jobs\n"
)


def swf(number, wait=5, status=1, queue=0, runtime=60):
    return f" {number} 10 {wait} {runtime} 4 30.5 1024 2 90 512 {status} 3 4 5 {queue} -1 -1 -1\n"


def test_swf_values():
    jobs = read(SWF_HEADER + swf(1) + swf(2, wait=-1, status=5, queue=2)).jobs
    has(jobs["1"], submit=T0 + 10, start=T0 + 15, end=T0 + 75, cpus=2, allocated_cpus=4, cpu_seconds=122)
    has(jobs["1"], mem_avg_bytes=4 * MIB, requested_memory_bytes=MIB, user="3", account="4", name="5")
    has(jobs["1"], queue="interactive", interactive=1, besteffort=0, dependency=None)
    has(jobs["2"], start=None, end=None, state="cancelled", interactive=0, besteffort=1)


def test_an_swf_log_with_no_waits_takes_them_as_zero_and_says_so():
    result = read(SWF_HEADER + swf(1, wait=-1))
    has(result.job, start=T0 + 10)
    assert "no wait times" in result.notes[0]


def test_parts_of_an_swf_job_are_not_jobs():
    result = read(
        SWF_HEADER + swf(1, status=2, runtime=9) + swf(1) + swf(1, status=3, runtime=51) + swf(2, status=2)
    )
    assert result.table[["job_id", "end"]].to_numpy().tolist() == [["1", T0 + 75], ["2", T0 + 75]]
    assert len(result.batches[0].folded) == 2
