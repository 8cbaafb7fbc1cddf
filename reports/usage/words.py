"""A site's usage in plain sentences, the same in the terminal, on the page and in the report."""

from datetime import datetime

from jobcast.main_unit import CORE, GPU, MainUnit
from jobcast.reports.usage.periods import is_midnight, zone_of
from jobcast.reports.usage.rows import UsageRow
from jobcast.reports.usage.summary import Usage
from jobcast.units import format_duration, format_energy, format_share

# With this many jobs and not one wait, the log more likely has no waits than the site no queue.
_JOBS_WITH_NO_WAIT = 100
_CAPACITY_SETTINGS = {"core": "capacity_cpus", "gpu": "capacity_gpus", "node": "capacity_nodes"}


def amount(number: float) -> str:
    """Of hours or the like. Something is never shown as 0."""
    if 0 < number < 0.05:
        return "<0.1"
    return f"{number:,.1f}".removesuffix(".0") if number < 10 else f"{number:,.0f}"


def in_hours(number: float, unit: MainUnit) -> str:
    shown = amount(number)
    return f"{shown} {unit.hours.removesuffix('s') if shown == '1' else unit.hours}"


def share(part: float) -> str:
    if 0 < part < 0.005:
        return "under 1 %"
    return f"{100 * part:.0f} %" if part > 1 - 1e-9 else format_share(part)


def money(cost: float, currency: str = "") -> str:
    return f"{cost:,.{0 if cost >= 100 else 2}f} {currency}".strip()


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def span(usage: Usage, since: float, until: float) -> str:
    """A range that ends at midnight is told by its last day."""
    zone = zone_of(usage.timezone)

    def told(moment: float, is_end: bool) -> str:
        is_whole_day = is_midnight(moment, zone)
        time = datetime.fromtimestamp(moment - 1 if is_end and is_whole_day else moment, zone)
        return f"{time.day} {time:%b %Y}" if is_whole_day else f"{time.day} {time:%b %Y %H:%M}"

    first, last = told(since, False), told(until, True)
    if first == last:
        return f"on {first}"
    return f"from {first} to {'the end of ' if is_midnight(until, zone) else ''}{last}"


def heading(usage: Usage) -> str:
    whose = f"{usage.user} at {usage.site.name}" if usage.user is not None else usage.site.name
    when = f", {span(usage, usage.since, usage.until)} ({usage.timezone or 'UTC'})" if usage.hours else ""
    return f"Usage of {whose}{when}"


def use_sentence(usage: Usage) -> str:
    total, unit = usage.total, usage.unit
    if not total.jobs:
        whose = "No job" if usage.user is None else f"No job of {usage.user}"
        logged = f" The log runs {span(usage, *usage.logged)}." if usage.logged else ""
        return f"{whose} ran in this range.{logged}"
    jobs, hours = f"{total.jobs:,} job{'' if total.jobs == 1 else 's'}", total.hours(unit)
    if hours is None:
        return f"{jobs} ran. The log does not say how many {unit.plural} they held."
    text = f"{jobs} held {in_hours(hours, unit)}"
    if (utilisation := usage.utilisation) is not None:
        capacity = f"{usage.capacity[unit.name]:,.0f} {unit.plural}"
        text += f", and kept {share(utilisation)} of "
        text += f"an estimated {capacity}" if usage.capacity_is_estimate else f"the site's {capacity}"
        text += " allocated"
    cost = "" if total.cost is None else f" That cost {money(total.cost, usage.currency)}."
    return f"{text}.{cost}"


def idle_units(usage: Usage) -> list[MainUnit]:
    """Those whose use was measured, the main one first."""
    units = (GPU, CORE) if usage.unit is GPU else (CORE, GPU)
    return [unit for unit in units if usage.total.idle_share(unit) is not None]


def waste_sentence(usage: Usage) -> str:
    """Empty if the log says nothing of waste."""
    total, unit, parts = usage.total, usage.unit, []
    if measured := idle_units(usage):
        idle = " and ".join(in_hours(total.hours(each, "idle") or 0, each) for each in measured)
        shares = " and ".join(share(total.idle_share(each) or 0) for each in measured)
        parts.append(f"{idle} stood idle inside jobs ({shares} of those measured)")
    if (lost := total.lost_share(unit)) is not None:
        hours = f"{in_hours(total.hours(unit, 'lost') or 0, unit)} ({share(lost)})"
        parts.append(f"{hours if lost else f'no {unit.hours}'} went to jobs that failed or timed out")
    text = ", and ".join(parts)
    return f"{capital(text)}." if text else ""


def lacks_waits(total: UsageRow) -> bool:
    return total.started_jobs >= _JOBS_WITH_NO_WAIT and total.wait_mean_seconds == 0


def wait_sentence(usage: Usage) -> str:
    """Empty if no job started."""
    total = usage.total
    if total.wait_median_seconds is None or total.wait_p90_seconds is None:
        return ""
    if lacks_waits(total):
        return "Every job started at once, so the log probably does not record waits."
    median, p90 = map(format_duration, (total.wait_median_seconds, total.wait_p90_seconds))
    if total.started_jobs == 1:
        return f"The one job that started waited {median}."
    if total.wait_p90_seconds < 0.5:
        return "At least 9 in 10 of the jobs started at once."
    half = f"within {median}" if total.wait_median_seconds >= 0.5 else "at once"
    return f"Half of the jobs started {half}, and 9 in 10 within {p90}."


def answer(usage: Usage) -> str:
    return " ".join(filter(None, (use_sentence(usage), waste_sentence(usage), wait_sentence(usage))))


def notes(usage: Usage) -> list[str]:
    """What the figures rest on, and what is unknown."""
    total, found = usage.total, []
    if not total.jobs:
        return []
    for unit, column in (GPU, "gpu_busy_share"), (CORE, "cpu_seconds"):
        if (measured := total.measured_share(unit)) is None and total.hours(unit):
            found.append(f"Idle {unit.hours} are unknown, because no job has {column}.")
        elif measured is not None and measured < 0.995:
            found.append(
                f"Use was measured for {share(measured)} of the {unit.hours}. Only those can count as idle."
            )
    if total.energy_kwh is not None:
        metered = total.energy_measured_share
        part = (
            f" It was measured for {share(metered)} of the {usage.unit.hours}."
            if metered and metered < 0.995
            else ""
        )
        found.append(f"The jobs' measured energy is {format_energy(total.energy_kwh * 3.6e6)}.{part}")
    if usage.capacity and usage.complete.until < usage.until:
        found.append(
            f"Utilisation leaves out the time {span(usage, usage.complete.until, usage.until)}, "
            "because no job of the log was submitted that late."
        )
    empty = [
        period for period in usage.over_time if not period.row.jobs and period.since < usage.complete.until
    ]
    if empty and usage.capacity and usage.step != "hour":
        found.append(
            f"No job ran in {len(empty):,} of the {len(usage.over_time):,} {usage.step}s. "
            "If the log has a gap there, the utilisation is too low."
        )
    if usage.capacity_is_estimate:
        found.append(
            f"The number of {usage.unit.plural} is the most that jobs held at once. "
            f"Set {_CAPACITY_SETTINGS[usage.unit.name]} to give the real number."
        )
    if usage.site.generated:
        found.append("This site's jobs are generated, not real.")
    return found
