"""Group columns, file indices and test tables."""

import numpy as np
import pytest

import evolith
from evolith.data.binding import bind_columns
from evolith.data.dataset import prepare_dataset
from evolith.data.tables.reader import create_table
from evolith.errors import InputError

X, Y = np.random.default_rng(0).uniform(1, 9, (2, 12)).round(2)


def make_table(labels, name="run"):
    return create_table({name: labels, "x": X, "y": Y})


@pytest.mark.parametrize(
    "labels",
    [
        ["S7", "s7", "B", "S7"],
        [7, 7, 2, 7],
        ["7", "7.0", "7b", "7"],
        ["2024-01-02", "2024-01-02", "2024-01-03", "2024-01-02"],
    ],
    ids=str,
)
def test_groups_are_numbered_and_a_change_is_a_gap(labels):
    table = make_table(np.repeat(labels, 3))
    dataset = prepare_dataset([table], targets=["y"], group="RUN", series=True)
    assert (dataset.input_names, dataset.excluded_columns) == (("x",), {"run": "group"})
    assert dataset.group_indices.tolist() == [0] * 6 + [1] * 3 + [0] * 3
    bound = bind_columns(table, inputs=["x"], targets=["y"], mapping={}, missing=(), series=True, group="run")
    for starts in (dataset.segment_starts, bound.segment_starts):
        assert np.flatnonzero(starts).tolist() == [0, 6, 9]


def test_group_that_spans_files_is_one_group():
    tables = [make_table(np.repeat(labels, 6)) for labels in (["a", "b"], ["b", "c"])]
    dataset = prepare_dataset(tables, targets=["y"], group="run")
    assert dataset.group_indices.tolist() == [0] * 6 + [1] * 12 + [2] * 6
    assert dataset.file_indices.tolist() == [0] * 12 + [1] * 12
    assert dataset.file_names == ("the data (1)", "the data (2)")


def test_invalid_group_column_is_refused():
    with pytest.raises(InputError, match="line 3: the `group` column 'run' is empty"):
        prepare_dataset([make_table(["a", "a", "", *"bbbbbbbbb"])], targets=["y"], group="run")
    with pytest.raises(InputError, match="cannot also be in `target`"):
        prepare_dataset([make_table(np.arange(12) // 3)], targets=["run"], group="run")


def test_test_rows_come_last_and_do_not_select_columns():
    days = np.arange("2024-03-01", "2024-03-13", dtype="datetime64[D]")
    training = create_table({"day": days, "gain": np.ones(12), "x": X, "y": Y})
    test = create_table(
        {"y": [3.0, 3.0, np.nan], "x": [5.0, 6.0, 7.0], "day": days[:3] - np.timedelta64(99, "D")}
    )
    dataset = prepare_dataset([training], targets=["y"], test_tables=[test])
    assert (dataset.input_names, dataset.test_row_count, dataset.is_chronological) == (("x",), 2, True)
    assert dataset.inputs[:, 0].tolist() == [*X, 5, 6]
    assert dataset.file_indices.tolist() == [0] * 12 + [1] * 2
    assert dataset.segment_starts[12]


def test_copy_of_a_training_file_is_refused_as_test_data(tmp_path):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("x,y\n" + "".join(map("{},{}\n".format, X, Y, strict=True)))
    with pytest.raises(InputError, match=r"b\.csv is also a source"):
        evolith.evolve(tmp_path / "a.csv", target="y", test=tmp_path / "b.csv")
