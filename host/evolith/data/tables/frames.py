"""Converting a Python caller's arrays and frames to columns."""

from typing import Any

import numpy as np
import polars as pl

from evolith.data.columns import TableColumn
from evolith.data.tables.cells import create_parsers, make_unique_names, mask_infinities
from evolith.data.tables.shapes import MAX_COLUMNS
from evolith.errors import InputError


def convert_columns(data: Any) -> list[TableColumn]:
    """Return the columns of `data`: a mapping of names to arrays, a frame, or an array of rows."""
    if isinstance(data, pl.DataFrame):
        data = data.to_dict()
    try:
        if hasattr(data, "items"):
            named = [(str(name), np.asarray(values)) for name, values in data.items()]
            index = getattr(data, "index", None)
            if index is not None and hasattr(index, "seconds" if index.dtype.kind == "m" else "tz"):
                # pandas keeps the clock in the index.
                named.insert(0, (str(index.name or "date"), np.asarray(index)))
        else:
            matrix = np.asarray(data)
            named = [("", values) for values in (matrix[:, None] if matrix.ndim == 1 else matrix).T]
    except TypeError, ValueError, AttributeError:
        named = []
    shapes = {values.shape for _, values in named}
    if len(shapes) != 1 or named[0][1].ndim != 1 or not named[0][1].size or len(named) > MAX_COLUMNS:
        raise InputError(
            f"the data must be 1 to {MAX_COLUMNS:,} flat columns of one length, with some rows; got "
            f"{type(data).__name__} with {len(named):,} columns of shapes {sorted(shapes)[:5]}"
        )
    names = make_unique_names([name for name, _ in named])
    return [convert_array(name, values) for name, (_, values) in zip(names, named, strict=True)]


def convert_array(name: str, values: Any) -> TableColumn:
    """Return the flat array `values` as the column `name`."""
    if values.dtype.kind in "biuf":
        return TableColumn(name, "number", mask_infinities(values.astype(np.float64)))
    if values.dtype.kind == "M":
        return TableColumn(name, "date", (values - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if values.dtype.kind == "m":
        return TableColumn(name, "duration", values / np.timedelta64(1, "s"))
    return parse_cells(name, pl.Series([str(value).strip() for value in values]))


def parse_cells(name: str, cells: pl.Series) -> TableColumn:
    """Return the stripped text `cells` as the column `name`."""
    (parser,) = create_parsers([name], [cells], "\t")
    parser.add_cells(cells, np.arange(1, len(cells) + 1))
    return parser.build_column()
