"""How a live Slurm's priorities change: with a job's age, and with its owner's fair share."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from jobcast.errors import InputError
from jobcast.schedulers.slurm.controller import Slurm
from jobcast.schedulers.slurm.queue import seconds_of
from jobcast.schedulers.slurm.shortfalls import has_slurmdbd
from jobcast.settings.forecast import FairShare, Priority

# A poll can do without fair shares, so it does not wait long for them.
_SSHARE_SECONDS = 10
_SSHARE = ("--all", "--noheader", "--parsable2", "--format=Account,User,RawShares,NormShares,FairShare")


def priority_of(config: Mapping[str, str]) -> Priority:
    """From `scontrol show config`. It has no `fair_shares`."""
    if "multifactor" not in config.get("PriorityType", ""):
        return Priority()

    def weight(name: str) -> int:
        text = config.get(f"PriorityWeight{name}", "").strip()
        return int(text) if text.isdecimal() else 0

    max_age = seconds_of(config.get("PriorityMaxAge", ""))
    return Priority(
        age_weight=weight("Age") if max_age else 0,
        max_age_seconds=max_age or Priority().max_age_seconds,
        fair_share_weight=weight("FairShare") if has_slurmdbd(config) else 0,
        half_life_seconds=seconds_of(config.get("PriorityDecayHalfLife", "")) or 0,
    )


def fair_shares(
    slurm: Slurm, config: Mapping[str, str], owners: Collection[tuple[str, str]]
) -> list[FairShare]:
    """Of these pairs of an account and a user. There are none if sshare is missing, slow or refused."""
    try:
        text = slurm.text("sshare", *_SSHARE, most_seconds=_SSHARE_SECONDS)
    except InputError:
        return []
    is_fair_tree = not re.search("NO_FAIR_TREE|DEPTH_OBLIVIOUS", config.get("PriorityFlags", ""))
    found: dict[tuple[str, str], FairShare] = {}
    for account, user, share, factor in _associations(text, is_fair_tree):
        # A user may have an association for each partition. The first stands for them all.
        if (account, user) in owners and (account, user) not in found:
            found[account, user] = FairShare(account=account, user=user, share=share, factor=factor)
    return list(found.values())


def _associations(sshare: str, is_fair_tree: bool) -> Iterator[tuple[str, str, float | None, float | None]]:
    """Each row's account, user, part of the whole cluster, and factor.

    Under Fair Tree, NormShares is a part of the level above, which the indentation shows.
    """
    above: list[float | None] = []
    for line in sshare.splitlines():
        if len(cells := line.split("|")) != 5:
            continue
        account, user, raw, normalised, factor = cells
        depth, share = len(account) - len(account.lstrip()), _fraction(normalised)
        if is_fair_tree:
            parent = above[depth - 1] if 0 < depth <= len(above) else None
            if depth == 0:
                share = 1.0
            elif raw == "parent":
                share = parent
            else:
                share = None if parent is None or share is None else parent * share
            if not user:
                above[depth:] = [*[None] * (depth - len(above)), share]
        yield account.strip(), user, share, _fraction(factor)


def _fraction(text: str) -> float | None:
    with suppress(ValueError):
        if 0 <= (value := float(text)) <= 1:
            return value
    return None
