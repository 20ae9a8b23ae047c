import datetime as dt
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skdrift._table import TimeAxis
from skdrift._table.zones import Zone

DAYS = pd.Series(pd.Timestamp("2023-12-20") + pd.to_timedelta(np.arange(40) * 3, "D"))
MOMENTS = DAYS + pd.to_timedelta(np.arange(40) * 35, "min")


def frame(times):
    if isinstance(times, pl.Series):
        return pl.DataFrame({"when": times})
    return pd.DataFrame({"when": times})


def fit(times):
    return TimeAxis.fit(frame(times), "when")


def written(pattern):
    return lambda s: s.dt.strftime(pattern)


def zoned(s, zone):
    return s.dt.tz_localize("UTC").dt.tz_convert(zone)


CLEAR_MOMENTS = {
    "seconds": lambda s: s.dt.as_unit("s"),
    "nanoseconds": lambda s: s.dt.as_unit("ns"),
    "zone": lambda s: zoned(s, "Asia/Tokyo"),
    "offsets across summer time": lambda s: zoned(s, "Europe/Paris").astype(str),
    "objects": lambda s: s.astype(object),
    "category": lambda s: s.astype("category"),
    "period": lambda s: s.dt.to_period("min"),
    "arrow": lambda s: s.astype("timestamp[ms][pyarrow]"),
    "arrow zone": lambda s: zoned(s, "Asia/Tokyo").convert_dtypes(
        dtype_backend="pyarrow"
    ),
    "polars": lambda s: pl.Series(s).dt.cast_time_unit("ms"),
    "polars zone": lambda s: pl.Series(zoned(s, "America/Lima")),
    "polars text": lambda s: pl.Series(s.astype(str)),
    "iso": written("%Y-%m-%dT%H:%M:%S.000Z"),
    "spaces": written("  %Y-%m-%d  %H:%M UTC "),
    "slashes": written("%Y/%m/%d %H:%M"),
    "twelve hours": written("%B %d, %Y at %I:%M %p"),
    "ctime": written("%a %b %d %H:%M:%S %Y"),
    "mail": lambda s: written("%a, %d %b %Y %H:%M:%S %z")(zoned(s, "America/Lima")),
    "javascript": lambda s: written("%a %b %d %Y %H:%M:%S GMT%z (JST)")(
        zoned(s, "Asia/Tokyo")
    ),
    "log": written("%d/%b/%Y:%H:%M:%S"),
    "compact day": written("%Y%m%d %H:%M"),
    "compact": written("%Y%m%d%H%M%S"),
}
CLEAR_DAYS = {
    "dates": lambda s: s.dt.date,
    "arrow dates": lambda s: s.astype("date32[pyarrow]"),
    "polars dates": lambda s: pl.Series(s).dt.date(),
    "short month": written("%d-%b-%y"),
    "long": written("%A, %d %B %Y"),
    "ordinal": written("%dth %B %Y"),
    "chinese": written("%Y年%m月%d日"),
    "sas": written("%d%b%Y"),
    "iso week": written("%G-W%V-%u"),
}


@pytest.mark.parametrize("name", CLEAR_MOMENTS | CLEAR_DAYS)
def test_spelling_can_change_between_fit_and_read(name):
    times = MOMENTS if name in CLEAR_MOMENTS else DAYS
    spelt = (CLEAR_MOMENTS | CLEAR_DAYS)[name](times)
    expected = (times - times[0]) / (times[39] - times[0])
    t = fit(times).read(frame(times))
    assert_allclose(t, expected, atol=1e-15)
    if fit(spelt).zone.is_aware:
        times = zoned(times, "UTC")
    for axis in fit(times), fit(spelt):
        assert axis.is_date
        for other in times, spelt:
            assert_array_equal(axis.read(frame(other)), t)
            assert_array_equal(axis.read(frame(other[5:6])), t[5:6])


@pytest.mark.parametrize("pattern", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y"])
def test_order_of_day_and_month_is_remembered(pattern):
    text = written(pattern + " %H:%M")(MOMENTS)
    axis = fit(text)
    t = [axis.read(frame([one]))[0] for one in text]
    assert_array_equal(axis.instants(t), MOMENTS)


@pytest.mark.parametrize(
    "times",
    [
        ["2024-01", "2024-04"],
        ["01/2024", "04/2024"],
        ["Jan 2024", "APRIL 2024"],
        ["2024Q1", "Q2 2024"],
        ["2024M01", "2024M04"],
        [20240101, 20240401],
        [202401.0, 202404.0],
    ],
)
def test_months_and_quarters(times):
    assert_array_equal(
        fit(times).instants([0, 1]), np.array(["2024-01", "2024-04"], "M8[us]")
    )


@pytest.mark.parametrize("origin", [2020, 1_700_000_000, -3])
@pytest.mark.parametrize("dtype", [int, float, str, object, "Int64", "category"])
def test_numbers_are_plain_numbers(origin, dtype):
    axis = fit(pd.Series([origin + 4, origin]).astype(dtype))
    assert not axis.is_date
    assert (axis.span, axis.length(2)) == (4, 0.5)
    assert_array_equal(axis.read(frame([origin + 1, origin + 6])), [0.25, 1.5])


@given(
    st.lists(
        st.datetimes(dt.datetime(1960, 1, 1), dt.datetime(2030, 1, 1)),
        min_size=1,
        max_size=19,
    )
)
def test_instants_undo_reading(times):
    axis = fit([time.isoformat() for time in times])
    assert axis.instants(axis.read(frame(times))).tolist() == times


@given(st.lists(st.integers(-(10**4), 10**4), min_size=1, max_size=19))
def test_whole_numbers_come_back_whole(times):
    assert fit(times).instants(fit(times).read(frame(times))).tolist() == times


@pytest.mark.parametrize("box", [pd.Series, pl.Series])
def test_the_hour_that_repeats_when_clocks_go_back(box):
    times = pd.Series(pd.date_range("2024-10-26 23:30", periods=11, freq="30min"))
    local = box(zoned(times, "Europe/Paris"))
    t = [fit(local).read(frame(local[i : i + 1]))[0] for i in range(11)]
    assert_allclose(t, np.linspace(0, 1, 11))


def test_single_time():
    axis = fit(["2024-01-01"] * 3)
    assert_array_equal(axis.read(frame(["2024-01-01", "2024-01-03"])), [0, 2])
    assert_array_equal(axis.periods(np.zeros(3)), 0)


@pytest.mark.parametrize(
    "duration, days",
    [
        ("90D", 90),
        ("90 days", 90),
        ("12h", 0.5),
        ("2W", 14),
        ("1MS", 365.25 / 12),
        ("6 months", 365.25 / 2),
        ("1Y", 365.25),
        (dt.timedelta(3), 3),
        (np.timedelta64(3, "D"), 3),
    ],
)
def test_length(duration, days):
    assert fit(DAYS).length(duration) == pytest.approx(days / 117, rel=1e-3)
    assert fit(DAYS - DAYS[0]).length(duration) == fit(DAYS).length(duration)


@pytest.mark.parametrize(
    "times, duration, message",
    [
        (DAYS, "6m", "minutes or months"),
        (DAYS, 3, "needs a unit"),
        (DAYS, "3", "not a duration"),
        ([1], "3D", "plain"),
    ],
)
def test_bad_length(times, duration, message):
    with pytest.raises(ValueError, match=message):
        fit(times).length(duration)


@pytest.mark.parametrize(
    "periods, frequency",
    [("1MS", "M"), ("ME", "M"), ("QS", "Q"), ("1 year", "Y"), ("W", "W"), ("1D", "D")],
)
def test_calendar_periods(periods, frequency):
    times = pd.Series(pd.date_range("2023-11-29 15:00", periods=500, freq="7h"))[::-1]
    axis = fit(times)
    expected = pd.factorize(times.dt.to_period(frequency), sort=True)[0]
    assert_array_equal(axis.periods(axis.read(frame(times)), periods), expected)


@given(
    st.lists(st.integers(0, 30), min_size=1, max_size=200),
    st.sampled_from(["auto", 1, 3, 7.0]),
)
def test_periods_follow_time_and_keep_ties(times, periods):
    axis = fit(times)
    labels = axis.periods(axis.read(frame(times)), periods)
    assert set(labels) == set(range(labels.max() + 1))
    assert (np.diff(labels[np.argsort(times)]) >= 0).all()
    assert len(set(zip(times, labels, strict=True))) == len(set(times))
    if isinstance(periods, int):
        assert labels.max() < periods


def test_automatic_periods():
    axis = fit([0, 1])
    assert_array_equal(axis.periods(np.array([0.5, 0, 0.5, 1])), [1, 0, 1, 2])
    assert_array_equal(np.bincount(axis.periods(np.linspace(0, 1, 100))), [10] * 10)
    with pytest.raises(ValueError, match="positive"):
        axis.periods(np.zeros(2), 0)


@pytest.mark.parametrize(
    "X, time_column",
    [
        (pd.DataFrame({"a": 1.0, "when": DAYS}), None),
        (pd.DataFrame({"a": 1.0, "when": DAYS}), -1),
        (pd.DataFrame({"a": 1.0, "when": DAYS.dt.date}), None),
        (pd.DataFrame({"a": 1.0}, index=DAYS), None),
        (pd.DataFrame({"a": 1.0, "when": DAYS}).set_index("when", drop=False), None),
        (pd.DataFrame({"a": 1, "b": 2, "when": DAYS}).set_index(["b", "when"]), None),
        (pd.DataFrame({"a": 1.0, "when": DAYS}).set_index("when"), "when"),
        (pl.DataFrame({"a": 1.0, "when": DAYS}), None),
        (pd.DataFrame({"a": 1}, DAYS.astype("timestamp[s][pyarrow]")), None),
        (DAYS.to_numpy()[:, None], None),
        ([[1.0, str(day)] for day in DAYS], 1),
    ],
)
def test_finding_time(X, time_column):
    assert_allclose(TimeAxis.fit(X, time_column).read(X), np.linspace(0, 1, 40))


@pytest.mark.parametrize(
    "X, time_column, message",
    [
        (pd.DataFrame({"a": DAYS, "b": DAYS}), None, r"several.*\['a', 'b'\]"),
        (pd.DataFrame({"a": 1, "b": DAYS.astype(str)}), None, "Candidates: 'b'"),
        (pd.DataFrame({"When ": DAYS}), "when", "Did you mean 'When '"),
        (pd.DataFrame({"a": DAYS}), "when", "ColumnTransformer dropped"),
        (pd.DataFrame({"remainder__when": DAYS}), "when", "renamed it 'remainder__"),
        (np.ones((2, 2)), "when", "no names"),
        (np.ones((2, 2)), 2, "out of range"),
    ],
)
def test_time_not_found(X, time_column, message):
    with pytest.raises(ValueError, match=message):
        TimeAxis.fit(X, time_column)


@pytest.mark.parametrize(
    "times, message",
    [
        ([DAYS[0], pd.NaT], "missing.*position 1"),
        (pl.Series([dt.date(2024, 1, 1), None]), "missing"),
        (["2024-01-01", "n/a"], "missing"),
        ([1, np.inf], "infinite"),
        (["01/02/2024", "01/03/2024"], "'01/02/2024'.*either way round"),
        (["13/02/2024", "02/14/2024"], "both day and month first"),
        (["24-01-05", "24-01-06"], "no clear year"),
        (["2024-01-01", "2024-02-30"], "'2024-02-30'"),
        ([f"2024-{n:02}" for n in (*range(1, 12), 21)], "'2024-21'"),
        (["2024-01-01", "today"], "'today'"),
        (["Jan 5", "Jan 6"], "'Jan 6', with no clear year"),
        (["2024-01-01 10:00 CST"], "CST"),
    ],
)
def test_bad_times(times, message):
    with pytest.raises(ValueError, match=f"'when'.*{message}"):
        fit(times)


@pytest.mark.parametrize(
    "at_fit, later, message",
    [
        (DAYS, [1_700_000_000], "should hold dates"),
        ([2020, 2021], DAYS, "should hold numbers"),
        ([2020, 2021], pl.Series(DAYS).dt.date(), "should hold numbers"),
        (DAYS, ["13/02/2024", "01/02/2024"], "either way round"),
        (DAYS, ["24-01-05"], "either way round"),
        (["13/02/2024"], ["02/13/2024"], "not a day-first date"),
    ],
)
def test_bad_times_after_fit(at_fit, later, message):
    with pytest.raises(ValueError, match=f"'when'.*{message}"):
        fit(at_fit).read(frame(later))


HOURS = pd.Series(pd.date_range("2024-02-27", "2024-04-03", freq="5h", tz="CET"))


@pytest.mark.parametrize(
    "spell",
    [
        lambda s: s,
        lambda s: s.astype(str),
        lambda s: s.astype(object),
        pytest.param(
            lambda s: s.dt.tz_convert("dateutil/Europe/Paris"),
            marks=pytest.mark.skipif(
                pd.__version__ < "3", reason="pandas 2 fails on some dateutil zones"
            ),
        ),
        lambda s: s.convert_dtypes(dtype_backend="pyarrow"),
        pl.Series,
    ],
)
def test_the_calendar_is_local(spell):
    wall, axis = HOURS.dt.tz_localize(None), fit(spell(HOURS))
    t = axis.read(frame(HOURS))
    for later in spell(HOURS), HOURS.dt.tz_convert("Asia/Tokyo"), axis.column(t):
        assert_array_equal(axis.read_local(frame(later))[1], wall)
        assert_array_equal(axis.read_local(frame(later[-1:]))[1], wall[-1:])
    for unit in "D", "M":
        expected = pd.factorize(wall.dt.to_period(unit))[0]
        assert_array_equal(axis.periods(t, "1" + unit), expected)
    assert_array_equal(axis.from_local(wall), t)
    winter = fit(spell(HOURS[:20]))
    assert_array_equal(winter.read_local(frame(spell(HOURS)))[1], wall)


def test_times_with_and_without_a_zone_do_not_mix():
    with pytest.raises(ValueError, match=r"'when' has no time zone.*localize\('CET'"):
        fit(HOURS).read(frame(DAYS))
    with pytest.raises(ValueError, match=r"'when' has a time zone.*localize\(None"):
        fit(DAYS).read(frame(HOURS[:1]))
    with pytest.raises(ValueError, match="no time zone at position 1"):
        fit(["2024-01-01T00:00Z", "2024-01-02T00:00"])
    either = replace(fit(DAYS), zone=Zone(optional=True))
    for later in DAYS, zoned(DAYS, "Asia/Tokyo"):
        assert_array_equal(either.read_local(frame(later))[1], DAYS)


TWO_YEARS = list(pd.date_range("2022-01-01", periods=600).strftime("%Y-%m-%d"))


@pytest.mark.parametrize(
    "rest, strays",
    [
        (TWO_YEARS, ["1900-01-01"] * 8),
        (TWO_YEARS, ["2032-09-10"]),
        (TWO_YEARS, ["2012-03-01", "2032-09-10"]),
        (TWO_YEARS, ["2032-09-10", "2042-01-01", "2202-01-01"]),
        (TWO_YEARS[::25], ["1970-01-01"]),
        ([2019, 2020, 2021, 2022] * 30, [2202]),
        (list(range(1_700_000_000, 1_700_000_100)), [0]),
    ],
)
def test_stray_times_are_named(rest, strays):
    message = f"'when' has {len(strays)} stray.*{strays[0]} at position 7"
    with pytest.raises(ValueError, match=message):
        fit(rest[:7] + strays + rest[7:])


@pytest.mark.parametrize(
    "times",
    [
        [2020] * 299 + [2021],
        [2020, 2021] * 150 + [2025],
        [1, 2, 3, 1000],
        [*range(50), *range(5000, 5600)],
        [-3300, -1800, -730, *range(600)],
        -np.random.default_rng(0).lognormal(size=3000),
    ],
)
def test_real_gaps_and_thin_tails_are_no_strays(times):
    assert fit(times).span == np.ptp(times)


@pytest.mark.parametrize(
    "new, stray",
    [
        (["2032-09-10"], "2032-09-10 at position 0"),
        (["2023-09-01", "2032-09-10"], "2032-09-10 at position 1"),
        (["2023-09-01"] * 9 + ["1900-01-01"], "1900-01-01 at position 9"),
        (["2032-09-10"] * 9 + ["2202-09-10"], "2202-09-10 at position 9"),
        (["2032-09-10", "2032-09-11"], None),
        (["2023-09-01", "2032-09-10", "2032-09-11"], None),
        (["2025-09-10"], None),
        (["2021-06-01"], None),
    ],
)
def test_stray_times_among_new_labels(new, stray):
    axis = fit(TWO_YEARS)
    with pytest.raises(ValueError, match=stray) if stray else nullcontext():
        axis.check_new(axis.read(frame(new)), 1.0)


@pytest.mark.parametrize("first", ["1962-04-01", "1975-01-01", "2009-06-01"])
@pytest.mark.parametrize(
    "pattern", ["%b-%y", "%y-%b", "%d-%b-%y", "%Y %b", "%d/%m/%Y", "%m/%d/%y", "%Y%m"]
)
def test_a_monthly_series(first, pattern):
    months = pd.date_range(first, periods=130, freq="MS")
    text = months.strftime(pattern)
    assert_array_equal(fit(text).read_local(frame(text))[1], months)


@pytest.mark.parametrize("pattern, dtype", [("%G-%V", str), ("%G%V", int)])
def test_numbered_weeks(pattern, dtype):
    mondays = pd.date_range("2020-03-02", periods=70, freq="7D")
    axis = fit(weeks := mondays.strftime(pattern).astype(dtype))
    assert_array_equal(axis.read_local(frame(weeks))[1], mondays)
    assert_array_equal(axis.read_local(frame(weeks[:1]))[1], mondays[:1])


def test_integers_that_only_look_like_dates():
    assert not fit(range(202001, 202400)).is_date
    with pytest.raises(ValueError, match="20240230"):
        fit([*DAYS.dt.strftime("%Y%m%d").astype(int), 20240230])


@pytest.mark.parametrize(
    "times, first",
    [
        (["01/02/2024", "01/03/2024"], "2024-02-01"),
        (["1.2.24 9:30 PM", "1.3.24 9:30 AM"], "2024-02-01 21:30"),
        (["Jan-15", "Jan-16"], "2015-01-01"),
        ([1999.1, 1999.11, 1999.12, 2000.01], "1999-10-01"),
    ],
)
def test_the_cure_for_an_ambiguous_date_runs(times, first):
    with pytest.raises(ValueError) as error:
        fit(times)
    cure = str(error.value).split("Use ")[1].split(" or ")[0].rstrip(".")
    assert eval(cure, {"pandas": pd, "X": frame(times)})[0] == pd.Timestamp(first)


@pytest.mark.parametrize(
    "parts, expected",
    [
        ({"Year": 2024, "Month": 3}, "2024-03-01"),
        ({"year": 2024, "month": "Mar", "day": 5, "hour": 7}, "2024-03-05T07"),
        ({"year": 2024, "week": 2}, "2024-01-08"),
        ({"year": 2024, "quarter": "Q2"}, "2024-04-01"),
        ({"Date": "16/12/2006", "Time": "17:24:00"}, "2006-12-16T17:24"),
    ],
)
def test_the_cure_for_a_split_time_runs(parts, expected):
    X = pd.DataFrame([parts | {"price": 1.5}])
    with pytest.raises(ValueError) as error:
        TimeAxis.fit(X, None)
    exec(str(error.value).split("'when': ")[1], {"X": X})
    assert TimeAxis.fit(X, "when").instants(0) == np.datetime64(expected)
