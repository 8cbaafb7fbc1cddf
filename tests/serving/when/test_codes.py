import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.serving.when.codes import known_code, sentence


@pytest.mark.parametrize(
    ("said", "words"),
    [
        ("QOSMaxJobsPerUserLimit", "Its user is at the limit on running jobs"),
        ("QOSMaxGRESPerUser", "Its user is at the limit on GPUs"),
        ("QOSGrpMemLimit", "Its QOS is at the limit on memory"),
        ("MaxCpuPerAccount", "Its account is at the limit on CPUs"),
        ("AssocGrpNodeLimit", "Its account or user is at the limit on nodes"),
        ("AssocMaxJobsLimit", "at the limit on running jobs"),
        ("AssocGrpBillingMinutes", "too little of its budget for billing units"),
        ("AssocGrpCPURunMinutesLimit", "the time that running jobs may still hold CPUs"),
        ("MaxMemoryRunMinsPerUser", "Its user is at the limit on the time"),
        ("QOSMaxWallDurationPerJobLimit", "more run time than its QOS allows for one job"),
        ("AssocMaxMemPerNode", "more memory than its account allows for one node"),
        ("QOSMinCpuNotSatisfied", "has a minimum for CPUs"),
        ("Licenses", "waits for a licence"),
        ("ReqNodeNotAvail, UnavailableNodes:c[1-3]", "down, drained or reserved"),
        ("ReqNodeNotAvail,_Reserved_for_maintenance", "before a maintenance begins"),
        ("ReqNodeNotAvail, May be reserved for other job", "kept for a job of higher priority"),
        ("JobHeldAdmin", "until an administrator releases it"),
        ("launch failed requeued held", "could not be launched"),
        ("Job held by ada on Mon Mar 3", "It is held."),
        ("Not Running: User ada has reached queue limit on running jobs", "A limit of its user"),
    ],
)
def test_a_reason_becomes_a_sentence(said, words):
    assert words in sentence(said)
    assert "ada" not in sentence(said)


@pytest.mark.parametrize("said", ["", "None", "Priority", "Resources", "AdaLovelace", "Max"])
def test_a_turn_in_the_queue_and_an_unknown_reason_have_no_sentence(said):
    assert sentence(said) is None


@given(st.sampled_from(["", "QOSGrpCpuLimit ", "ReqNodeNotAvail, ", "QOS", "held by "]), st.text(max_size=20))
def test_nothing_but_a_known_code_is_repeated(before, after):
    said = f"{before}Zelda{after}"
    assert "zelda" not in f"{sentence(said)} {known_code(said)}".lower()
