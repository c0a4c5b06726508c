"""A parsed table: named columns of floats, and the source line of each row."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evolith.arrays import Flags, Floats, Indices
from evolith.errors import InputError
from evolith.model.column_names import match_name
from evolith.model.sources import MissingCodes

type ColumnKind = Literal["number", "date", "time of day", "duration", "text"]

SECONDS_PER_DAY = 86_400.0


class NoRowsError(InputError):
    """The source holds no data row."""


@dataclass(frozen=True)
class TableColumn:
    """One parsed column, as floats."""

    name: str
    kind: ColumnKind
    values: Floats
    """NaN where missing. Dates, times and durations are in seconds."""
    error_message: str | None = None
    """The error message for the first invalid cell. It is raised only if the column is used."""
    invalid_count: int = 0
    unit: str | None = None
    """The unit that the cells share, else the column's entry in a row of units."""
    is_date_order_ambiguous: bool = False
    text_hashes: Floats | None = None
    """A hash of each cell that is text, and NaN for the others. None if there is no such cell."""

    @property
    def labels(self) -> Floats:
        """A number for each cell that is equal for equal cells, or NaN for a missing one."""
        if self.text_hashes is None:
            return self.values
        return np.where(np.isnan(self.text_hashes), self.values, self.text_hashes)


@dataclass(frozen=True)
class Table:
    """The columns read from `source`, with the location of each row."""

    source: str
    columns: tuple[TableColumn, ...]
    line_numbers: Indices
    """Each row's 1-based line in the source."""
    restarts: Flags
    """Rows that follow a repeated header, a logger's message or a row of bare delimiters."""
    time_column: str | None = None
    """As in `ReadOptions`."""
    header_hint: str = ""
    """Appended to errors about column names: the option to try if the header may be misread."""

    @property
    def names(self) -> tuple[str, ...]:
        """The column names, in order."""
        return tuple(column.name for column in self.columns)

    def __len__(self) -> int:
        """Return the row count."""
        return len(self.line_numbers)

    def find_column(self, name: str) -> TableColumn | None:
        """Return the column that `name` matches, or None."""
        match = match_name(name, self.names)
        return None if match is None else self.columns[self.names.index(match)]

    def get_column(self, name: str, hint: str = "") -> TableColumn:
        """Return the column that `name` matches, or raise `InputError` with `hint` appended."""
        column = self.find_column(name)
        if column is None:
            raise InputError(
                f"{self.source} has no column {name!r}; its columns are {format_names(self.names)}"
                f"{hint}{self.header_hint}"
            )
        return column

    def get_numbers(self, column: TableColumn, missing: MissingCodes) -> Floats:
        """Return the values of `column` with NaN for the `missing` codes, or raise if a cell is invalid."""
        if column.kind != "number":
            example = f" ({column.error_message.partition(' in column ')[0]})" if column.error_message else ""
            raise InputError(
                f"{self.source}: column {column.name!r} holds {column.kind}, not numbers{example}"
            )
        if column.error_message:
            raise InputError(f"{self.source}, {column.error_message}")
        values = mask_codes(column.values, missing)
        overflows = np.flatnonzero(np.abs(values) > float(np.finfo(np.float32).max))
        if len(overflows):
            raise InputError(
                f"{self.source}, line {self.line_numbers[overflows[0]]}: {values[overflows[0]]:g} in column "
                f"{column.name!r} is beyond float32; rescale the column or empty the cell"
            )
        return values


def mask_codes(values: Floats, missing: MissingCodes) -> Floats:
    """Return `values` with NaN in place of the numeric codes in `missing`."""
    codes = [code for code in missing if code != "none"]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def format_names(names: Iterable[str]) -> str:
    """Return `names` quoted and separated by commas."""
    return ", ".join(map(repr, names))
