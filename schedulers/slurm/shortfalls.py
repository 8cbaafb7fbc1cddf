"""What a site must be told about its Slurm."""

import getpass
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobcast.schedulers.slurm.controller import Slurm

# The kinds of PrivateData that describe the cluster. Fair shares come under usage.
_FORECAST_DATA = ("nodes", "partitions", "reservations", "usage")


def has_slurmdbd(config: Mapping[str, str]) -> bool:
    return "slurmdbd" in config.get("AccountingStorageType", "")


def keeps_scripts(config: Mapping[str, str]) -> bool:
    return "job_script" in config.get("AccountingStoreFlags", "")


def lacks_of(slurm: "Slurm") -> Iterator[str]:
    """What this cluster or this user cannot give, and what follows from that."""
    config, user, settings = slurm.config(), getpass.getuser(), slurm.settings
    if not has_slurmdbd(config):
        yield (
            "Slurm has no slurmdbd, so there is no history of past jobs. "
            "jobcast records jobs from the queue as they end."
        )
    if not keeps_scripts(config):
        yield "AccountingStoreFlags lacks job_script, so scripts are read only while a job is queued."
    if config.get("JobAcctGatherType", "none").endswith(("none", "(null)")):
        yield "JobAcctGatherType is not set, so Slurm measures no CPU, memory or IO use."
    if not _is_operator(slurm, user, config):
        hidden = ", or even see them" if "jobs" in config.get("PrivateData", "") else ""
        yield (
            f"{user} is not a Slurm operator, so it cannot read other users' scripts "
            f"or change their jobs{hidden}. {_how_to_allow(slurm, user, config)}"
        )
        if private := [kind for kind in _FORECAST_DATA if kind in config.get("PrivateData", "")]:
            yield f"PrivateData hides {', '.join(private)} from {user}, so start times are less accurate."
    if settings.licences != "off":
        if slurm.pool(settings.licence) is None:
            yield f"There is no licence {settings.licence}. Add Licenses={settings.licence}:100 to slurm.conf."
        if "bf_licenses" not in config.get("SchedulerParameters", ""):
            yield (
                "SchedulerParameters lacks bf_licenses, so jobs with little IO can keep "
                "an IO-heavy job waiting for ever."
            )


def cautions_of(slurm: "Slurm") -> Iterator[str]:
    """Side effects that a site may well accept, once it knows of them."""
    config = slurm.config()
    by_cgroup = config.get("JobAcctGatherType", "").endswith("cgroup")
    if by_cgroup and "no_file_cache" not in config.get("JobAcctGatherParams", "").lower():
        yield (
            "With jobacct_gather/cgroup, a job's memory includes its file cache, so memory advice can be "
            "too high. To leave the cache out, add JobAcctGatherParams=no_file_cache to slurm.conf."
        )
    if has_slurmdbd(config) and (holders := _wall_limits(slurm, config)):
        yield (
            'With limits = "on", a job whose time limit jobcast lowers is no longer held to GrpWall or to '
            f"a QOS's MaxWall: Slurm takes that limit as an operator's. They are set on {', '.join(holders)}."
        )


def _wall_limits(slurm: "Slurm", config: Mapping[str, str]) -> list[str]:
    holders = [f"QOS {name}" for name, *walls in slurm.listed("qos", "Name,GrpWall,MaxWall") if any(walls)]
    associations = slurm.listed("associations", "Account,GrpWall", f"cluster={config.get('ClusterName')}")
    holders += sorted({f"account {name}" for name, wall in associations if wall})
    return holders if len(holders) <= 5 else [*holders[:5], f"and {len(holders) - 5:,} more"]


def _how_to_allow(slurm: "Slurm", user: str, config: Mapping[str, str]) -> str:
    """sacctmgr needs slurmdbd and an administrator, and it can modify only a user that it knows."""
    if not has_slurmdbd(config):
        return "With no slurmdbd there are no operators, so run jobcast as Slurm's own user (SlurmUser)."
    if slurm.listed("user", "User", user):
        return f"Ask a Slurm administrator to run: sacctmgr modify user {user} set adminlevel=operator"
    return f"Ask a Slurm administrator to add {user} to an account, with adminlevel=operator."


def _is_operator(slurm: "Slurm", user: str, config: Mapping[str, str]) -> bool:
    if user in ("root", config.get("SlurmUser", "").partition("(")[0]):
        return True
    return has_slurmdbd(config) and slurm.listed("user", "AdminLevel", user) in (
        [["Operator"]],
        [["Administrator"]],
    )
