"""Reading rows as a logger or a pipe delivers them, with the file readers.

Each batch of new lines is parsed after the stream's first lines, which give the layout, and its most recent
lines, which give the clock's last step. Once both are complete, a short batch of rows reuses the inferred
format.
"""

import codecs
import io
import itertools
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from evolith.data.binding import BoundRows, bind_model, split_symbol_codes, split_symbol_columns
from evolith.data.columns import NoRowsError, Table
from evolith.data.fsm.symbols import parse_symbol_rows
from evolith.data.tables.reader import TableFormat, parse_stream_text
from evolith.data.tables.records import MAX_LINE_LENGTH
from evolith.errors import InputError
from evolith.model import Model
from evolith.model.sources import ReadOptions

_SOURCE = "the input"
_BATCH_BYTES = 1 << 16
_BATCH_LINES = 2_048
_CONTEXT_ROWS = 12
_MAX_PREAMBLE_LINES = 300
# Fewer rows may be start-up messages, or may have a gap as their median step.
_MIN_DECISION_ROWS = 6

type NumberedLines = list[tuple[int, str]]


def read_stream(
    stream: Iterator[Any], model: Model, mapping: Mapping[str, str], options: ReadOptions
) -> Iterator[BoundRows]:
    """Yield the rows of `stream` in batches, with the columns of `model` as `mapping` renames them.

    `options` overrides inference.
    """
    batches = _number_lines(_read_batches(stream, options.encoding or "utf-8-sig"))
    read = _read_symbols if model.is_categorical else _read_numbers
    return read(batches, model, mapping, options)


def _read_batches(stream: Iterator[Any], encoding: str) -> Iterator[list[str]]:
    """Yield as many lines at a time as `stream` can give without waiting."""
    if isinstance(stream, io.BufferedIOBase):
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True)
        partial_line = ""
        while chunk := stream.read1(_BATCH_BYTES):
            *lines, partial_line = (partial_line + decoder.decode(chunk)).split("\n")
            if len(partial_line) > MAX_LINE_LENGTH:
                raise InputError(
                    f"{_SOURCE} has a line longer than the limit of {MAX_LINE_LENGTH:,} characters"
                )
            yield lines
        yield (partial_line + decoder.decode(b"", final=True)).splitlines()
    else:
        # A generator may compute its next line from the last output, so it is never read ahead.
        is_stored = operator.length_hint(stream) or (isinstance(stream, io.IOBase) and stream.seekable())
        for batch in itertools.batched(stream, _BATCH_LINES if is_stored else 1, strict=False):
            yield [line.strip("\ufeff\r\n") for line in batch]


def _number_lines(batches: Iterator[list[str]]) -> Iterator[NumberedLines]:
    numbers = itertools.count(1)
    return ([(next(numbers), line) for line in batch] for batch in batches if batch)


def _read_numbers(
    batches: Iterator[NumberedLines], model: Model, mapping: Mapping[str, str], options: ReadOptions
) -> Iterator[BoundRows]:
    context: NumberedLines = []
    last_yielded_line, pending_error = 0, None
    settled_format: TableFormat | None = None
    for batch in batches:
        lines, table = context + batch, None
        try:
            table, table_format = _parse_batch(context, batch, options, settled_format)
            table = _name_columns(table, model, mapping)
            bound_rows = bind_model(table, model, mapping, _MIN_DECISION_ROWS)
        except InputError as error:
            pending_error = _renumber_error(error, lines)
            is_decided = len(table) >= _MIN_DECISION_ROWS if table else not isinstance(error, NoRowsError)
            if last_yielded_line or is_decided or len(lines) > _MAX_PREAMBLE_LINES:
                raise pending_error from None
            context = lines
            continue
        pending_error, numbers = None, np.array([number for number, _ in lines])[table.line_numbers - 1]
        if (first_row := int(np.searchsorted(numbers, last_yielded_line, "right"))) < len(table):
            yield _select_new_rows(bound_rows, first_row)
            last_yielded_line = int(numbers[-1])
        settled_format = table_format if len(table) >= 2 * _CONTEXT_ROWS else None
        # Of the lines after the last row, only the latest matter: they may mark a restart.
        head_end = table.line_numbers[:_CONTEXT_ROWS][-1]
        tail_start = max(table.line_numbers[-_CONTEXT_ROWS:][0] - 1, head_end)
        context = (
            lines[:head_end]
            + lines[tail_start : table.line_numbers[-1]]
            + lines[table.line_numbers[-1] :][-2:]
        )
    if pending_error:
        raise pending_error


def _parse_batch(
    context: NumberedLines, batch: NumberedLines, options: ReadOptions, settled_format: TableFormat | None
) -> tuple[Table, TableFormat]:
    """Parse `context` and `batch`, under `settled_format` if `batch` is short and holds only its rows."""
    text = "".join(f"{line}\n" for _, line in context + batch)
    if (
        settled_format
        and len(batch) < _CONTEXT_ROWS
        and not any(settled_format.dialect.has_unknown_label(line) for _, line in batch)
    ):
        with suppress(InputError):
            table, _ = parse_stream_text(text, _SOURCE, options, settled_format)
            if (table.line_numbers > len(context)).sum() == len(batch):
                return table, settled_format
    return parse_stream_text(text, _SOURCE, options)


def _name_columns(table: Table, model: Model, mapping: Mapping[str, str]) -> Table:
    """Name the numeric columns of a headerless `table` as the inputs of `model`, then its targets."""
    names = [column.name for column in (*model.inputs, *model.outputs)]
    numeric = [column for column in table.columns if column.kind == "number"]
    is_unnamed = all(c.name.isdecimal() for c in numeric) and all(c.kind != "text" for c in table.columns)
    if not is_unnamed or mapping or len(numeric) > len(names) or any(map(table.find_column, names)):
        return table
    renamed = {column.name: name for column, name in zip(numeric, names, strict=False)}
    return replace(table, columns=tuple(replace(c, name=renamed.get(c.name, c.name)) for c in table.columns))


def _select_new_rows(bound_rows: BoundRows, first_row: int) -> BoundRows:
    """Return the rows from `first_row` on, in arrival order. A row out of time order starts a segment."""
    ranks = np.argsort(bound_rows.time_order)
    steps = np.diff(ranks, prepend=ranks[0] - 1)
    if len(steps) >= _MIN_DECISION_ROWS and (steps < 0).mean() > 0.5:
        raise InputError(f"{_SOURCE} has its newest row first; give it as a file, which can be reordered")
    rows = slice(first_row, None)
    segment_starts = (bound_rows.segment_starts | (steps != 1))[rows]
    return BoundRows(
        bound_rows.inputs[rows],
        bound_rows.targets[rows],
        bound_rows.is_target_present,
        segment_starts,
        np.arange(len(segment_starts)),
    )


def _read_symbols(
    batches: Iterator[NumberedLines], model: Model, mapping: Mapping[str, str], options: ReadOptions
) -> Iterator[BoundRows]:
    head: NumberedLines = []
    head_row_count, pending_error = 0, None
    for batch in batches:
        lines, rows, texts = head + batch, [], iter([line for _, line in head + batch])
        try:
            for row in parse_symbol_rows(texts, *split_symbol_columns(model), mapping, options):
                rows.append(row)
                if not head_row_count and len(rows) == 1:
                    head = lines[: len(lines) - operator.length_hint(texts)]
            pending_error = None
        except InputError as error:
            pending_error = _renumber_error(error, lines)
        if rows[head_row_count:]:
            yield split_symbol_codes(rows[head_row_count:], len(model.inputs), len(model.outputs))
        if rows:
            head_row_count = 1
        else:
            head = lines
        # Until a header or a row is found, the lines so far may be a title.
        if pending_error and (
            rows or str(pending_error).startswith("line ") or len(lines) >= _MIN_DECISION_ROWS
        ):
            break
    if pending_error:
        raise pending_error


def _renumber_error(error: InputError, lines: Sequence[tuple[int, str]]) -> InputError:
    """Replace the line number in the message of `error`, an index into `lines`, with the stream's own."""
    numbers = {str(index): str(number) for index, (number, _) in enumerate(lines, 1)}
    return InputError(
        re.sub(r"(?<=\bline )\d+", lambda found: numbers.get(found[0], found[0]), str(error), count=1)
    )
