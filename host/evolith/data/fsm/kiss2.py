"""Reading KISS2, whose rows are `inputs state next-state outputs`."""

import re

from evolith.errors import InputError, require
from evolith.model.fsm.machine import Machine, assemble_machine
from evolith.model.fsm.naming import NamedRow, validate_transition_count
from evolith.model.fsm.transitions import MAX_PORT_BITS


def parse_kiss2(text: str) -> Machine:
    """Return the machine in the KISS2 source `text`. Unspecified transitions are don't-cares."""
    widths: dict[str, int] = {}
    labels: dict[str, list[str]] = {}
    rows: list[NamedRow] = []
    reset, reset_location = None, ""
    for number, line in enumerate(text.splitlines(), 1):
        location, words = f"line {number}", line.partition("#")[0].split()
        keyword = words[0].lower() if words else "."
        if keyword in (".e", ".end", ".end_kiss"):
            break
        if keyword in (".i", ".o", ".p"):
            if re.fullmatch(r"[0-9]{1,9}", " ".join(words[1:])) is None:
                raise InputError(f"{location}: {keyword} takes one number, got {' '.join(words[1:])[:40]!r}")
            declared = widths.setdefault(keyword, int(words[1]))
            if declared != int(words[1]):
                raise InputError(
                    f"{location}: {keyword} was {declared} above, got {words[1]}; use one machine per file"
                )
        elif keyword in (".ilb", ".ob"):
            labels[keyword] = words[1:]
        elif keyword == ".r":
            if len(words) != 2:
                raise InputError(f"{location}: .r takes one state, got {len(words) - 1}")
            reset, reset_location = words[1], location
        elif not keyword.startswith("."):
            if len(words) != 4:
                raise InputError(
                    f"{location} has {len(words)} fields; a row is inputs, state, next state and outputs"
                )
            inputs, outputs = (
                _parse_bits(words[0], ".i", widths, location),
                _parse_bits(words[3], ".o", widths, location),
            )
            state, next_state = (None if name in ("*", "-", "ANY") else name for name in words[1:3])
            rows.append(NamedRow(location, state, inputs, next_state, outputs))
            validate_transition_count(len(rows))
    # A truncated file would otherwise give a smaller machine, with no error.
    require(
        len(rows) >= widths.get(".p", 0), f".p declares {widths.get('.p')} rows, but there are {len(rows)}"
    )
    require(bool(rows), "it has no transitions")

    def choose_port_names(prefix: str, width: int, declared_names: list[str]) -> list[str]:
        return (
            declared_names
            if len(set(declared_names)) == len(declared_names) == width
            else [f"{prefix}{i}" for i in range(width)]
        )

    input_names = choose_port_names("in", len(rows[0].inputs), labels.get(".ilb", []))
    return assemble_machine(
        input_names,
        choose_port_names("out", len(rows[0].outputs), labels.get(".ob", [])),
        rows,
        reset,
        reset_location,
        unspecified="dont-care",
    )


def _parse_bits(field: str, keyword: str, widths: dict[str, int], location: str) -> list[str | None]:
    width = widths.setdefault(keyword, len(field))
    if len(field) != width:
        raise InputError(f"{location}: {field[:40]!r} has {len(field)} bits, but {keyword} is {width}")
    if width > MAX_PORT_BITS:
        raise InputError(f"{location} has a field of {width} bits, over the limit of {MAX_PORT_BITS} bits")
    if field.strip("01-"):
        raise InputError(f"{location}: {field[:40]!r} may hold only 0, 1 and -")
    return [None if bit == "-" else bit for bit in field]
