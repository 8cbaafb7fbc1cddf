"""The report's section on who uses what."""

from collections import Counter

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from jobcast.features.fields import JOB_CLASSES
from jobcast.features.history import History
from jobcast.reports.consumption import consumption, cores_over_time, user_profiles
from jobcast.reports.figures import BLUE, GREEN, GRID, MUTED, RED, inline_image, new_figure
from jobcast.reports.pages import render
from jobcast.reports.scores import log_ticks
from jobcast.targets import TARGETS

SHOWN_USERS = 15
_VIOLIN_JOBS = 3_000


def usage_section(history: History) -> Markup:
    jobs, profiles = consumption(history), user_profiles(history)
    if jobs.empty:
        return Markup()
    violins = _by_job_class(jobs)
    classes = jobs.groupby("job_class").agg(
        jobs=("user", "size"),
        allocated=("allocated", "sum"),
        cpu=("cpu_class", "mean"),
        measured=("cpu_class", "count"),
    )
    return render(
        "usage.html",
        users=profiles[:SHOWN_USERS] if any(own.user for own in profiles) else [],
        user_count=len(profiles),
        profile_counts=Counter(own.profile for own in profiles).most_common(),
        classes=list(classes.itertuples()),
        over_time=inline_image(_over_time(cores_over_time(history)), "Cores allocated and used over time"),
        violins=violins and inline_image(violins, "Use per allocated core, by job class"),
    )


def _over_time(levels: pd.DataFrame) -> Figure:
    figure, (panel,) = new_figure(height=2.8)
    when = pd.to_datetime(levels["moment"], unit="s")
    panel.fill_between(
        when, levels["allocated"], color=GRID, edgecolor=MUTED, linewidth=0.6, label="allocated"
    )
    if levels["measured"].any():
        if (levels["allocated"] - levels["measured"]).sum() > 0.02 * levels["allocated"].sum():
            panel.plot(
                when, levels["measured"], color=BLUE, linewidth=0.8, label="allocated to measured jobs"
            )
        panel.fill_between(when, levels["used"], color=GREEN, alpha=0.75, linewidth=0, label="used")
    panel.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
    panel.set(ylabel="cores", ylim=(0, None))
    panel.margins(x=0)
    panel.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
    return figure


def _by_job_class(jobs: pd.DataFrame) -> Figure | None:
    targets = [target for target in TARGETS.values() if target.is_class and jobs[target.name].notna().any()]
    if not targets:
        return None
    columns = min(len(targets), 3)
    rows = -(-len(targets) // columns)
    figure, panels = new_figure(
        columns, rows, width=max(3.4 * columns, 6) if columns != 2 else 10, height=2.9 * rows
    )
    for panel, target in zip(panels, targets, strict=False):
        groups = {
            name: jobs.loc[jobs["job_class"] == name, target.name].dropna().to_numpy() for name in JOB_CLASSES
        }
        groups = {
            name: amounts[:: 1 + len(amounts) // _VIOLIN_JOBS]
            for name, amounts in groups.items()
            if len(amounts)
        }
        is_share = target.unit == "share"
        values = [
            100 * np.minimum(each, 1.25) if is_share else target.to_log(each) for each in groups.values()
        ]
        parts = panel.violinplot(values, showmedians=True, showextrema=False, widths=0.8)
        parts["cmedians"].set_color(RED)
        for body in parts["bodies"]:
            body.set(facecolor=BLUE, alpha=0.45)
        if not is_share:
            log_ticks(panel.yaxis, target)
        panel.set_xticks(range(1, len(groups) + 1), list(groups), fontsize=8.5)
        panel.set(title=target.label.removesuffix(" class") + (" use, %" if is_share else " per core"))
    for unused in panels[len(targets) :]:
        unused.set_visible(False)
    return figure
