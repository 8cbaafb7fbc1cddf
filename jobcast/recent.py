"""Which of a site's past jobs a bounded history keeps."""

import numpy as np

from jobcast.jobs import Floats, Mask, Rows

# The share of the bound that goes to the site's latest jobs, whoever ran them.
SITE_SHARE = 0.5


def kept_rows(users: Rows, left: Floats, most: int) -> Mask:
    """Every job that is still queued, and `most` of the others: the site's latest, then each user's latest.

    `users` are codes. `left` is when a job left the queue, and infinite while it is there. The users get equal
    parts, so that one user's sweep does not push out the few jobs of someone who comes once a month.
    """
    kept: Mask = np.isinf(left)
    gone = np.flatnonzero(~kept)
    newest = gone[np.argsort(left[gone], kind="stable")[::-1]]
    by_user = np.argsort(users[newest], kind="stable")
    sorted_users = users[newest][by_user]
    ranks = np.empty(len(newest), dtype=np.int64)
    ranks[by_user] = np.arange(len(newest)) - np.searchsorted(sorted_users, sorted_users)
    ranks[: int(SITE_SHARE * most)] = -1
    kept[newest[np.argsort(ranks, kind="stable")[:most]]] = True
    return kept
