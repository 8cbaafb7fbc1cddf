"""Which of a site's past jobs a bounded history keeps. docs/precedent.md says what the bound costs."""

import numpy as np

from jobcast.jobs import Floats, Mask, Rows

# The share of the bound that goes to the site's latest jobs, whoever ran them.
SITE_SHARE = 0.5


def kept_rows(users: Rows, left: Floats, most: int, site_share: float = SITE_SHARE) -> Mask:
    """Every job that is still queued, and `most` of the others: the site's latest, then each user's next latest.

    `users` are codes from -1. `left` is when a job left the queue, and infinite while it is there. Of two that left
    together, the later row is the later job. The users get equal parts, so that one user's sweep does not push out
    the few jobs of someone who comes once a month.

    More jobs never bring back one that was left out. So a history that is thinned after every few jobs is the
    same as one that is chosen from all of them at once.
    """
    kept: Mask = np.isinf(left)
    gone = np.flatnonzero(~kept)
    if len(gone) <= most:
        return np.full(len(left), True)
    newest, for_site = gone[np.argsort(left[gone], kind="stable")[::-1]], int(site_share * most)
    kept[newest[:for_site]] = True
    older = newest[for_site:]
    by_user, counts = stable_order(users[older] + 1), np.bincount(users[older] + 1)
    ranks = np.empty(len(older), dtype=np.int64)
    ranks[by_user] = np.arange(len(older)) - np.repeat(np.cumsum(counts) - counts, counts)
    kept[older[stable_order(ranks)[: most - for_site]]] = True
    return kept


def stable_order(codes: Rows) -> Rows:
    """A stable argsort of numbers from 0. NumPy sorts those that fit in 16 bits ten times as fast."""
    return np.argsort(codes.astype(np.min_scalar_type(codes.max(initial=0))), kind="stable")
