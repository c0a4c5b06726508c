import datetime

import numpy as np
import pytest

from evolith.data.binding import bind_columns
from evolith.data.dataset import prepare_dataset
from evolith.data.tables.reader import create_table
from evolith.errors import InputError

X, Y = np.random.default_rng(0).uniform(1, 9, (2, 40)).round(2)


def prepare_columns(columns, **options):
    return prepare_dataset([create_table(columns)], **options)


def format_log(header, stamps):
    return f"{header},y\n" + "".join(f"{stamp},{y}\n" for stamp, y in zip(stamps, Y, strict=False))


def get_segment_starts(dataset):
    return np.flatnonzero(dataset.segment_starts).tolist()


def test_columns_are_excluded_before_rows_are_dropped():
    columns = {
        "n": np.arange(40),
        "x": np.where(np.arange(40) == 7, np.nan, X),
        "site": ["north"] * 40,
        "gain": np.ones(40),
        "rare": np.where(np.arange(40) < 5, X, np.nan),
        "spare": X * 2,
        "y": Y,
    }
    dataset = prepare_columns(columns, targets=[" Y"], ignore=["spare"])
    assert (dataset.input_names, dataset.target_names) == (("x",), ("y",))
    assert dataset.excluded_columns == {
        "n": "row counter",
        "site": "text",
        "gain": "constant",
        "rare": "mostly missing (35 of 40 rows)",
        "spare": "ignored",
    }
    assert dataset.targets[:, 0].tolist() == np.delete(Y, 7).tolist()
    assert (dataset.dropped_row_count, get_segment_starts(dataset), dataset.is_chronological) == (
        1,
        [0, 7],
        False,
    )
    assert prepare_columns(columns, targets=["y"], inputs=["gain", "n"]).input_names == ("n", "gain")


@pytest.mark.parametrize("name", ["adc", "t"])
def test_monotonic_column_is_input_of_calibration_table(name):
    assert prepare_columns({name: np.arange(40), "y": Y}, targets=["y"]).input_names == (name,)


def test_sweep_beside_other_inputs_is_an_input():
    columns = {"pwm": np.arange(40) * 5, "T": np.arange(40) + 20, "x": X, "y": Y}
    assert prepare_columns(columns, targets=["y"]).input_names == ("pwm", "T", "x")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"`target`; the columns are 'x', 'y', 'site' \(text\), 'gain' \(constant\)"),
        ({"targets": ["z"]}, "no column 'z'; its columns are 'x', 'y'"),
        ({"targets": ["site"]}, "holds text"),
        ({"targets": ["gain"]}, "never changes"),
        ({"targets": ["y"], "inputs": ["y"]}, "only one of"),
        ({"targets": ["y"], "ignore": ["x"]}, "no input column"),
    ],
)
def test_invalid_column_selection_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        prepare_columns({"x": X, "y": Y, "site": ["north"] * 40, "gain": np.ones(40)}, **options)


def test_exact_name_takes_precedence():
    assert prepare_columns({"y": X, "Y": Y}, targets=["Y"]).targets[:, 0].tolist() == Y.tolist()


@pytest.mark.parametrize("code", [-200, -999, 9999, -1])
def test_sentinel_is_rejected_unless_missing_is_given(code):
    columns = {"x": np.where(np.arange(40) % 10 == 3, code, X), "z": X, "y": Y}
    with pytest.raises(InputError, match=f"`missing={code}` .* `missing='none'`"):
        prepare_columns(columns, targets=["y"])
    dataset = prepare_columns(columns, targets=["y"], missing=(code,))
    assert (dataset.dropped_row_count, dataset.missing) == (4, (code,))
    assert (prepare_columns(columns, targets=["y"], missing=("none",)).inputs == code).sum() == 4
    assert prepare_columns(columns, targets=["y"], ignore=["x"]).dropped_row_count == 0


@pytest.mark.parametrize(
    "x",
    [np.where(X < 5, 0, X + 220), X < 5, [1, 10, 100, 1000] * 10, [-1, 0, 1, 2] * 10, np.minimum(X * 20, 99)],
)
def test_real_extremes_are_not_reported(x):
    assert prepare_columns({"x": x, "y": Y}, targets=["y"]).dropped_row_count == 0


HOURS = [
    datetime.datetime(2024, 1, 31, 18, tzinfo=datetime.UTC) + datetime.timedelta(hours=h) for h in range(22)
]
del HOURS[10:12]
CLOCKS = {
    "iso": ("when", [t.isoformat() for t in HOURS]),
    "split": ("Date,Time", [f"{t:%d/%m/%Y,%H.%M.%S}" for t in HOURS]),
    "american": ("when", [f"{t:%m/%d/%y %I:%M %p}" for t in HOURS]),
    "month names": ("when", [f"{t:%d %b %Y %H:%M}" for t in HOURS]),
    "past midnight": ("clock", [f"{t:%H:%M:%S}" for t in HOURS]),
    "unix": ("timestamp", [int(t.timestamp()) for t in HOURS]),
    "unix ms": ("time", [int(t.timestamp()) * 1000 for t in HOURS]),
    "millis": ("millis", [(t - HOURS[0]).seconds * 1000 + i % 3 for i, t in enumerate(HOURS)]),
    "seconds": ("Time (s)", [(t - HOURS[0]).seconds for t in HOURS]),
    "serial": ("Date", [t.timestamp() / 86_400 + 25_569 for t in HOURS]),
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_gaps_period_and_order_from_any_clock(read_content, clock):
    header, stamps = CLOCKS[clock]
    dataset = prepare_dataset([read_content(format_log(header, stamps))], series=True)
    assert (dataset.input_names, get_segment_starts(dataset), dataset.is_chronological) == ((), [0, 10], True)
    assert dataset.period_seconds == 3_600
    newest_first = prepare_dataset([read_content(format_log(header, stamps[::-1]))], series=True)
    assert newest_first.targets[:, 0].tolist() == Y[:20][::-1].tolist()
    assert get_segment_starts(newest_first) == [0, 10]


@pytest.mark.parametrize("template", ["{y}-{m:02}", "01/{m:02}/{y}", "{m}/1/{y}", "{m}/{y}"])
def test_months_are_regular_steps_with_no_period(read_content, template):
    stamps = [template.format(y=y, m=m) for y in (2020, 2021) for m in range(1, 13) if (y, m) != (2021, 5)]
    dataset = prepare_dataset([read_content(format_log("month", stamps))], series=True)
    assert (get_segment_starts(dataset), dataset.is_chronological, dataset.period_seconds) == (
        [0, 16],
        True,
        None,
    )


def test_clock_without_unit_gives_no_period(read_content):
    for header, stamps in [
        ("ts", range(1, 20)),
        ("t", range(0, 99, 5)),
        ("d", [f"01/0{i}/2024" for i in range(1, 9)]),
    ]:
        dataset = prepare_dataset([read_content(format_log(header, stamps))], series=True)
        assert (dataset.input_names, get_segment_starts(dataset), dataset.period_seconds) == ((), [0], None)


def test_clock_reset_starts_segment_in_file_order(read_content):
    dataset = prepare_dataset(
        [read_content(format_log("millis", [*range(0, 150, 10), *range(0, 150, 10)]))], series=True
    )
    assert (get_segment_starts(dataset), dataset.is_chronological, dataset.period_seconds) == (
        [0, 15],
        False,
        0.01,
    )
    assert dataset.targets[:, 0].tolist() == Y[:30].tolist()
    assert get_segment_starts(prepare_dataset([read_content("y\n1\n5\n2\ny\n7\n3\n")], series=True)) == [0, 3]


@pytest.mark.parametrize("series", [False, True])
def test_several_files_join_in_time_order(read_content, series):
    late = read_content("day,x,y\n2024-02-20,5,50\n2024-02-21,3,30\n")
    early = read_content("Y,X,day\n10,1,2024-01-20\n70,7,2024-01-21\n")
    dataset = prepare_dataset([late, early], targets=["y"], series=series)
    assert np.hstack([dataset.inputs, dataset.targets]).tolist() == [[1, 10], [7, 70], [5, 50], [3, 30]]
    assert (get_segment_starts(dataset), dataset.is_chronological) == ([0, 2], True)
    with pytest.raises(InputError, match=r"log2\.csv has no column 'x'"):
        prepare_dataset([late, read_content("y\n1\n2\n")], targets=["y"], series=series)


def test_files_of_a_series_need_one_period(read_content):
    with pytest.raises(InputError, match="every 1 s and another every 2 s"):
        prepare_dataset(
            [read_content(format_log("seconds", range(0, 20, step))) for step in (1, 2)], series=True
        )


def test_binding_by_name_and_by_map(read_content):
    table = read_content("B,note,volts\n1,ok,2.5\n-200,ok,\n")
    options = {"inputs": ["a", "b"], "targets": ["y"], "missing": (-200,), "series": False}
    bound_rows = bind_columns(table, mapping={"a": "volts"}, **options)
    np.testing.assert_array_equal(bound_rows.inputs, [[2.5, 1], [np.nan, np.nan]])
    assert bound_rows.is_target_present == (False,)
    assert np.isnan(bound_rows.targets).all()
    with pytest.raises(InputError, match=r"no column 'a'; its columns are 'B', 'note', 'volts'.*`mapping`"):
        bind_columns(table, mapping={}, **options)
    with pytest.raises(InputError, match="the model has no column 'q'"):
        bind_columns(table, mapping={"q": "volts"}, **options)


def test_binding_a_newest_first_series_keeps_file_order(read_content):
    table = read_content(format_log("day", [f"2024-01-{day}" for day in (26, 25, 22, 21, 20)]))
    bound_rows = bind_columns(table, inputs=[], targets=["y"], mapping={}, missing=(), series=True)
    assert bound_rows.targets[:, 0].tolist() == Y[:5].tolist()
    assert bound_rows.time_order.tolist() == [4, 3, 2, 1, 0]
    assert get_segment_starts(bound_rows) == [1, 4]


@pytest.mark.parametrize("codes", [(-127, 85), (-999, -127), (500, 9999), (-500.5, 500.5)])
def test_every_missing_code_is_reported(codes):
    x, y = X.copy(), Y.copy()
    x[[1, 2]], x[[3, 4]], y[[5, 6]] = *codes, 65535
    columns, expected = {"x": x, "y": y}, " ".join(f"`missing={code}`" for code in (65535, *codes))
    with pytest.raises(InputError, match=f"give {expected} if"):
        prepare_columns(columns, targets=["y"])
    with pytest.raises(InputError, match=f"give `missing={codes[1]}` if"):
        prepare_columns(columns, targets=["y"], missing=(65535, codes[0]))
    assert prepare_columns(columns, targets=["y"], missing=(65535, *codes)).dropped_row_count == 6
    assert prepare_columns(columns, targets=["y"], missing=(65535, "none")).dropped_row_count == 2
