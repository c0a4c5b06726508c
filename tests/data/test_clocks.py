import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from evolith.data.dataset import prepare_dataset
from evolith.data.tables.reader import create_table
from evolith.data.timeline import find_timeline
from evolith.errors import InputError
from evolith.model.sources import ReadOptions

X, Y = np.random.default_rng(1).uniform(1, 9, (2, 72)).round(2)
COUNT = np.arange(72)
HOURS = [datetime.timedelta(hours=int(h)) for h in [*COUNT[:40], *COUNT[40:] + 15]]
STAMPS = [datetime.datetime(2025, 5, 30, 20) + hours for hours in HOURS]


def format_log(header, stamps):
    return f"{header};y\n" + "".join(f"{stamp};{y}\n" for stamp, y in zip(stamps, Y, strict=False))


def prepare_with(name, values, **options):
    return prepare_dataset(
        [create_table({name: values, "x": X, "y": Y}, ReadOptions(**options))], targets=["y"]
    )


def assert_hourly_with_one_gap(table):
    dataset = prepare_dataset([table], series=True)
    assert (np.flatnonzero(dataset.segment_starts).tolist(), dataset.period_seconds) == ([0, 40], 3_600)
    assert (dataset.input_names, dataset.targets[:, 0].tolist()) == ((), Y.tolist())


@pytest.mark.parametrize(
    "pattern",
    [
        *("%y/%m/%d %H:%M:%S", "%y-%m-%d %H:%M", "%y.%m.%d %I:%M %p", "%d/%m/%y %H:%M", "%Y%m%d_%H%M%S"),
        *("%Y%m%dT%H%M%SZ", "%Y%m%d-%H%M", "%Y%m%d %H:%M:%S", "%y%m%d_%H%M%S", "%Y%m%d%H%M%S", "%Y%m%d%H%M"),
        *("%Y-%m-%d_%H-%M-%S", "%Y_%m_%d_%H_%M_%S", "%Y:%m:%d %H:%M:%S", "%c", "%Y年%m月%d日 %H:%M"),
    ],
)
def test_stamp_formats(read_content, pattern):
    table = read_content(format_log("stamp", [stamp.strftime(pattern) for stamp in STAMPS]))
    assert_hourly_with_one_gap(table)
    assert find_timeline(table, ["y"], True).calendar_seconds[0] == 1_748_635_200


@pytest.mark.parametrize("pattern", ["%y/%m/%d", "%d/%m/%y"])
def test_daily_dates_with_two_digit_years(read_content, pattern):
    days = pd.date_range("2025-05-14", periods=72)
    timeline = find_timeline(read_content(format_log("day", days.strftime(pattern))), ["y"], True)
    assert (timeline.calendar_seconds[0], timeline.period_seconds) == (days[0].timestamp(), 86_400)


DURATIONS = {
    "python": str,
    "pandas": lambda hours: str(pd.Timedelta(hours)),
    "iso": lambda hours: pd.Timedelta(hours).isoformat(),
    "hours": lambda hours: f"{hours.total_seconds() // 3600:.0f}:00:00",
    "neware": lambda hours: f"{hours.total_seconds() // 3600:.0f}:00:00:000",
    "maccor": lambda hours: f"{hours.days}d {hours.seconds // 3600:02}:00:00.00",
    "dotnet": lambda hours: f"{hours.days}.{hours.seconds // 3600:02}:00:00",
    "minutes": lambda hours: f"{hours.total_seconds() // 60:.0f}:00.0",
    "words": lambda hours: f"{hours.days}d {hours.seconds // 3600}h 0m",
    "unit": lambda hours: f"{hours.total_seconds()} s",
}


@pytest.mark.parametrize("form", DURATIONS)
def test_duration_formats(read_content, form):
    assert_hourly_with_one_gap(read_content(format_log("d", map(DURATIONS[form], HOURS))))


@pytest.mark.parametrize("wrap", [dict, pd.DataFrame, pl.DataFrame, lambda c: pd.DataFrame(c).set_index("d")])
def test_python_durations(wrap):
    assert_hourly_with_one_gap(create_table(wrap({"d": HOURS, "y": Y})))


@pytest.mark.parametrize(
    ("name", "period"),
    [
        *[(name, 5) for name in ("Test_Time(s)", "test_time_second", "Test (Sec)", "time/s", "t_s", "secs")],
        *[("ElapsedMillis", 0.005), ("uptime_ms", 0.005), ("timeMs", 0.005), ("Run Time (h)", 18_000)],
        *[("Test_Time", None), ("TestTime", None)],
    ],
)
def test_elapsed_time_is_excluded(name, period):
    dataset = prepare_with(name, COUNT * 5)
    assert (dataset.excluded_columns, dataset.period_seconds) == ({name: "time stamp"}, period)


@pytest.mark.parametrize("name", ["Data_Point", "Rec#", "RECORD", "Sample No.", "n", "#", "", "row_id"])
def test_counter_is_excluded(name):
    assert list(prepare_with(name, COUNT + 1).excluded_columns.values()) == ["row counter"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *[(name, COUNT) for name in ("pwm", "angle", "adc_count", "T", "t1", "speed (m/s)", "temp_min")],
        *[("pulse (us)", COUNT + 1_000), ("delay_ms", COUNT), ("G (mS)", COUNT), ("wear_min", COUNT % 30)],
        *[(name, COUNT % 24) for name in ("hour", "Hours", "hour_of_day", "minute", "day")],
        *[("cure_time", COUNT // 24 * 10), ("Time (s)", X * 2), ("Step_Index", COUNT // 9)],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sweep_or_cycle_is_an_input(name, values):
    assert prepare_with(name, values).input_names == (name, "x")


def test_clock_without_resets_is_preferred():
    table = create_table({"Step_Time(s)": COUNT % 24 * 2, "Test_Time(s)": COUNT * 2, "y": Y})
    assert prepare_dataset([table], series=True).segment_starts.sum() == 1


def test_time_column_overrides_inference():
    dataset = prepare_with("odometer", np.where(COUNT < 9, COUNT, COUNT + 5), time_column="Odometer")
    assert (dataset.excluded_columns, np.flatnonzero(dataset.segment_starts).tolist()) == (
        {"odometer": "time stamp"},
        [0, 9],
    )
    dataset = prepare_with("time_s", COUNT[::-1], time_column="none")
    assert (dataset.input_names, dataset.targets[:, 0].tolist()) == (("time_s", "x"), Y.tolist())
    two_rows = create_table({"k (ms)": [0, 250], "y": [1, 2]}, ReadOptions(time_column="k (ms)"))
    assert find_timeline(two_rows, ["y"], True).step_seconds == 0.25
    for name, message in [
        ("site", "'site' does not hold times"),
        ("when", "no column 'when'.*`time_column`"),
    ]:
        with pytest.raises(InputError, match=message):
            prepare_with("site", ["north"] * 72, time_column=name)


def test_weekends_are_no_gaps_unless_one_has_data(read_content):
    weekdays = pd.bdate_range("2025-03-03", periods=30).delete(12)
    timeline = find_timeline(read_content(format_log("date", weekdays)), ["y"], True)
    assert (np.flatnonzero(timeline.segment_starts).tolist(), timeline.period_seconds) == ([0, 12], 86_400)
    with_saturday = weekdays.insert(5, pd.Timestamp("2025-03-08"))
    assert (
        find_timeline(read_content(format_log("date", with_saturday)), ["y"], True).segment_starts.sum() == 7
    )


def test_gaps_are_judged_against_a_given_period():
    table = create_table({"time_s": [0, 1, 11, 21, 31], "y": Y[:5]})
    timeline = find_timeline(table, ["y"], True, period_seconds=1)
    assert (timeline.segment_starts.tolist(), timeline.step_seconds) == ([True, False, True, True, True], 10)
    assert find_timeline(table, ["y"], True).segment_starts.sum() == 1
