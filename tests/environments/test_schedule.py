from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab.runtime.failures import InvalidError
from trimtab.windows import Window, opening

FIELD = "spec.infra.schedule"
AMSTERDAM = "TZ=Europe/Amsterdam"  # in 2026, 02:00 to 03:00 is skipped on 29 March and repeated on 25 October


@pytest.fixture(autouse=True)
def _in_utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def windows(*texts):
    return [Window.parse(text, FIELD) for text in texts]


@pytest.mark.parametrize(
    ("text", "now", "opens"),  # 1 June 2026 is a Monday, and None means open
    [
        ("", "2026-06-01 12:00:59.999", None),
        (" \n", "2026-06-01 12:00", None),
        ("* 15 * * *", "2026-06-01 14:50:00", "2026-06-01 14:50:01"),
        ("* 15 * * *", "2026-06-01 14:50:00.001", None),
        ("* 15 * * *", "2026-06-01 15:58:59.999", None),
        ("* 15 * * *", "2026-06-01 15:59:00", "2026-06-02 14:50:01"),
        ("0 2 * * *", "2026-06-01 01:59:59", None),
        ("0 2 * * *", "2026-06-01 02:00:00", "2026-06-02 01:50:01"),
        (" 0\t2  ? * ?\n", "2026-06-01 00:00", "2026-06-01 01:50:01"),
        ("20/30 * * * *", "2026-06-01 00:21", "2026-06-01 00:40:01"),
        ("0 0 29 feb *", "2026-06-01 00:00", "2028-02-28 23:50:01"),
        # Wrapped ranges.
        ("* 20-04 * * *", "2026-06-01 03:00", None),
        ("* 20-04 * * *", "2026-06-01 05:00", "2026-06-01 19:50:01"),
        ("0 21-4/2 * * *", "2026-06-01 23:30", "2026-06-02 00:50:01"),
        ("* * * * FRI-MON", "2026-06-07 12:00", None),
        ("* * * * FRI-MON", "2026-06-02 12:00", "2026-06-04 23:50:01"),
        ("* * * NOV-FEB *", "2026-06-01 12:00", "2026-10-31 23:50:01"),
        # Where Debian's cron differs: a stepped star restricts its field, and a week has no day 7.
        ("0 12 15 * WED", "2026-06-01 00:00", "2026-06-03 11:50:01"),
        ("0 12 */10 * WED", "2026-06-02 00:00", "2026-06-03 11:50:01"),
        ("0 12 ? * WED", "2026-06-01 00:00", "2026-06-03 11:50:01"),
        ("0 12 30 2 MON", "2026-06-01 00:00", "2027-02-01 11:50:01"),
        ("0 12 * * 1/2", "2026-06-06 00:00", "2026-06-08 11:50:01"),
        # Zones, and their changes.
        (f"{AMSTERDAM} 0 9 * * *", "2026-01-01 00:00", "2026-01-01 07:50:01"),
        (f"CRON_{AMSTERDAM} 0 9 * * *", "2026-06-01 00:00", "2026-06-01 06:50:01"),
        (f"{AMSTERDAM} 30 2 * * *", "2026-03-28 12:00", "2026-03-30 00:20:01"),
        (f"{AMSTERDAM} 0 3 * * *", "2026-03-29 00:55", None),
        (f"{AMSTERDAM} 30 2 * * *", "2026-10-24 12:00", "2026-10-25 00:20:01"),
        (f"{AMSTERDAM} 30 2 * * *", "2026-10-25 00:30", "2026-10-25 01:20:01"),
        (f"{AMSTERDAM} 0 3 * * *", "2026-10-25 00:55", "2026-10-25 01:50:01"),
        ("TZ=America/Santiago * * * * SUN", "2026-09-05 12:00", "2026-09-06 03:50:01"),  # a day with no midnight
    ],
)
def test_a_window_opens_ten_minutes_before_its_next_minute(text, now, opens):
    (window,) = windows(text)
    assert window.opens_at(at(now)) == opening([window], at(now)) == at(opens or now)
    assert window.opens_at(at(opens or now)) == at(opens or now)


def test_without_a_prefix_the_zone_is_the_process_s(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    assert opening(windows("0 12 * * *"), at("2026-06-01 00:00")) == at("2026-06-01 02:50:01")


def test_now_may_be_in_any_zone():
    now = at("2026-10-25 00:55").astimezone(ZoneInfo("Europe/Amsterdam"))
    assert opening(windows(f"{AMSTERDAM} 0 3 * * *"), now) == at("2026-10-25 01:50:01")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("@daily", "is not five fields"),
        ("0 0 0 * * *", "is not five fields"),
        ("TZ=UTC", "is not five fields"),
        ("0 0 30 2 *", "day 30 of month 2 never comes"),
        ("0 0 31 APR,JUN ?", "never comes"),
        ("0 24 * * *", "no hour '24'; use 0 to 23"),
        ("0 0 * * 7", "no day of the week '7'; use 0 to 6, or SUN to SAT"),
        ("0 0 L * *", "no day of the month 'L'"),
        ("0 0 * * MON#2", "cannot read the day of the week"),
        ("*/0 * * * *", "cannot read the minute"),
        (", * * * *", "cannot read the minute"),
        ("TZ=Mars/Olympus * * * * *", "no time zone 'Mars/Olympus'"),
        ("TZ=Europe * * * * *", "no time zone"),
        ("TZ=../zone * * * * *", "no time zone"),
    ],
)
def test_a_bad_schedule_names_the_field_and_the_fix(text, problem):
    with pytest.raises(InvalidError, match=f"^{FIELD}: .*{problem}"):
        Window.parse(text, FIELD)


@pytest.mark.parametrize(
    ("texts", "opens"),
    [
        ((), "2026-06-01 00:00"),
        (("", "* 15 * * *"), "2026-06-01 14:50:01"),
        (("* 20-04 * * *", "* 3 * * SAT"), "2026-06-06 02:50:01"),
        (("0 2 * * *", "9 2 * * *"), "2026-06-01 01:59:01"),
        (("0 12 29 2 *", "* * * * TUE"), "2028-02-29 11:50:01"),
        (("0 8 * * *", f"{AMSTERDAM} 0 9 * * *"), "2026-10-25 07:50:01"),  # only in winter
        (("0 2 * * *", "10 2 * * *"), None),
        (("0,20,40 * * * *", f"{AMSTERDAM} 10,30,50 * * * *"), None),
        (("* * * * MON", "* * * * WED"), None),
    ],
)
def test_windows_open_together(texts, opens):
    assert opening(windows(*texts), at("2026-06-01 00:00")) == (opens and at(opens))


SCHEDULES = st.builds(
    "{} {} {} {} * {}".format,
    st.sampled_from(["TZ=UTC", AMSTERDAM, "TZ=America/New_York", "TZ=Asia/Kolkata"]),
    st.sampled_from(["*", "0", "5", "55-5"]),
    st.sampled_from(["*", "0", "2", "22-3", "23"]),
    st.sampled_from(["*", "1", "25-31"]),
    st.sampled_from(["*", "SUN", "FRI-MON"]),
)


@settings(max_examples=40, deadline=None)
@given(SCHEDULES, SCHEDULES, st.integers(0, 365 * 24 * 60))
def test_skipping_days_misses_no_opening(one, other, minutes):
    both, now = windows(one, other), at("2026-01-01 00:00") + timedelta(minutes=minutes)
    moment, end = now, now + timedelta(days=90)
    while moment < end and (later := max(window.opens_at(moment) for window in both)) != moment:
        moment = later
    assert min(opening(both, now) or end, end) == min(moment, end)
