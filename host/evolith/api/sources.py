"""Conversion of the forms in which callers give models and data."""

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

import msgspec

from evolith.converters import convert_option, convert_path
from evolith.model import Model, load
from evolith.model.sources import ReadOptions
from evolith.reader_options import ReaderArguments, ReadKeywords

if TYPE_CHECKING:
    from evolith.data.binding import BoundRows
    from evolith.data.columns import Table

__all__ = ["PathName", "ReadKeywords", "bind_data", "create_read_options", "load_table", "resolve_model"]

PathName = str | PathLike[str]
DEFAULT_READ_OPTIONS = ReadOptions()


def resolve_model(model: Model | PathName) -> Model:
    """Return `model`, loading it first if it is a path."""
    return model if isinstance(model, Model) else load(convert_option("model", model, convert_path))


def create_read_options(**keywords: Unpack[ReadKeywords]) -> ReadOptions:
    """Convert and validate a caller's reader `keywords`."""
    return select_read_options(ReaderArguments(**keywords))


def select_read_options(arguments: ReaderArguments) -> ReadOptions:
    """Return the fields of `arguments` that the readers take."""
    return msgspec.convert(arguments, ReadOptions, from_attributes=True)


def load_table(data: Any, read_options: ReadOptions = DEFAULT_READ_OPTIONS) -> Table:
    """Read `data` with `read_options`. It is a path, a DataFrame, a mapping of columns or a 2-D array."""
    from evolith.data.columns import Table
    from evolith.data.tables.reader import create_table, read_table

    if isinstance(data, Table):
        return data
    return (read_table if isinstance(data, str | PathLike) else create_table)(data, read_options)


def bind_data(
    model: Model,
    data: Any,
    mapping: Mapping[str, str] | None = None,
    read_options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> BoundRows:
    """Read `data` with `read_options`, and match its columns to those of `model` by name or `mapping`."""
    from evolith.data.binding import bind_model, bind_symbols, split_symbol_columns

    if model.is_categorical:
        return bind_symbols(data, *split_symbol_columns(model), mapping or {}, read_options)
    return bind_model(load_table(data, read_options), model, mapping or {})
