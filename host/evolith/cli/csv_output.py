"""Predictions as CSV on standard output."""

import csv
import re
import sys
from collections.abc import Iterable

import polars as pl

from evolith.arrays import Floats
from evolith.model import Model
from evolith.model.frames import format_symbols
from evolith.progress import escape_unprintable

# Text that a spreadsheet would evaluate as a formula. A signed number or a lone sign is safe.
_FORMULA = re.compile(r"[=@].|[-+](?![0-9.]*$)")


def write_header(model: Model) -> None:
    """Write the output names of `model` as one row."""
    _write_text_rows([[column.name for column in model.outputs]])


def write_rows(model: Model, values: Floats) -> None:
    """Write `values`, which are [row, output] of `model`. NaN becomes an empty cell."""
    if model.is_categorical:
        _write_text_rows(format_symbols(model.outputs, values, always=True).tolist())
    else:
        table = pl.from_numpy(values, orient="row").fill_nan(None)
        # Most readers skip an empty line, so a lone empty cell is written as "".
        sys.stdout.write(table.write_csv(include_header=False, null_value='""' if table.width == 1 else ""))
    sys.stdout.flush()


def _write_text_rows(rows: Iterable[list[str]]) -> None:
    escaped_rows = (
        ["'" * bool(_FORMULA.match(name)) + escape_unprintable(name) for name in row] for row in rows
    )
    csv.writer(sys.stdout, lineterminator="\n").writerows(escaped_rows)
