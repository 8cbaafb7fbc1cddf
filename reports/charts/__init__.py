"""Charts for pages. Each function returns HTML: a title, a key, a Plotly spec, and the numbers as a table.

`static/charts.js` draws the specs, and the table stands in where scripts do not run. All text may come from users.
"""

from jobcast.reports.charts.axes import BANDWIDTH, BYTES, COUNT, DURATION, NUMBER, SHARE, Axis
from jobcast.reports.charts.curves import Rule, Span, lines, over_time
from jobcast.reports.charts.figure import Colour, Series
from jobcast.reports.charts.grids import heat_map
from jobcast.reports.charts.rows import Interval, bars, boxes, timeline

__all__ = [
    "BANDWIDTH",
    "BYTES",
    "COUNT",
    "DURATION",
    "NUMBER",
    "SHARE",
    "Axis",
    "Colour",
    "Interval",
    "Rule",
    "Series",
    "Span",
    "bars",
    "boxes",
    "heat_map",
    "lines",
    "over_time",
    "timeline",
]
