import json
import re
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.reports import charts
from jobcast.reports.charts import Interval, Rule, Series
from jobcast.reports.pages import render
from jobcast.reports.shell import Shell
from support.browser import page_at
from support.queues import HOUR, NOW

NAME = "<b>x</b>%{y}&lt;"
ODD = f'</script><a href="//x">{NAME}</a>'
MOMENTS = NOW + HOUR * np.arange(48)


def spec_of(chart):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(re.search("<script[^>]*>(.*?)</script>", chart)[1], parse_constant=refuse)


def every_kind(name, values):
    places, axis = np.arange(len(values)), charts.NUMBER.but(title=name)
    series = [Series(name, values, low=values, high=values, notes=[name] * len(values))]
    return [
        charts.over_time(name, NOW + HOUR * places, series, rules=[Rule(name, 1)]),
        charts.over_time(name, NOW + HOUR * places, series * 2, charts.BYTES, stacked=True),
        charts.lines(name, places, series, axis, charts.DURATION.but(log=True)),
        charts.bars(name, [name] * len(values), series, axis, heading=name),
        charts.boxes(name, {name: values}, axis),
    ]


@given(st.lists(st.floats(0, 1e15) | st.sampled_from([np.nan, np.inf]), max_size=6))
def test_any_amounts_give_valid_json_with_a_range_and_a_few_ticks(values):
    for chart in filter(None, every_kind("jobs", values)):
        layout = spec_of(chart)["layout"]
        for axis in layout["xaxis"], layout["yaxis"]:
            assert axis["range"][0] != axis["range"][1]
            assert axis["type"] == "date" or 1 <= len(axis["tickvals"]) <= 7


def test_no_data_is_no_chart():
    assert not any([*every_kind("jobs", []), charts.timeline("jobs", [], NOW, NOW + HOUR)])


def test_users_text_is_markup_neither_to_the_browser_nor_to_plotly():
    timeline = charts.timeline(ODD, [Interval(ODD, NOW, NOW + 9, NOW, NOW + 9, ODD)], NOW, NOW + HOUR)
    for chart in [*every_kind(ODD, [1, 2]), timeline]:
        assert "<a " not in chart
        assert chart.count("</script>") == 1
        assert not re.search(r"<a |</script|<b>x|%\{y", json.dumps(spec_of(chart)))


def test_times_are_on_the_sites_clocks_and_never_go_back():
    midnight = datetime(2025, 10, 26, tzinfo=UTC).timestamp()
    chart = charts.over_time(
        "", midnight + 1800 * np.arange(5), [Series("", [1] * 5)], timezone="Europe/Paris"
    )
    drawn = [f"{datetime.fromtimestamp(x / 1000, UTC):%H:%M}" for x in spec_of(chart)["data"][0]["x"]]
    assert drawn == ["02:00", "02:30", "02:30", "02:30", "03:00"]


def test_the_table_has_the_numbers_and_says_if_it_is_a_sample():
    chart = charts.over_time("IO", MOMENTS, [Series("read", np.full(48, 2**30))], charts.BANDWIDTH)
    assert chart.count(">1.0 GiB/s</td>") == 24
    assert "at 24 of its 48 points" in chart
    assert " of its " not in charts.over_time("IO", MOMENTS[:24], [Series("read", np.ones(24))])


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    section = charts.over_time("Load", MOMENTS, [Series(NAME, np.full(48, 1234))], charts.COUNT)
    section += charts.bars("Users", [NAME, "@blue/1"], [Series("hours", [3, 4])])
    path = tmp_path_factory.mktemp("charts") / "page.html"
    path.write_text(render("io_page.html", Shell(), site="s", section=section, forecast={"io": None}))
    return path.as_uri()


@pytest.mark.stack
def test_charts_in_chromium(address):
    with page_at(address) as (page, requested):
        plot, line = page.locator(".chart-plot").first, "document.querySelector('.js-line').style.stroke"
        page.locator(".chart-drawn").nth(1).wait_for()
        assert page.locator(".chart").last.locator(".ytick").all_text_contents() == [NAME, "@blue/1"]
        plot.hover()
        assert page.locator(".hoverlayer .legendtext").text_content() == f"{NAME}: 1,234"
        assert page.locator(".chart a, .modebar-btn").count() == 0

        assert page.evaluate(line) == "rgb(37, 99, 201)"
        page.emulate_media(color_scheme="dark")
        plot.locator(".scatterlayer .js-line[style*='stroke: rgb(110, 163, 255)']").wait_for(state="attached")

        page.set_viewport_size({"width": 390, "height": 800})
        plot.locator(f"svg[width='{plot.evaluate('plot => plot.clientWidth')}']").first.wait_for()
        labels = [label.bounding_box() for label in plot.locator(".xtick text, .ytick text").all()]
        assert len(labels) > 4
        assert all(box["height"] >= 12 and 0 <= box["x"] <= 390 - box["width"] for box in labels)

        # A refresh of a live page replaces a chart so.
        fresh = charts.over_time("Load", MOMENTS, [Series("later", np.full(48, 50_000))], charts.COUNT)
        page.locator(".chart").first.evaluate("(old, html) => { old.outerHTML = html; }", str(fresh))
        plot.locator(".ytick", has_text="40,000").wait_for()
        assert [each for each in requested if not each.startswith("data:")] == [address]


@pytest.mark.stack
def test_without_scripts_the_numbers_stand_in(address):
    with page_at(address, java_script_enabled=False) as (page, _):
        assert not page.locator(".chart-plot").first.is_visible()
        page.get_by_text("The chart's numbers").first.click()
        assert "1,234" in page.locator(".chart").first.inner_text()
