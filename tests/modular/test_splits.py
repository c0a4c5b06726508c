"""What is held out together, and the interval around the held-out error."""

from dataclasses import replace

import numpy as np
import pytest

from evolith.data.dataset import Dataset
from evolith.model import Stateless
from evolith.modular.duplicates import count_units, estimate_redundancy, find_duplicate_sets
from evolith.modular.intervals import estimate_rmse_interval
from evolith.modular.problem import Problem


def draw_specimens(specimen_count, reading_count, seed=0):
    rng = np.random.default_rng(seed)
    specimens = rng.permutation(np.repeat(np.arange(specimen_count), reading_count))
    rows = rng.normal(size=(specimen_count, 5))[specimens] + rng.normal(0, 0.01, (len(specimens), 5))
    return rows[:, :4], rows[:, 4:], specimens


def build_problem(inputs, targets, **fields):
    names = tuple(f"x{index}" for index in range(inputs.shape[1]))
    dataset = Dataset(names, ("y",), inputs, targets, np.arange(len(inputs)) == 0)
    return Problem(replace(dataset, **fields), Stateless(), 0, True)


def draw_independent_rows(count):
    rows = np.random.default_rng(0).normal(size=(count, 4))
    return rows[:, :3], rows[:, 3:]


@pytest.mark.parametrize(("specimen_count", "reading_count"), [(30, 4), (10, 40), (150, 2)])
@pytest.mark.parametrize("noisy_column", [None, "input", "target"])
def test_repeated_readings_form_one_set_per_specimen(specimen_count, reading_count, noisy_column):
    inputs, targets, specimens = draw_specimens(specimen_count, reading_count)
    noise = np.random.default_rng(1).normal(size=targets.shape)
    inputs = np.hstack([inputs, noise]) if noisy_column == "input" else inputs
    targets = targets + 0.4 * noise * (noisy_column == "target")
    sets = find_duplicate_sets(inputs, targets)
    assert count_units(sets) == len(set(zip(sets, specimens, strict=True))) == specimen_count


@pytest.mark.parametrize("kind", ["dense", "sweep", "grid", "two states"])
def test_ordinary_tables_have_no_duplicates(kind):
    inputs = {
        "dense": np.random.default_rng(0).normal(size=(3_000, 1)),
        "sweep": np.geomspace(1, 1_000, 200)[:, None],
        "grid": np.indices((10, 30)).reshape(2, -1).T.astype(float),
        "two states": np.arange(100.0)[:, None] % 2,
    }[kind]
    targets = np.sqrt(np.abs(inputs[:, :1])) + 1e-4 * inputs[:, -1:]
    assert count_units(find_duplicate_sets(inputs, targets)) == len(inputs)


def test_replicates_count_as_one_row_only_if_they_share_their_error():
    rng, setpoints = np.random.default_rng(0), np.repeat(np.arange(40), 8)
    inputs, offsets = setpoints[:, None] / 40, rng.normal(0, 0.1, (320, 1))
    assert estimate_redundancy(inputs, inputs**2 + offsets, setpoints) < 1.5
    assert estimate_redundancy(inputs, inputs**2 + offsets[setpoints], setpoints) == pytest.approx(8)


@pytest.mark.parametrize(("specimen_count", "fold_count"), [(40, 5), (700, 0)])
def test_specimen_is_on_one_side_of_every_split(specimen_count, fold_count):
    inputs, targets, specimens = draw_specimens(specimen_count, 3)
    problem = build_problem(inputs, targets)
    folds = problem.build_fold_problems()
    assert (problem.holdout_method, len(folds)) == ("duplicates", fold_count)
    for part in folds or [problem]:
        assert len(part.held_out_rows)
        assert not set(specimens[part.search_rows]) & set(specimens[part.held_out_rows])
        samples = part.build_samples(part.sample_windows(part.search_rows, 10_000))
        searched = specimens[part.search_rows]
        assert len(set(zip(searched, samples.folds, strict=True))) == len(set(searched))
        assert samples.redundancy == pytest.approx(3, rel=0.05)


def test_large_independent_table_has_one_random_split():
    problem = build_problem(*draw_independent_rows(600))
    assert (problem.holdout_method, len(problem.held_out_rows), problem.split.folds) == ("random", 90, ())


def test_groups_take_precedence_over_files_and_test_rows_over_both():
    rows, table = np.arange(300), draw_independent_rows(300)
    fields = {"file_indices": rows // 100}
    assert [set(fold // 100) for fold in build_problem(*table, **fields).split.folds] in [
        [{a}, {b}, {3 - a - b}] for a in range(3) for b in range(3)
    ]
    fields["group_indices"] = rows % 4
    assert [len(set(fold % 4)) for fold in build_problem(*table, **fields).split.folds] == [1] * 4
    problem = build_problem(*table, **fields, test_row_count=100)
    assert (problem.holdout_method, problem.split.folds) == ("test", ())
    assert problem.final_rows.max() == 199 == problem.held_out_rows.min() - 1


def test_copy_of_a_file_is_held_out_with_it():
    rows = np.r_[np.arange(300), np.arange(100)]
    inputs, targets = draw_independent_rows(300)
    problem = build_problem(inputs[rows], targets[rows], file_indices=np.arange(400) // 100)
    assert sorted(sorted(set(fold // 100)) for fold in problem.split.folds) == [[0, 3], [1], [2]]


@pytest.mark.parametrize("is_chronological", [False, True])
def test_sweep_folds_span_the_range(is_chronological):
    inputs = np.linspace(0, 1, 400)[:, None]
    split = build_problem(inputs, inputs**2, is_chronological=is_chronological).split
    assert [np.ptp(fold) > 300 for fold in split.folds] == [True] * 5
    assert len(split.evaluated_rows) == (400 if is_chronological else 398)


def test_rehearsal_rows_are_never_held_out():
    problem = build_problem(*draw_independent_rows(100), rehearsal_row_count=60)
    assert problem.split.evaluated_rows.tolist() == list(range(60, 100))
    assert all(set(range(60)) <= set(fold.search_rows) for fold in problem.build_fold_problems())


@pytest.mark.parametrize(("unit_count", "size", "freedom"), [(100, 1, 100), (12, 20, 100), (200, 1, 5)])
def test_interval_covers_the_true_rmse(unit_count, size, freedom):
    rng, units = np.random.default_rng(0), np.repeat(np.arange(unit_count), size)
    intervals = [
        estimate_rmse_interval(rng.standard_t(freedom, unit_count)[units], units, False, False)
        for _ in range(400)
    ]
    expected = np.sqrt(freedom / (freedom - 2))
    assert 0.85 < np.mean([low <= expected <= high for low, high in intervals]) < 0.97
