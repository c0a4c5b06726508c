"""A dataset as the network sees it: column formats, integer codes and standardized, lagged features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evolith.arrays import Floats, Indices, Singles
from evolith.data.dataset import Dataset
from evolith.errors import InputError
from evolith.model import INT16, Model, Provenance
from evolith.model.batch import Batch
from evolith.model.columns import NumericColumn, select_columns
from evolith.model.dynamics import compute_segment_offsets
from evolith.model.prediction import encode_columns
from evolith.modular.glitches import find_glitches
from evolith.modular.samples import Rollout
from evolith.network.layout import FeatureLayout, build_feature_layout
from evolith.quantization.formats import (
    ColumnFormat,
    bound_column,
    extend_column,
    fit_input_column,
    fit_output_column,
    validate_integer_values,
)
from evolith.quantization.logarithmic import select_logarithmic_inputs

MAX_FEATURES = 2_000
MAX_TARGETS = 32


@dataclass(frozen=True)
class WarmStart:
    """What an adapted model keeps of its predecessor."""

    model: Model
    standardization: Sequence[tuple[float, float]]
    """The mean and standard deviation of each column."""


class FeatureTable:
    """The quantized and standardized columns of a dataset: the inputs, then the targets."""

    def __init__(
        self, dataset: Dataset, lags: int, warm_start: WarmStart | None, provenance: Provenance
    ) -> None:
        """Encode `dataset` for features with up to `lags` lags, in the formats of `warm_start` if given.

        `provenance` has the constraints on the formats.
        """
        self._lags = lags
        self.input_count = len(dataset.input_names)
        self.layout = _build_validated_layout(self.input_count, len(dataset.target_names), lags)
        columns = [*dataset.inputs.T, *dataset.targets.T]
        train_count = len(dataset.targets) - dataset.test_row_count
        is_inlier = ~find_glitches(dataset, lags)
        self.glitch_count = int(np.count_nonzero(~is_inlier))
        inliers = [values[:train_count][is_inlier[:train_count]] for values in columns]
        self.formats = _fit_formats(dataset, inliers, warm_start, provenance)
        self.input_formats = self.formats[: self.input_count]
        self.output_formats = self.formats[self.input_count :]
        self.inputs = tuple(column_format.column for column_format in self.input_formats)
        self.outputs = tuple(column_format.column for column_format in self.output_formats)

        segment_starts = dataset.segment_starts | np.roll(~is_inlier, 1)
        input_codes = encode_columns(self.inputs, dataset.inputs, INT16)
        target_codes = encode_columns(self.outputs, dataset.targets, INT16)
        self.batch = Batch(segment_starts, input_codes, np.full(len(is_inlier), lags > 0), target_codes)
        self.standardized = np.empty((len(columns), len(is_inlier)), np.float32)
        for row, column_format, codes in zip(
            self.standardized, self.formats, [*input_codes, *target_codes], strict=True
        ):
            column = column_format.column
            transformed = np.clip(codes, *column.limits) * column.scale + column.offset
            row[:] = (transformed - column_format.mean) / column_format.std
        self.history_lengths = np.where(is_inlier, compute_segment_offsets(segment_starts), -1)
        """For each row, the number of earlier rows in its segment, or -1 for an outlier."""

    def build_features(self, rows: Indices) -> Singles:
        """Return [feature, sample] for `rows`. Feature 0 is the constant 1."""
        columns, lags = self.layout
        features = np.ones((len(columns), len(rows)), np.float32)
        for feature in range(1, len(features)):
            features[feature] = self.standardized[columns[feature], rows - lags[feature]]
        return features

    def build_targets(self, rows: Indices) -> Singles:
        """Return the standardized [target, sample] for `rows`."""
        return np.ascontiguousarray(self.standardized[self.input_count :, rows])

    def build_rollout(self, window_count: int, first_scored: int) -> Rollout:
        """Return the output feedback for `window_count` windows, scored from sample `first_scored` on."""
        columns, lags = self.layout
        fed_back = np.flatnonzero((columns >= self.input_count) & (lags > 0))
        limits = [
            (np.array(output.limits) - output.zero_point) / output.scale for output in self.output_formats
        ]
        return Rollout(
            window_count=window_count,
            feedback=np.c_[fed_back, columns[fed_back] - self.input_count, lags[fed_back]],
            limits=np.array(limits, np.float32),
            first_scored=first_scored,
        )

    def to_user_units(self, predictions: Singles) -> Floats:
        """Convert standardized `predictions`, [target, sample], to [sample, target], clamped as on device."""
        columns = []
        for output, row in zip(self.output_formats, predictions, strict=True):
            low, high = output.column.decode_codes(np.array(output.column.limits))
            columns.append(np.clip(row.astype(np.float64) * output.std + output.mean, low, high))
        return np.stack(columns, axis=1)

    def compute_steady_state(self, rows: Indices) -> Singles:
        """Return each standardized column's mean over those of `rows` that are typical and change little.

        A reset restores this state. It is a mean so that the program holds no row of the data.
        """
        rows = rows[:: len(rows) // 10_000 + 1]
        current, lagged = self.standardized[:, rows], self.standardized[:, rows - self._lags]
        deviation = np.abs(current - np.median(current, axis=1, keepdims=True)) + 3 * np.abs(current - lagged)
        steadiest = np.argsort(deviation.sum(axis=0), kind="stable")[: max(len(rows) // 50, 8)]
        state: Singles = current[:, steadiest].mean(axis=1)
        return state


def _build_validated_layout(input_count: int, target_count: int, lags: int) -> FeatureLayout:
    layout = build_feature_layout(input_count, target_count, lags)
    if target_count > MAX_TARGETS:
        raise InputError(f"a model has at most {MAX_TARGETS} targets, got {target_count}")
    if len(layout.column) - 1 > MAX_FEATURES:
        raise InputError(
            f"the columns and their lags make {len(layout.column) - 1:,} features, and the limit is "
            f"{MAX_FEATURES:,}; use fewer `inputs` or `lags`"
        )
    return layout


def _fit_formats(
    dataset: Dataset, columns: list[Floats], warm_start: WarmStart | None, provenance: Provenance
) -> list[ColumnFormat]:
    """Return the formats for `columns`, the training values of `dataset`, as `provenance` constrains them."""
    names, input_count = (*dataset.input_names, *dataset.target_names), len(dataset.input_names)
    for name in provenance.integer:
        validate_integer_values(name, columns[names.index(name)])
    if warm_start:
        fitted = _extend_columns(warm_start.model, columns, provenance)
    else:
        logarithmic = select_logarithmic_inputs(columns[:input_count], columns[input_count:])
        fitted = [
            fit_input_column(
                name,
                columns[index],
                is_integer=name in provenance.integer,
                is_logarithmic=index in logarithmic,
            )
            for index, name in enumerate(dataset.input_names)
        ]
        fitted += map(fit_output_column, dataset.target_names, columns[input_count:], strict=True)
    for name, low, high in provenance.output_range:
        index = names.index(name, input_count)
        fitted[index] = bound_column(fitted[index], low, high)
    return [
        ColumnFormat.from_values(
            column,
            columns[index],
            warm_start.standardization[index] if warm_start else None,
            is_output=index >= input_count,
        )
        for index, column in enumerate(fitted)
    ]


def _extend_columns(previous: Model, columns: list[Floats], provenance: Provenance) -> list[NumericColumn]:
    """Return the columns of `previous`, extended to the values `columns` as `provenance` allows."""
    old_columns = select_columns((*previous.inputs, *previous.outputs), NumericColumn)
    for column in old_columns:
        if column.name in provenance.integer and (column.scale, column.offset) != (1, 0):
            raise InputError(
                f"`integer` column {column.name!r} has scale {column.scale:g} and offset {column.offset:g} "
                "in the old model, whose formats are kept; evolve a new model without `adapt`"
            )
    return [
        extend_column(column, values, provenance.rehearse)
        for column, values in zip(old_columns, columns, strict=True)
    ]
