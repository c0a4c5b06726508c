import numpy as np
import pytest

from evolith.data.tasks import build_task_dataset, compute_subtask_targets
from evolith.errors import InputError


def test_each_task_mixes_the_two_next_values():
    mg, lo = compute_subtask_targets().T
    for name, mix in {"average": (mg + lo) / 2, "product": mg * lo, "square": (mg + lo) ** 2}.items():
        dataset = build_task_dataset(f"mglo-{name}")
        assert dataset.input_names == ("mg1", "mg2", "mg3", "lo1", "lo2", "lo3")
        assert (dataset.inputs.shape, dataset.test_row_count) == ((1_500, 6), 500)
        np.testing.assert_array_equal(dataset.targets[:, 0], mix)
        for lag in (1, 2, 3):
            np.testing.assert_array_equal(
                dataset.inputs[lag:, [lag - 1, lag + 2]], compute_subtask_targets()[:-lag]
            )


def test_the_first_row_matches_an_independent_integration():
    expected = [0.487793, 0.535505, 0.586759, 0.776369, 0.781862, 0.769548]
    np.testing.assert_allclose(build_task_dataset("mglo-product").inputs[0], expected, atol=1e-3)


def test_unknown_task_is_rejected():
    with pytest.raises(InputError, match="mglo-product"):
        build_task_dataset("mglo")
