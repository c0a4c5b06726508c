"""Reading a Parquet file as columns."""

import io
import subprocess
import sys
from typing import Any, BinaryIO

import polars as pl

from evolith.data.columns import NoRowsError, TableColumn
from evolith.data.tables import records
from evolith.data.tables.cells import make_unique_names
from evolith.data.tables.frames import convert_array, parse_cells
from evolith.errors import InputError

MAX_FOOTER_BYTES = 16 << 20

_TIMEOUT_SECONDS = 120
_DECODER = """
import sys
import polars as pl

def convert_column(column, dtype):
    if dtype.is_numeric() or dtype == pl.Boolean:
        return column.cast(pl.Float64)
    if dtype.is_temporal():
        return column
    if dtype.is_nested() or dtype == pl.Binary:
        return column.is_null().replace_strict({True: "", False: "nested or binary"})
    return column.cast(pl.String).str.head(100).str.strip_chars().fill_null("")

frame = pl.scan_parquet(sys.stdin.buffer.read())
dtypes = frame.collect_schema().dtypes()
frame = frame.select(convert_column(pl.nth(index), dtype) for index, dtype in enumerate(dtypes)).collect()
if len(frame) != int(sys.argv[1]):
    sys.exit(f"expected {sys.argv[1]} rows, got {len(frame)}")
frame.write_ipc_stream(sys.stdout.buffer)
"""


def read_parquet(file: BinaryIO) -> list[TableColumn]:
    """Return the columns of the Parquet `file`. Its metadata is checked against the size limits first."""
    content = b""
    while chunk := file.read(max(len(content), 1 << 20)):
        content += chunk
        records.validate_byte_count(len(content))
    row_count = _validate_footer(content)
    if not row_count:
        raise NoRowsError("it has no rows")
    # polars aborts its process on some damaged pages, so a child process decodes them.
    command = [sys.executable, "-P", "-c", _DECODER, str(row_count)]
    try:
        result = subprocess.run(command, input=content, capture_output=True, timeout=_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise InputError(f"it is not a readable Parquet file (not decoded in {_TIMEOUT_SECONDS} s)") from None
    if result.returncode:
        cause = result.stderr.decode(errors="replace").strip().rpartition("\n")[2][:100]
        cause = "the decoder crashed" if result.returncode != 1 else cause
        raise InputError(f"it is not a readable Parquet file (status {result.returncode}, {cause!r})")
    frame = pl.read_ipc_stream(result.stdout)
    del content, result
    return list(map(_convert_series, make_unique_names(frame.columns), frame, strict=True))


def _convert_series(name: str, series: pl.Series) -> TableColumn:
    if series.dtype == pl.Time:
        return TableColumn(name, "time of day", series.to_physical().to_numpy() / 1e9)
    return parse_cells(name, series) if series.dtype == pl.String else convert_array(name, series.to_numpy())


def _validate_footer(content: bytes) -> int:
    """Check the limits and return the row count. polars does not report the uncompressed size."""
    length = int.from_bytes(content[-8:-4], "little")
    try:
        if length > MAX_FOOTER_BYTES or not content.endswith(b"PAR1"):
            raise ValueError
        # Field numbers are from parquet.thrift: FileMetaData, RowGroup, ColumnChunk and ColumnMetaData.
        row_groups = _read_thrift(io.BytesIO(content[-8 - length : -8]))[4]
        row_count = sum(abs(group[3]) for group in row_groups)
        column_count = max((len(group[1]) for group in row_groups), default=0)
        byte_count = sum(abs(chunk[3][6]) for group in row_groups for chunk in group[1])
    except LookupError, TypeError, ValueError, RecursionError:
        raise InputError(
            f"it is not a readable Parquet file (its footer is damaged or over {MAX_FOOTER_BYTES >> 20} MiB)"
        ) from None
    records.validate_table_size(row_count, column_count)
    records.validate_byte_count(byte_count)
    return int(row_count)


def _read_thrift(stream: io.BytesIO, type_id: int = 12) -> Any:
    """Read one value of Thrift's compact protocol. A struct, the default, is a dict by field number."""
    match type_id:
        case 1 | 2 | 3:  # a Boolean in a list, or a byte
            return stream.read(1)[0]
        case 4 | 5 | 6:  # a zigzag integer
            number = _read_varint(stream)
            return (number >> 1) ^ -(number & 1)
        case 7 | 8:  # a double, or a string
            return stream.read(8 if type_id == 7 else _read_varint(stream) % (1 << 32))
        case 9 | 10:  # a list or a set
            count, element_type = divmod(stream.read(1)[0], 16)
            return [
                _read_thrift(stream, element_type)
                for _ in range(count if count < 15 else _read_varint(stream))
            ]
        case 12:
            fields, field_id = {}, 0
            while header := stream.read(1)[0]:
                delta, field_type = divmod(header, 16)
                field_id = field_id + delta if delta else _read_thrift(stream, 4)
                fields[field_id] = (
                    field_type == 1 if field_type in (1, 2) else _read_thrift(stream, field_type)
                )
            return fields
    raise ValueError(f"unknown Thrift type {type_id}")


def _read_varint(stream: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError("varint exceeds 64 bits")
