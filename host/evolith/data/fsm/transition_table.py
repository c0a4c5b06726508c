"""A state machine as a table with the columns state, input, next and output."""

import re
from collections.abc import Iterable, Sequence

from evolith.data.columns import format_names
from evolith.data.fsm.text_rows import count_columns, find_first_row, select_lines, validate_row_width
from evolith.data.tables.delimiters import split_cells
from evolith.data.tables.records import DEFAULT_READ_OPTIONS
from evolith.errors import InputError, require
from evolith.model.fsm.machine import Machine, assemble_machine
from evolith.model.fsm.naming import NamedRow, validate_transition_count
from evolith.model.fsm.transitions import MAX_PORT_BITS
from evolith.model.sources import ReadOptions
from evolith.progress import SILENT, Progress

_STATE = re.compile(r"(?i)((current|present|from)[ _-]?)?state|from")
_NEXT = re.compile(r"(?i)(next|to|new)([ _-]?state)?")
_INPUT = re.compile(r"(?i)(in|input|event)s?([ _\d-].*)?")
_OUTPUT = re.compile(r"(?i)(out|output|action)s?([ _\d-].*)?")
_REMARKS_WORD = re.compile(
    r"(comment|note|remark|description|descr?|explanation|annotation|documentation|doc|rationale|reason"
    r"|meaning|purpose|memo|detail|info|why|todo|commentaire|remarque|comentario|nota)s?"
    r"|kommentare?|(bemerkung|anmerkung|beschreibung)(en)?|备注|備考"
)
_WILDCARDS = ("-", "*")
_MIN_SENTENCE_WORDS = 3


def parse_transition_table(
    lines: Iterable[str], options: ReadOptions = DEFAULT_READ_OPTIONS, progress: Progress = SILENT
) -> Machine | None:
    """Return the machine in `lines`, or None if no header has a state and a next state.

    The first row's state is the reset state. `options` overrides inference, and excluded columns are logged
    to `progress`.
    """
    remaining = select_lines(lines, options)
    found = None if options.header_line == 0 else find_first_row(remaining, _is_header, options)
    if found is None:
        return None
    _, delimiter, header = found
    state_index, next_index = (
        next(i for i, name in enumerate(header) if p.fullmatch(name)) for p in (_STATE, _NEXT)
    )
    others = [index for index, name in enumerate(header) if name and index not in (state_index, next_index)]
    inputs = [
        i
        for i in others
        if _INPUT.fullmatch(header[i]) or (i < next_index and not _OUTPUT.fullmatch(header[i]))
    ]
    outputs = [index for index in others if index not in inputs]
    require(
        bool(inputs and outputs),
        f"a transition table needs the columns state, input, next and output, got {format_names(header)}",
    )
    require(
        len(others) <= 2 * MAX_PORT_BITS,
        f"it has over the limit of {MAX_PORT_BITS} inputs or outputs, with {len(others)} in all",
    )

    records: dict[int, list[str]] = {}
    for number, line in remaining:
        validate_transition_count(len(records))
        if (cells := split_cells(line, delimiter))[: len(header)] != header:
            records[number] = cells
    remarks = [index for side in (inputs, outputs) for index in _find_remarks(header, side, records.values())]
    inputs, outputs = ([index for index in side if index not in remarks] for side in (inputs, outputs))
    remarks_names = format_names(header[index] for index in remarks)
    hint = "to keep a column, start its name with input_ or output_"
    require(
        bool(inputs and outputs),
        f"a transition table needs an input and an output besides the remarks in {remarks_names}; {hint}",
    )
    if remarks:
        progress.log_message(f"excluded as remarks: {remarks_names}; {hint}")
    ports = [*inputs, *outputs]
    require(
        len({header[i].casefold() for i in ports}) == len(ports),
        f"two columns have the same name, among {format_names(header[i] for i in ports)}",
    )

    # Remarks at the end of a row may be left out, or hold the delimiter without quotes.
    ends_in_remarks = count_columns(header) - 1 in remarks
    column_count = max(state_index, next_index, *ports) + 1 if ends_in_remarks else count_columns(header)
    rows = []
    for number, cells in records.items():
        validate_row_width(number, cells[:column_count] if ends_in_remarks else cells, column_count)
        empty = [header[index] for index in (state_index, next_index, *inputs) if not cells[index]]
        if empty:
            raise InputError(f"line {number} leaves {format_names(empty)} empty; write * to match any value")
        names = [None if cell in _WILDCARDS else cell or "none" for cell in cells]
        input_values, output_values = ([names[index] for index in side] for side in (inputs, outputs))
        rows.append(
            NamedRow(f"line {number}", names[state_index], input_values, names[next_index], output_values)
        )
    return assemble_machine([header[i] for i in inputs], [header[i] for i in outputs], rows)


def _is_header(cells: list[str]) -> bool:
    return all(any(map(pattern.fullmatch, cells)) for pattern in (_STATE, _NEXT))


def _find_remarks(header: Sequence[str], candidates: list[int], rows: Iterable[list[str]]) -> list[int]:
    """Return the indices among `candidates`, the input or the output columns, that hold remarks."""
    remarks = []
    for index in candidates:
        name = header[index]
        cells = [row[index] for row in rows if index < len(row) and row[index] not in ("", *_WILDCARDS)]
        words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
        has_remarks_name = any(map(_REMARKS_WORD.fullmatch, words[-1:])) or name.startswith(("#", "//"))
        has_phrases = any(" " in cell for cell in cells)
        if re.match(r"(?i)(in|out)put_", name) or (cells and set(cells) <= {"0", "1"}):
            continue
        if len(candidates) == 1 or _INPUT.fullmatch(name) or _OUTPUT.fullmatch(name):
            # The name alone is not enough here: `note` may be the only output of a melody player.
            is_remarks = has_remarks_name and has_phrases
        else:
            is_remarks = has_remarks_name or _is_free_text(cells)
        if is_remarks:
            remarks.append(index)
    return remarks


def _is_free_text(cells: list[str]) -> bool:
    """Return whether at least half of `cells` are sentences and, unlike symbols, they rarely repeat."""
    sentence_count = sum(len(cell.split()) >= _MIN_SENTENCE_WORDS for cell in cells)
    return bool(cells) and 2 * sentence_count >= len(cells) and 4 * len(set(cells)) >= 3 * len(cells)
