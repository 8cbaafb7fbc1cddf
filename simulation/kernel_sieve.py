"""The compiled simulator's quick search of a long queue.

The sieve rules out jobs that can neither start nor get a promise, and never any other, so it changes no result.
It looks at only one resource of each job: the one that the job was last short of.
"""

from typing import Any

import numpy as np

from jobcast.simulation.kernel_state import step


@step
def set_sieves(s: Any, number: int) -> None:
    """Of one partition. Less and less can start as a pass goes on, so sieves that are not set again stay right."""
    partition = s.partitions[number]
    behind = partition.waiting >= s.rules.promises
    promise, until = -1, np.inf
    for change in s.changes[: s.counts[0].changes if behind else 0]:
        if change.sign < 0 and s.jobs[change.job].partition == number:
            promise, until = change.promise, change.time
            break
    for resource, sieve in enumerate(s.sieves[number]):
        free = max(s.free[number, resource], 0) if s.rules.backfills or not behind else -1
        sieve.any, sieve.brief, sieve.until = free if behind else np.inf, free, until
        if promise >= 0:
            sieve.any = min(free, max(s.spare[promise, resource], 0))
    partition.open_cpus = s.sieves[number, 0].brief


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
        sieve = s.sieves[entry.partition, entry.resource]
        # One branch that is almost never taken is much quicker than three that are hard to guess.
        brief = (entry.amount <= sieve.brief) & (now + entry.estimate <= sieve.until)
        if (brief | (entry.amount <= sieve.any)) and not _is_short(s, entry, now):
            return found
    return int(s.counts[0].last)


@step
def _is_short(s: Any, entry: Any, now: float) -> bool:
    """Whether the sieve of any resource stops the job. The entry then keeps that resource."""
    for resource, sieve in enumerate(s.sieves[entry.partition]):
        amount = s.needs[entry.job, resource]
        if amount > sieve.any and (amount > sieve.brief or now + entry.estimate > sieve.until):
            entry.resource, entry.amount = resource, amount
            return True
    return False
