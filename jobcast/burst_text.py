"""A burst in words, the same for the terminal, the page and the webhook.

Every text that comes from a log passes through `quote`, which each of them chooses so that it stays text.
"""

from collections.abc import Callable
from typing import NamedTuple

from jobcast.forecast import Burst, Cause, Forecast, Hold, SweepCause, UserCause, clock
from jobcast.units import format_chance, format_duration, format_share

Quote = Callable[[str], str]

SMALLEST_SHARE = 0.01
LONGEST_NAME, LISTED_PARTS, LISTED_IDS = 40, 2, 20


class Part(NamedTuple):
    """One line of a burst's causes: its share of the bytes, whose they are, and of which sweeps or jobs."""

    share: str
    who: str
    what: str = ""

    def __str__(self) -> str:
        return f"{self.share} {self.who}{self.what and f': {self.what}'}"


def one_line(text: str) -> str:
    """Short, and with nothing that could start a line, move the cursor or reverse the text."""
    shown = text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - 1]}\N{HORIZONTAL ELLIPSIS}"
    return "".join(each if each.isprintable() else "\N{REPLACEMENT CHARACTER}" for each in shown)


def describe(burst: Burst, forecast: Forecast) -> list[str]:
    """The lines for a terminal. A command has a line to itself."""
    lines = [f"  {part}" for part in parts_of(burst)]
    lines += [f"  {sentence}" for sentence in (caution(burst, forecast), advice(burst, forecast)) if sentence]
    for label, command in commands(burst):
        lines += [f"  {label}", f"    {command}"]
    return [f"{burst.format(forecast.timezone)}.", *lines]


def parts_of(burst: Burst, quote: Quote = one_line) -> list[Part]:
    """The users first. A forecast that an older version stored has only jobs."""
    named = [_user_part(user, burst, quote) for user in burst.users] or [
        Part(format_share(cause.share), _job(cause, quote)) for cause in burst.causes
    ]
    rest = {
        "other queued jobs": burst.other_users_share if burst.users else burst.other_jobs_share,
        "jobs not yet submitted": burst.unsubmitted_share,
        "traffic of no job": burst.background_share,
    }
    return named + [Part(format_share(share), who) for who, share in rest.items() if share >= SMALLEST_SHARE]


def caution(burst: Burst, forecast: Forecast) -> str:
    hours = forecast.io and forecast.io.skill_horizon_hours
    if hours and burst.start - forecast.moment >= 3600 * hours:
        return "This is further ahead than the forecasts have been worth believing."
    return ""


def advice(burst: Burst, forecast: Forecast, quote: Quote = one_line) -> str:
    """What to hold and what that gains, or else why holding would not help."""
    if burst.hold:
        return _hold_advice(burst, burst.hold, forecast, quote)
    if burst.running_share is None:
        return ""
    beyond_reach = {
        "jobs that already run": burst.running_share,
        "jobs not yet submitted": burst.unsubmitted_share,
        "traffic of no job": burst.background_share,
    }
    if sum(beyond_reach.values()) < 0.5:
        return "No small set of waiting jobs would lower the chance by much if it were held."
    source, share = max(beyond_reach.items(), key=lambda part: part[1])
    return f"Holding waiting jobs would not help much: {format_share(share)} comes from {source}."


def commands(burst: Burst) -> list[tuple[str, str]]:
    """Each with its label."""
    if burst.hold and burst.hold.command and burst.hold.release_command:
        return [("To hold, in Slurm:", burst.hold.command), ("To release:", burst.hold.release_command)]
    return []


def _hold_advice(burst: Burst, hold: Hold, forecast: Forecast, quote: Quote) -> str:
    whose = f" of {_listed([quote(user) for user in hold.users])}" if hold.users else ""
    until = clock(hold.until, forecast.timezone, "%a %H:%M %Z")
    sentences = [f"Hold {_count(hold.jobs, 'waiting job')}{whose} until {until}."]
    chances = format_chance(burst.probability), format_chance(hold.probability)
    if hold.probability <= 0.8 * burst.probability or burst.expected_minutes is None:
        sentences.append(f"That lowers the chance from {chances[0]} to {chances[1]}.")
    else:
        before, after = (
            format_duration(60 * each) for each in (burst.expected_minutes, hold.expected_minutes)
        )
        sentences.append(
            f"A burst stays {chances[1]} likely, but its time over the threshold falls from about {before} to {after}."
        )
    if hold.recurs and hold.jobs > 1:
        sentences.append("Together they pass the threshold on their own, so release a few at a time.")
    elif hold.recurs:
        sentences.append("It passes the threshold on its own, so holding it only moves the burst.")
    if not hold.command:
        ids, more = [quote(job_id) for job_id in hold.job_ids[:LISTED_IDS]], len(hold.job_ids) - LISTED_IDS
        sentences.append(f"To hold: {_listed([*ids, f'{more:,} more in the JSON'] if more > 0 else ids)}.")
    return " ".join(sentences)


def _user_part(user: UserCause, burst: Burst, quote: Quote) -> Part:
    counts = {"running": user.running_jobs, "waiting": user.waiting_jobs}
    jobs = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
    own = [(each.share, _sweep(each, quote)) for each in burst.sweeps if each.user == user.user]
    own += [
        (each.share, _job(each, quote))
        for each in burst.causes
        if each.user == user.user and not each.in_sweep
    ]
    heaviest = [text for _, text in sorted(own, key=lambda part: -part[0])[:LISTED_PARTS]]
    who = quote(user.user) if user.user else "jobs with no user"
    if user.user and not user.user.startswith("user"):
        who = f"user {who}"
    return Part(format_share(user.share), f"{who} ({jobs})", "; ".join(heaviest))


def _sweep(sweep: SweepCause, quote: Quote) -> str:
    name = f" {quote(sweep.name)}" if sweep.name else ""
    if sweep.array_id:
        return f"array {quote(sweep.array_id)}{name}, {sweep.jobs:,} tasks"
    return f"sweep{name}, {sweep.jobs:,} jobs from {quote(sweep.first_job_id)}"


def _job(cause: Cause, quote: Quote) -> str:
    return f"job {quote(cause.job_id)}{f' {quote(cause.name)}' if cause.name else ''}"


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _listed(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
