import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.schedulers.slurm import priority
from jobcast.schedulers.slurm.priority import fair_shares, priority_of
from jobcast.settings.forecast import Priority
from support.slurm.commands import slurm_whose

CONFIG = {
    "AccountingStorageType": "accounting_storage/slurmdbd",
    "PriorityType": "priority/multifactor",
    "PriorityWeightAge": "1000",
    "PriorityWeightFairShare": "9000",
    "PriorityMaxAge": "1-00:00:00",
    "PriorityDecayHalfLife": "00:00:00",
}
SSHARE = """root|||0.000000|
 root|root|1|0.250000|1.000000
 sci||3|0.750000|
  chem||parent|0.750000|
   chem|ann|1|0.500000|0.400000
  phys||1|0.500000|
   phys|bo|parent|0.500000|0.200000
   phys|ann|1|0.200000|nan
"""
OWNERS = {("chem", "ann"), ("phys", "ann"), ("phys", "bo"), ("phys", "cy")}


def test_weights_count_only_where_slurm_uses_them():
    assert priority_of(CONFIG) == Priority(
        age_weight=1000, max_age_seconds=86_400, fair_share_weight=9000, half_life_seconds=0
    )
    assert priority_of(CONFIG | {"PriorityType": "priority/basic"}) == Priority()
    assert priority_of(CONFIG | {"AccountingStorageType": "(null)"}).fair_share_weight == 0
    assert priority_of(CONFIG | {"PriorityMaxAge": "00:00:00"}).age_weight == 0


@pytest.mark.parametrize(
    ("flags", "shares"), [("", [0.375, 0.375, 0.075]), ("NO_FAIR_TREE", [0.5, 0.5, 0.2])]
)
def test_a_share_is_of_the_whole_cluster(tmp_path, flags, shares):
    slurm = slurm_whose(tmp_path, "sshare", f"printf '{SSHARE}'")
    found = fair_shares(slurm, {"PriorityFlags": flags}, OWNERS)
    assert [(each.account, each.user, each.factor) for each in found] == [
        *(("chem", "ann", 0.4), ("phys", "bo", 0.2), ("phys", "ann", None)),
    ]
    assert [each.share for each in found] == pytest.approx(shares)


@pytest.mark.parametrize(
    ("program", "does"), [("other", ""), ("sshare", "exit 1"), ("sshare", "exec sleep 60")]
)
def test_there_are_no_shares_if_sshare_is_missing_fails_or_hangs(tmp_path, monkeypatch, program, does):
    monkeypatch.setattr(priority, "_SSHARE_SECONDS", 0.1)
    assert fair_shares(slurm_whose(tmp_path, program, does), CONFIG, OWNERS) == []


@given(
    st.lists(
        st.lists(
            st.sampled_from(["", "a", " a", "   a", "parent", "0.5", "inf", "-1"]), min_size=4, max_size=6
        )
    )
)
def test_any_output_gives_fractions_or_unknowns(rows):
    for _, _, *values in priority._associations("\n".join(map("|".join, rows)), is_fair_tree=True):
        assert all(value is None or 0 <= value <= 1 for value in values)
