"""What `queue_state` learns from: jobs as they became eligible, and again after they had waited a while."""

from dataclasses import dataclass, replace

import numpy as np

from jobcast.features.history import Examples, History, Queries
from jobcast.features.queue_state.inputs import unstarted
from jobcast.jobs import SUBMISSION_COLUMNS, Floats, Mask, Submissions
from jobcast.models.sampling import blocks_of, thinned

# Each job is asked about again this many times, if it is still waiting then. Those count for less.
LATER_QUESTIONS, LATER_SHARE = 2, 0.25
SOONEST_QUESTION_SECONDS = 5.0


@dataclass(frozen=True)
class Questions:
    """`left` is the wait that was left. Of a job that `is_censored`, it is as much as had passed by the fit."""

    queries: Queries
    left_seconds: Floats
    is_censored: Mask
    shares: Floats

    @property
    def moments(self) -> Floats:
        return self.queries.jobs.submit + self.queries.elapsed_seconds


def questions_of(examples: Examples, history: History, count: int, random: np.random.Generator) -> Questions:
    """At most `count`. The jobs that have not started are among them: their waits are the longest."""
    started, moment = examples.queries.jobs, float(examples.end.max())
    lag_seconds = started.submit[0] - examples.queries.as_of[0]
    waiting, waited = unstarted(history, float(examples.end.min()), moment)
    jobs = Submissions(
        **{name: np.append(getattr(started, name), getattr(waiting, name)) for name in SUBMISSION_COLUMNS}
    )
    waits = np.append(examples.amounts, waited)
    kept, shares = thinned(blocks_of(3_600, jobs), count, random)

    # The times are drawn with no regard to the job's own wait, or they would give it away.
    soonest, latest = np.log([SOONEST_QUESTION_SECONDS, max(waits.max(), SOONEST_QUESTION_SECONDS)])
    later = np.exp(random.uniform(soonest, latest, (LATER_QUESTIONS, len(kept)))).round()
    turns, again = np.nonzero(later < waits[kept])
    rows, elapsed = np.append(kept, kept[again]), np.append(np.zeros(len(kept)), later[turns, again])
    jobs = replace(jobs, script=np.full(len(jobs), "", dtype=object)).take(rows)
    queries = Queries(jobs, jobs.submit + elapsed - lag_seconds, elapsed)
    return Questions(
        queries, waits[rows] - elapsed, rows >= len(started), np.append(shares, LATER_SHARE * shares[again])
    )
