"""Reading a file as blocks of numbered lines, so that a large file is never whole in memory."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, cast

import charset_normalizer
import numpy as np
import polars as pl

from evolith.data.columns import NoRowsError
from evolith.data.tables.shapes import FIELD_SEPARATOR, validate_column_count
from evolith.errors import InputError
from evolith.model.sources import ReadOptions

MAX_BYTES = 512 << 20
MAX_LINES = 10_000_000
MAX_CELLS = 50_000_000
MAX_LINE_LENGTH = 100_000
DEFAULT_READ_OPTIONS = ReadOptions()

_SAMPLE_BYTES = 1 << 16
_BLOCK_SIZE = 1 << 22
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
"""Most likely first. A table has too few letters for the library to rank encodings by language."""
_IGNORED_CHARACTERS = "\x00\x1a\x1f\ufeff\u200b"
_IGNORED = re.compile(rf"\x1b\[[0-9;]*m|[{_IGNORED_CHARACTERS}]")

type Blocks = Iterator[pl.DataFrame]
"""Frames of `line`, the 1-based line number, and `record`."""


@contextmanager
def translate_read_errors(path: object) -> Iterator[None]:
    """Convert read errors to `InputError`, with `path` at the start of the message."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: it is a damaged gzip file ({error})") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError as error:
        raise InputError(f"cannot read {path}: {error}; give another `encoding`") from None
    except NoRowsError as error:
        raise NoRowsError(f"cannot read {path}: {error}") from None
    except (InputError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {error}") from None


@contextmanager
def open_file(path: Path) -> Iterator[io.BufferedReader]:
    """Open `path` for reading bytes, which are decompressed if it is a gzip file."""
    with path.open("rb", buffering=_SAMPLE_BYTES) as opened:
        file = cast(io.BufferedReader, opened)
        if file.peek().startswith(b"\x1f\x8b"):
            file = io.BufferedReader(cast(io.RawIOBase, gzip.GzipFile(fileobj=file)), _SAMPLE_BYTES)
        with file:
            yield file


def get_format(file: io.BufferedReader) -> Literal["workbook", "parquet", "text"]:
    """Return the format that the first bytes of `file` indicate."""
    head = file.peek()
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("it is an old or encrypted workbook; save it as .xlsx or CSV")
    if head.startswith(b"PAR1\x15"):  # the magic number alone is also a plausible column name
        return "parquet"
    return "workbook" if head.startswith(b"PK\x03\x04") else "text"


def validate_byte_count(byte_count: int) -> None:
    """Raise `InputError` if `byte_count` exceeds `MAX_BYTES`."""
    if byte_count > MAX_BYTES:
        raise InputError(
            f"it is larger than the limit of {MAX_BYTES >> 20} MiB, with at least {byte_count:,} bytes"
        )


def validate_table_size(line_count: int, column_count: int) -> None:
    """Raise `InputError` if a table of `line_count` by `column_count` exceeds a limit."""
    validate_column_count(column_count)
    if line_count > MAX_LINES or line_count * column_count > MAX_CELLS:
        raise InputError(
            f"it is past the limit of {MAX_LINES:,} lines or {MAX_CELLS:,} cells, with at least "
            f"{line_count:,} lines and {line_count * column_count:,} cells"
        )


def count_lines(path: Path) -> int:
    """Return the line count of `path`, or 0 for a pipe. Raise `InputError` as soon as a limit is exceeded."""
    line_count = byte_count = 0
    if path.is_file():
        with open_file(path) as file:
            while block := file.read(_BLOCK_SIZE):
                codes = np.frombuffer(block, np.uint8)
                line_count += max(int(np.count_nonzero(codes == end)) for end in b"\r\n")
                byte_count += len(block)
                validate_byte_count(byte_count)
                validate_table_size(line_count, 1)
    return line_count


def read_lines(path: Path, options: ReadOptions = DEFAULT_READ_OPTIONS) -> Iterator[str]:
    """Yield the lines of `path` under the encoding and sheet of `options`.

    A workbook's rows have tabs between their cells. A Parquet file has no lines.
    """
    with open_file(path) as file:
        match get_format(file):
            case "workbook":
                yield from read_sheet_block(file, options)["record"].str.replace_all(FIELD_SEPARATOR, "\t")
            case "text":
                for text in decode_file(file, options)[1]:
                    yield from map(_validate_line_length, text.removesuffix("\n").split("\n"))


def decode_file(file: io.BufferedReader, options: ReadOptions) -> tuple[str, Iterator[str]]:
    """Return the encoding of `file`, which `options` may give, and its text in blocks of whole lines."""
    encoding = options.encoding
    if encoding is None:
        # A character that the end of the sample splits must not count against UTF-8.
        sample = file.peek().rstrip(bytes(range(128, 256)))
        matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10)
        encoding = min((match.encoding for match in matches), key=_ENCODINGS.index, default="utf_8")
    return encoding, read_text_blocks(io.TextIOWrapper(file, encoding, errors="replace"))


def read_text_blocks(file: io.TextIOWrapper | io.StringIO) -> Iterator[str]:
    """Yield the text of `file` in blocks of whole records, without terminal escapes and padding."""
    character_count = 0
    with file:
        while text := file.read(_BLOCK_SIZE):
            text += file.readline(MAX_LINE_LENGTH + 1)
            quote_count = text.count('"')
            for _ in range(100):  # a quoted cell may hold line breaks
                if quote_count % 2 == 0:
                    break
                line = file.readline(MAX_LINE_LENGTH + 1)
                text, quote_count = text + line, quote_count + line.count('"')
            is_first, character_count = not character_count, character_count + len(text)
            validate_byte_count(character_count)
            # Searching for each character is many times as fast as the pattern.
            if any(character in text for character in "\x1b" + _IGNORED_CHARACTERS):
                text = _IGNORED.sub("", text)
            if is_first and len(re.findall(r"[\x01-\x08\x0e-\x1e]", text[:4096])) > len(text[:4096]) / 50:
                raise InputError("it is not text; save it as CSV, .xlsx or Parquet, or give `encoding`")
            if len(text) > _BLOCK_SIZE:  # the block may end inside a line that is too long
                _validate_line_length(text.rpartition("\n")[2])
            yield text


def number_lines(texts: Iterable[str]) -> Blocks:
    """Yield each of `texts` as a block whose records are raw lines."""
    start = 1
    for text in texts:
        # Each polars call has a fixed cost, which dominates on the short texts of a stream.
        if len(text) <= MAX_LINE_LENGTH:
            lines = pl.Series(text.removesuffix("\n").split("\n"), dtype=pl.String)
        else:
            lines = pl.Series([text.removesuffix("\n")]).str.split("\n").explode()
            if len(long := (lines.str.len_chars() > MAX_LINE_LENGTH).arg_true()):
                raise InputError(
                    f"line {start + long[0]} is longer than the limit of {MAX_LINE_LENGTH:,} characters"
                )
        yield pl.DataFrame({"line": np.arange(start, start + len(lines)), "record": lines})
        start += len(lines)


def read_sheet_block(file: io.BufferedReader, options: ReadOptions) -> pl.DataFrame:
    """Return the records of the workbook `file`, from the sheet of `options` if it names one."""
    from evolith.data.tables.workbook import read_sheet

    records = [FIELD_SEPARATOR.join(row) for row in read_sheet(file, options.sheet)] or [""]
    return pl.DataFrame({"line": np.arange(1, len(records) + 1), "record": records})


def _validate_line_length(line: str) -> str:
    if len(line) > MAX_LINE_LENGTH:
        raise InputError(
            f"a line is longer than the limit of {MAX_LINE_LENGTH:,} characters, with at least {len(line):,}"
        )
    return line
