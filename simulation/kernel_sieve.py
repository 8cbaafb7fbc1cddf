"""The compiled simulator's quick search of a long queue.

The sieve rules out jobs that can neither start nor get a promise, and never any other, so it changes no result.
It looks at only one resource or limit of each job: the one that last stopped the job.
"""

from typing import Any

import numpy as np

from jobcast.simulation.compiled import step


@step
def first_sieve(s: Any, partition: int) -> int:
    """A partition has a sieve for each resource, by its first promise. The first of these is for the CPUs.

    One more follows for the CPUs, by the promise that leaves the fewest, which is often a later maintenance.
    """
    return int(len(s.room) + partition * (s.needs.shape[1] + 1))


@step
def set_sieves(s: Any, number: int) -> None:
    """Of one partition. Less and less can start as a pass goes on, so sieves that are not set again stay right."""
    partition, resources = s.partitions[number], s.needs.shape[1]
    behind = partition.waiting >= s.rules.promises
    earliest, tightest, fewest = -1, -1, np.inf
    for place in range(s.counts[0].changes if behind else 0):
        change = s.changes[place]
        if change.sign < 0 and s.jobs[change.job].partition == number:
            earliest = place if earliest < 0 else earliest
            if max(s.spare[change.promise, 0], 0) < fewest:
                tightest, fewest = place, max(s.spare[change.promise, 0], 0)
    for offset in range(resources + 1):
        resource, place = (offset, earliest) if offset < resources else (0, tightest)
        sieve = s.sieves[first_sieve(s, number) + offset]
        free = max(s.free[number, resource], 0) if s.rules.backfills or not behind else -1
        sieve.any, sieve.brief = free if behind else np.inf, free
        if place >= 0:
            change = s.changes[place]
            sieve.any, sieve.until = min(free, max(s.spare[change.promise, resource], 0)), change.time
    partition.open_cpus = s.sieves[first_sieve(s, number)].brief


@step
def any_may_start(s: Any) -> bool:
    hope = False
    for partition in s.partitions:
        hope |= partition.open_cpus >= partition.smallest
    return hope


@step
def sift(s: Any, place: int, now: float) -> int:
    """The next place in the queue that gets through the sieves, or its end."""
    for found in range(place, s.counts[0].last):
        entry = s.queue[np.uintp(found)]
        sieve = s.sieves[entry.sieve]
        # One branch that is almost never taken is much quicker than three that are hard to guess.
        brief = (entry.amount <= sieve.brief) & (now + entry.estimate <= sieve.until)
        if (brief | (entry.amount <= sieve.any)) and not _is_short(s, entry, now):
            return found
    return int(s.counts[0].last)


@step
def _is_short(s: Any, entry: Any, now: float) -> bool:
    """Whether the sieve of any resource stops the job. The entry then keeps the one that does so most clearly."""
    first, least = first_sieve(s, s.jobs[entry.job].partition), 1.0
    for offset in range(s.needs.shape[1] + 1):
        sieve, amount = (
            s.sieves[first + offset],
            s.needs[entry.job, offset if offset < s.needs.shape[1] else 0],
        )
        most = max(sieve.any, sieve.brief) if now + entry.estimate <= sieve.until else sieve.any
        if amount > most and most <= least * amount:
            entry.sieve, entry.amount, least = first + offset, amount, max(most, 0) / max(amount, 1)
    return least < 1


@step
def sieve_by_limit(s: Any, place: int, k: int) -> None:
    """From now on the entry is stopped by its job's limit `k`, for as long as that has no room for it."""
    entry = s.queue[place]
    entry.sieve, entry.amount = s.limit_ids[entry.job, k], s.limit_amounts[entry.job, k]
