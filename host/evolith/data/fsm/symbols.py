"""Reading the input sequence of a state machine, and any expected outputs, from delimited text."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from evolith.data.columns import format_names
from evolith.data.fsm.text_rows import find_first_row, select_lines, split_rows
from evolith.data.mapping import resolve_mapping, validate_mapping
from evolith.data.tables.records import DEFAULT_READ_OPTIONS
from evolith.errors import InputError, require
from evolith.model import CategoricalColumn
from evolith.model.column_names import match_name
from evolith.model.sources import ReadOptions

_WILDCARDS = ("", "-", "*")


def parse_symbol_rows(
    lines: Iterable[str],
    inputs: Sequence[CategoricalColumn],
    outputs: Sequence[CategoricalColumn],
    mapping: Mapping[str, str],
    options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> Iterator[list[float]]:
    """Yield the codes of `inputs` and then `outputs` for each row of `lines`, with NaN for an absent output.

    `mapping` renames the columns, and `options` overrides inference. With no header, the cells are the inputs
    in order. Bits may also be concatenated, as in KISS2.
    """
    columns = [*inputs, *outputs]
    names = [column.name for column in columns]
    validate_mapping(mapping, names)
    renamed = resolve_mapping(mapping, names)
    expected_names = [renamed.get(name, name) for name in names]
    are_inputs_bits = not any(column.symbols for column in inputs)

    def split_bits(cells: list[str]) -> list[str]:
        return list(cells[0]) if are_inputs_bits and len(cells) == 1 and len(inputs) > 1 else cells

    def is_header(cells: list[str]) -> bool:
        return all(match_name(name, cells) for name in expected_names[: len(inputs)])

    def is_data(cells: list[str]) -> bool:
        cells = split_bits(cells)
        return len(cells) == len(inputs) and all(
            c.find_code(cell) is not None for c, cell in zip(inputs, cells, strict=True)
        )

    def is_first_row(cells: list[str]) -> bool:
        if options.header_line is None:
            return is_header(cells) or is_data(cells)
        return is_header(cells) if options.header_line else is_data(cells)

    remaining = select_lines(lines, options)
    found = find_first_row(remaining, is_first_row, options)
    if found is None:
        input_names = format_names(expected_names[: len(inputs)])
        require(
            options.header_line != 0,
            f"with `header_line=0`, the first row must hold {input_names}",
        )
        raise InputError(f"found no header with the machine's inputs, {input_names}; see `mapping`")
    number, delimiter, header = found
    rows = split_rows(remaining, delimiter, header)
    has_header = options.header_line != 0 and is_header(header)
    if has_header:
        indices = [
            header.index(name) if (name := match_name(expected, header)) else None
            for expected in expected_names
        ]
    else:
        indices = [*range(len(inputs)), *[None] * len(outputs)]
        rows = ((n, split_bits(cells)) for n, cells in itertools.chain([(number, header)], rows))
    for number, cells in rows:
        if not (has_header or len(cells) == len(inputs)):
            raise InputError(f"line {number} does not have {len(inputs)} inputs; it has {len(cells)}")
        yield [
            _parse_symbol(
                column, "" if cell_index is None else cells[cell_index], number, index >= len(inputs)
            )
            for index, (column, cell_index) in enumerate(zip(columns, indices, strict=True))
        ]


def _parse_symbol(column: CategoricalColumn, cell: str, line_number: int, is_optional: bool) -> float:
    code = column.find_code(cell)
    if code is None and not (is_optional and cell in _WILDCARDS):
        raise InputError(f"line {line_number}: {column.format_symbol_error(cell)}")
    return float("nan") if code is None else code
