"""Reading a table from a file, from text, or from a Python caller's columns."""

import io
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evolith.data.columns import NoRowsError, Table, TableColumn
from evolith.data.tables import records
from evolith.data.tables.cells import ColumnParser, create_parsers, make_unique_names
from evolith.data.tables.dialect import Dialect, estimate_width, find_dialect
from evolith.data.tables.frames import convert_columns
from evolith.data.tables.layout import Layout, RowSelector, find_layout
from evolith.data.tables.parquet import read_parquet
from evolith.data.tables.records import DEFAULT_READ_OPTIONS, Blocks, translate_read_errors
from evolith.data.tables.shapes import FIELD_SEPARATOR, NON_EMPTY, find_shape, split_record
from evolith.errors import InputError
from evolith.model.sources import ReadOptions

__all__ = ["Table", "create_table", "parse_stream_text", "read_table"]

MONITOR_COLUMN = "monitor time"
"""The name of the column that holds the time stamps in front of the lines."""

_MIN_BLOCK_ROWS = 300
_STRIPPED_CELLS = pl.all().str.strip_chars().fill_null("")


class TableFormat(NamedTuple):
    """The result of inference: how lines split into cells, and where the header and the rows are."""

    dialect: Dialect
    layout: Layout


def read_table(path: str | os.PathLike[str], options: ReadOptions = DEFAULT_READ_OPTIONS) -> Table:
    """Return the table in the text, gzip, .xlsx or Parquet file at `path`. `options` overrides inference."""
    path = Path(path)
    with translate_read_errors(path), records.open_file(path) as file:
        records.validate_byte_count(path.stat().st_size)
        match records.get_format(file):
            case "parquet":
                return _wrap_columns(str(path), read_parquet(file), options)
            case "workbook":
                block = records.read_sheet_block(file, options)
                table_format, blocks = _split_records(iter([block]), options, Dialect(FIELD_SEPARATOR))
                return _parse_records(str(path), table_format, blocks, options)
        encoding, texts = records.decode_file(file, options)
        first = next(texts, "")
        # Too large a file is refused before any of it is parsed.
        records.validate_table_size(records.count_lines(path), estimate_width(first))
        table_format, blocks = _split_records(records.number_lines(itertools.chain([first], texts)), options)
        table = _parse_records(str(path), table_format, blocks, options)
    names = "".join(table.names)
    if "\ufffd" in names or not (names.isascii() or encoding.startswith("utf")):
        hint = f"; the file was decoded as {encoding}, so if these names are garbled, give `encoding`"
        return replace(table, header_hint=hint)
    return table


def parse_stream_text(
    text: str,
    source: str,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    table_format: TableFormat | None = None,
) -> tuple[Table, TableFormat]:
    """Return the table in `text`, as `read_table` would under `options`, and its format.

    More lines will follow, so the last are neither a footer nor truncated. `source` names the text in errors.
    `table_format`, from an earlier text with the same first lines, replaces the inference. Raise
    `NoRowsError` if `text` has no data row.
    """
    with translate_read_errors(source):
        blocks = records.number_lines(records.read_text_blocks(io.StringIO(text, newline=None)))
        table_format, blocks = _split_records(blocks, options, table_format)
        return _parse_records(source, table_format, blocks, options, is_complete=False), table_format


def create_table(data: Any, options: ReadOptions = DEFAULT_READ_OPTIONS) -> Table:
    """Return `data` as a table with the time column of `options`.

    `data` is a mapping of names to arrays, a pandas or polars frame, or an array with a row for each sample.
    """
    return _wrap_columns("the data", convert_columns(data), options)


def _wrap_columns(source: str, columns: Sequence[TableColumn], options: ReadOptions) -> Table:
    lines = np.arange(1, len(columns[0].values) + 1)
    return Table(source, tuple(columns), lines, np.zeros(len(lines), bool), options.time_column)


def _split_records(
    blocks: Blocks, options: ReadOptions, known: TableFormat | Dialect | None = None
) -> tuple[TableFormat, Blocks]:
    """Return the format of `blocks`, of which `known` is not inferred, and their lines as records."""
    if header_line := options.header_line:
        blocks = (block.filter(pl.col("line") >= header_line) for block in blocks)
        blocks = (block for block in blocks if len(block))
    first = next(blocks, None)
    if first is None:
        raise NoRowsError(
            f"it has no rows from `header_line={header_line}` on" if header_line else "it has no rows"
        )
    if isinstance(known, TableFormat):
        return known, map(known.dialect.split_block, itertools.chain([first], blocks))
    sample_size = _count_table_lines(first["record"]) if header_line else len(first)
    dialect = known or find_dialect(first["record"].head(sample_size), options)
    if known is None:  # a workbook's lines are already records
        first, blocks = dialect.split_block(first), map(dialect.split_block, blocks)
    shape = find_shape(first["record"][bool(header_line) : sample_size])
    if dialect.labels:
        layout = Layout(replace(shape, max_width=len(dialect.labels)), ",", list(dialect.labels))
    else:
        layout = find_layout(first["record"], shape, dialect.delimiter, header_line)
        if dialect.prefix and len(layout.names) > shape.width and re.search("(?i)time", layout.names[0]):
            layout = replace(layout, names=layout.names[1:])  # the header also names the prefix
    return TableFormat(dialect, layout), itertools.chain([first], blocks)


def _parse_records(
    source: str, table_format: TableFormat, blocks: Blocks, options: ReadOptions, *, is_complete: bool = True
) -> Table:
    """Return the table in the records of `blocks`. If `is_complete`, the source ends with them."""
    (dialect, layout), first = table_format, next(blocks)
    names = [name for index, name in enumerate(layout.names) if index not in layout.continuations]
    unique_names = make_unique_names(
        names + [MONITOR_COLUMN] * bool(dialect.prefix), dialect.prefix_column_count + 1
    )
    selector = RowSelector(layout, is_header_chosen=options.header_line is not None)
    parsers: list[ColumnParser] = []
    line_blocks, break_count_blocks = [], []
    for block, is_last in _mark_last_block(itertools.chain([first.slice(layout.first_row)], blocks)):
        records.validate_table_size(
            block["line"][-1] - first["line"][layout.first_row] + 1, len(layout.names)
        )
        rows, break_counts = selector.select_rows(block, is_last and is_complete)
        if len(rows):
            line_blocks.append(rows["line"].to_numpy())
            break_count_blocks.append(break_counts)
            columns = _split_columns(rows, layout)
            parsers = parsers or create_parsers(unique_names, columns, dialect.delimiter)
            for parser, cells in zip(parsers, columns, strict=True):
                parser.add_cells(cells, line_blocks[-1])
    if not parsers:
        raise NoRowsError("it has no rows of numbers")

    lines, break_counts = np.concatenate(line_blocks), np.concatenate(break_count_blocks)
    selector.validate_single_table(int(lines[0]))
    units = dict(enumerate(layout.units if len(layout.units) >= layout.shape.min_width else ()))
    parsed = [parser.build_column(units.get(index)) for index, parser in enumerate(parsers)]
    # Trailing delimiters leave columns with neither a name nor a value.
    kept_columns = parsed[len(names) :] + [
        column
        for column, name in zip(parsed, names, strict=False)
        if name or column.kind != "number" or column.error_message or np.isfinite(column.values).any()
    ]
    is_suspect = not dialect.labels and (len(kept_columns) == 1 or not any(names) or layout.first_row > 1)
    hint = "; if these are not its columns, give `header_line` or `delimiter`" if is_suspect else ""
    restarts = np.diff(break_counts, prepend=break_counts[0]) > 0
    return Table(source, tuple(kept_columns), lines, restarts, options.time_column, hint)


def _count_table_lines(lines: pl.Series) -> int:
    """Return how many of `lines`, which start with a header, to infer the dialect and shape from."""
    filled = lines.head(60).str.contains(NON_EMPTY).to_list()
    return next((i for i in range(3, len(filled)) if filled[i - 2 : i + 1] == [True, True, False]), 60)


def _mark_last_block(blocks: Blocks) -> Iterator[tuple[pl.DataFrame, bool]]:
    """Yield each non-empty block and whether it is the last. A short block joins the one before it."""
    previous = next(blocks)
    for block in blocks:
        if len(block) > _MIN_BLOCK_ROWS or previous.estimated_size() > 1 << 24:
            if len(previous):
                yield previous, False
            previous = block
        else:
            previous = pl.concat([previous, block])
    if len(previous):
        yield previous, True


def _split_columns(block: pl.DataFrame, layout: Layout) -> list[pl.Series]:
    """Return the stripped cells of each column of `block`, followed by its time stamps if it has any."""
    width = len(layout.names)
    *fields, surplus = block["record"].str.splitn(FIELD_SEPARATOR, width + 1).struct.unnest().get_columns()
    if surplus.count() and len(long := surplus.str.contains(NON_EMPTY).arg_true()):
        cell = next(filter(None, split_record(surplus[long[0]])), "")
        raise InputError(
            f"line {block['line'][long[0]]} has more cells than the table's {width} columns "
            f"({cell[:40]!r} is left over); name each column and quote any cell that holds the delimiter, "
            "or give `delimiter` or `header_line`"
        )
    columns = pl.DataFrame(fields).select(_STRIPPED_CELLS).get_columns()
    for index in reversed(layout.continuations):
        if index < len(columns):
            columns[index - 1] = (columns[index - 1] + " " + columns.pop(index)).str.strip_chars()
    return columns + ([block["stamp"]] if "stamp" in block else [])
