"""Evolith as a scikit-learn regressor. Needs the `sklearn` extra."""

# scikit-learn's estimator interface names the input matrix `X`.
# ruff: noqa: N803, N806

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from evolith.api.evolve import evolve_arrays
from evolith.arrays import Floats
from evolith.options import EvolveOptions


class ModularRBFRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Evolves a modular RBF system, and predicts with its integer model, as the device does.

    The parameters are those of `evolith.evolve`. After `fit`, `model_` is the `evolith.Model` to save or
    export. It has every column of `X` as an input, and no rows are held out.
    """

    def __init__(
        self,
        *,
        board: str = "microbit",
        max_instructions: int | None = None,
        max_flash: int | None = None,
        effort: float = 1.0,
        workers: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.board = board
        self.max_instructions = max_instructions
        self.max_flash = max_flash
        self.effort = effort
        self.workers = workers
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Evolve `model_` on the inputs `X` and the targets `y`."""
        X, y = validate_data(
            self, X, y, dtype=np.float64, multi_output=True, y_numeric=True, ensure_min_samples=2
        )
        self._is_target_1d = y.ndim == 1
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(X.shape[1])])
        parameters = self.get_params()
        seed = check_random_state(parameters.pop("random_state")).randint(2**31)
        options = EvolveOptions(X, seed=seed, **parameters)
        self.model_ = evolve_arrays(X, np.asarray(y, np.float64).reshape(len(X), -1), names, options)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the integer model's predictions for the inputs `X`."""
        check_is_fitted(self)
        values = self.model_.predict(validate_data(self, X, dtype=np.float64, reset=False))
        return values if self._is_target_1d else values.reshape(len(values), -1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
