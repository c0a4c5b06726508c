"""Conversion between a caller's DataFrame, mapping or array and a model's columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evolith.arrays import Floats
from evolith.errors import InputError, require
from evolith.model.column_names import match_name
from evolith.model.columns import Column, NumericColumn


def gather_columns(data: Any, inputs: Sequence[Column], targets: Sequence[Column]) -> tuple[Floats, Floats]:
    """Return the columns `inputs` and `targets` of `data`, each as [row, column].

    Targets that `data` lacks are NaN. The cells of a categorical column are its symbols.
    """
    columns = [*inputs, *targets]
    dtype = str if any(column.is_categorical for column in columns) else float
    names = [column.name for column in columns]
    labels = list(data.columns if hasattr(data, "columns") else data if hasattr(data, "keys") else ())
    labels_by_text = {str(label): label for label in labels}
    matches = (match_name(name, list(labels_by_text)) for name in names)
    keys = [None if match is None else labels_by_text[match] for match in matches]
    for name, key in zip(names[: len(inputs)], keys, strict=False):
        require(not labels or key is not None, f"the data has no column {name!r}; it has {labels}")
    present = [index for index, key in enumerate(keys) if key is not None]
    try:
        if labels:
            row_count = len(data[labels[0]])
            table = np.array(
                [np.asarray(data[keys[i]], dtype) for i in present] or np.empty((0, row_count))
            ).T
        else:
            table = np.asarray(data, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot read the data as a table of numbers: {error}") from error
    if not labels:
        if table.ndim == 1:
            table = table[:, None] if 1 in (len(inputs), len(names)) else table[None]
        has_valid_shape = table.ndim == 2 and table.shape[1] in (len(inputs), len(names))
        require(
            has_valid_shape, f"expected rows of the columns {names}, but the data has shape {table.shape}"
        )
        present = list(range(table.shape[1]))
    require(table.ndim == 2, f"expected one-dimensional columns named {names}, got shape {table.shape}")
    if dtype is str:
        table = np.array(
            [_parse_cells(columns[index], cells) for index, cells in zip(present, table.T, strict=True)]
        ).T
    measured = np.full((len(table), len(targets)), np.nan)
    measured[:, [index - len(inputs) for index in present[len(inputs) :]]] = table[:, len(inputs) :]
    return table[:, : len(inputs)], measured


def _parse_cells(column: Column, cells: NDArray[np.str_]) -> Floats:
    if isinstance(column, NumericColumn):
        return cells.astype(float)
    symbols, first_rows, inverse = np.unique(cells, return_index=True, return_inverse=True)
    codes = [column.find_code(symbol) for symbol in symbols.tolist()]
    if None in codes:
        invalid_index = codes.index(None)
        message = column.format_symbol_error(str(symbols[invalid_index]))
        raise InputError(f"data row {first_rows[invalid_index] + 1}: {message}")
    return np.array(codes, float).take(inverse)


def format_symbols(columns: Sequence[Column], values: Floats, *, always: bool = False) -> NDArray[Any]:
    """Return `values` as text if `always` is set or one of `columns` has symbols, else unchanged."""
    if not (always or any(column.symbols for column in columns)):
        return values
    names = []
    for column, codes in zip(columns, values.T, strict=True):
        distinct, inverse = np.unique(codes, return_inverse=True)
        names.append(
            np.array(["" if np.isnan(code) else format_value(column, code) for code in distinct], str)[
                inverse
            ]
        )
    return np.stack(names, axis=1)


def format_value(column: Column, value: float) -> str:
    """Return `value` as text: the symbol of a categorical `column`, or else the number."""
    return str(value) if isinstance(column, NumericColumn) else column.get_symbol(int(value))
