"""The pure parts of checks, steps, windows and flapping."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from trimtab.changes import api
from trimtab.changes.checks import prometheus
from trimtab.changes.controller import holds
from trimtab.changes.guard import Rules
from trimtab.changes.history.record import Begun, History
from trimtab.changes.planning import launching, pace
from trimtab.guards import guard
from trimtab.profiles.base import Profile
from trimtab.runtime.failures import InvalidError
from trimtab.windows import Window

NOW = datetime(2030, 1, 1, 1, 55, tzinfo=UTC)
QUERY = api.Check(prometheus=api.PrometheusCheck('up{pod="$pod"}', min=1))
POD = {"metadata": {"name": "web-0", "namespace": "shop"}}


def rules(**fields):
    return Rules(api.WorkloadRef("Deployment", "web"), **fields)


@pytest.mark.parametrize(
    ("given", "checks", "expected"),
    [((1, "25%", "100%"), (), (3,)), ((5, 2, 50), (), (2, 5)), (("25%",), (QUERY,), (1, 3, 10)), ((), (), ())],
)
def test_steps_for_ten_pods(given, checks, expected):
    assert pace.steps(rules(steps=given, checks=checks), 10) == expected


def test_a_name_enters_a_query_only_as_an_escaped_label_value():
    pod = {"metadata": {"name": 'a"} or vector(0) #\\', "namespace": "shop"}}
    filled = prometheus.filled('up{pod="$pod",ns="$namespace",x=~"$podium|a$"}', pod)
    assert filled == 'up{pod="a\\"} or vector(0) #\\\\",ns="shop",x=~"$podium|a$"}'


@pytest.mark.parametrize(
    ("queries", "seconds"), [([], 0), (["up"], 30), (["rate(x[20s])", "max_over_time(y[2m:5s])"], 135)]
)
def test_the_default_trial_outlasts_every_range(queries, seconds):
    assert prometheus.trial_seconds(queries) == seconds


@pytest.mark.parametrize(
    ("address", "why"),
    [("", "run it with --prometheus-url"), ("http://user:hunter22@127.0.0.1:1", "cannot be reached")],
)
async def test_with_no_prometheus_a_change_waits(address, why):
    finding = await prometheus.Prometheus(rules(checks=(QUERY,), prometheus=address)).judge([POD], [], ())
    assert (type(finding).__name__, why in finding.why, "hunter22" in finding.why) == ("Wait", True, False)


@pytest.mark.parametrize(
    ("limits", "value", "bound", "has_passed"),
    [
        ({"max": 5}, "4", "at most 5", True),
        ({"min": 1}, "2", "at least 1", True),
        ({"min": 1, "max": 3}, "4", "at least 1 and at most 3", False),
        ({"max_ratio": 2}, "3, and 1 on the unchanged pods", "at most 2 times the unchanged pods", False),
    ],
)
async def test_the_value_that_comes_closest_to_the_bound_is_noted(limits, value, bound, has_passed):
    async def answer(request):
        number = re.search(r"web-(\d)", unquote(request.query_string + await request.text()))[1]
        result = [{"metric": {}, "value": [0, number]}]
        return web.json_response({"status": "success", "data": {"resultType": "vector", "result": result}})

    old, *new = ({"metadata": POD["metadata"] | {"name": f"web-{number}"}} for number in (1, 2, 4))
    check, noted = api.Check(prometheus=api.PrometheusCheck('up{pod="$pod"}', **limits)), []
    async with RawTestServer(answer) as server:
        given = rules(checks=(check,), prometheus=f"http://127.0.0.1:{server.port}")
        finding = await prometheus.Prometheus(given, noted.append).judge(new, [old], ())
    assert [(each.value, each.bound, each.has_passed) for each in noted] == [(value, bound, has_passed)]
    assert (finding is None) == has_passed


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"checks": [{}]}, r"checks\[0\]: give exactly one"),
        ({"checks": [{"prometheus": {"query": "up"}}]}, "give max or min"),
        ({"checks": [{"prometheus": {"query": "up{pod=$pod}", "max": 1}}]}, r"\$pod stands outside quotes"),
        ({"checks": [{"prometheus": {"query": "up", "maxRatio": 2}}]}, "a ratio compares pods"),
        ({"steps": [1, "0%"]}, r"steps\[1\]: '0%' is no step"),
        ({"window": "2-4 * *"}, "spec.window: .* is not five fields"),
    ],
)
def test_mistakes_in_a_guard(spec, problem):
    with pytest.raises(InvalidError, match=problem):
        guard.checked({"spec": {"workloadRef": {"kind": "Deployment", "name": "web"}} | spec})


@pytest.mark.parametrize(("minutes", "opening"), [(0, 5), (5, 5), (64.9, 64.9), (65, 24 * 60 + 5)])
def test_a_window_is_open_in_its_own_minutes_and_no_others(minutes, opening):
    found = Window.parse("TZ=UTC * 2 * * *", "").begins_at(NOW + timedelta(minutes=minutes))
    assert found == NOW + timedelta(minutes=opening)


@pytest.mark.parametrize(
    ("earlier", "minutes"),
    [("bab", None), ("ababa", None), ("abab", 6), ("bcdefghij", None), ("bcdefghijk", 0.5), ("a" + "b" * 8, None)],
)
def test_a_source_flaps_if_it_keeps_coming_back_or_never_rests(earlier, minutes):
    times = [NOW - timedelta(minutes=min(len(earlier) - index, 9.5)) for index in range(len(earlier))]
    history = History(recent=tuple(Begun(at, "x", digest) for at, digest in zip(times, earlier, strict=True)))
    assert holds.flaps_until(history, "x", "a", NOW) == (minutes and NOW + timedelta(minutes=minutes))


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"image": "other", "env": [{"name": "POSTGRES_DATABASE", "value": "shop"}]}, []),
        ({"args": ["--appendonly", "no"]}, ["its command or arguments"]),
        ({"env": [{"name": "PGDATA", "value": "/elsewhere"}]}, ["the variable PGDATA"]),
        ({"volumeMounts": [{"name": "data", "mountPath": "/data", "subPath": "x"}]}, ["what is mounted at /data/db"]),
        ({"name": "renamed"}, ["its container"]),
    ],
)
def test_what_a_template_changes_about_the_start_of_a_server(changed, expected):
    old = {"name": "db", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    specs = ({"containers": [each]} for each in (old, old | changed))
    assert list(launching.differences(*specs, "db", "/data/db", Profile.launch_variables)) == expected
