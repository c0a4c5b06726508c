"""A model's hash, which flashed boards report and model files store.

The hashed bytes are defined by the field lists here, not by the Python classes. Renaming a class or
adding a field therefore changes no released hash.
"""

import hashlib
from collections.abc import Sequence
from typing import assert_never

import msgspec

from evolith.model.columns import CategoricalColumn, Column, NumericColumn
from evolith.model.program import Program, Register
from evolith.model.records import Record
from evolith.model.stages import (
    Clamp,
    Distance,
    DistanceRow,
    LookupTable,
    Relu,
    Stage,
    Sum,
    SumRow,
    Threshold,
)

HASHED_FIELDS: dict[type[Record], tuple[str, ...]] = {
    Program: ("input_count", "input_kind", "registers", "stages", "outputs", "observed", "shows_state"),
    Register: ("initial", "next", "range"),
    NumericColumn: ("name", "scale", "offset", "limits", "symbols"),
    CategoricalColumn: ("name", "scale", "offset", "limits", "symbols"),
    SumRow: ("inputs", "weights", "bias", "shift"),
    DistanceRow: ("inputs", "centres", "shift"),
}
"""The fields of each non-stage record that are always hashed, in order. A released entry never changes."""

ADDED_FIELDS: dict[type[Record], tuple[str, ...]] = {NumericColumn: ("training_range", "is_logarithmic")}
"""Fields added to a released class. Each is hashed only if it differs from its default."""


def compute_hash(program: Program, inputs: Sequence[Column], outputs: Sequence[Column]) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of `program`, `inputs` and `outputs` as JSON."""
    identity = [_select_fields(program), *([_select_fields(c) for c in side] for side in (inputs, outputs))]
    return hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:16]


def get_stage_fields(stage: Stage) -> tuple[str, ...]:
    """Return the fields of `stage` that are always hashed, in order. A released entry never changes."""
    match stage:
        case Sum() | Distance():
            return ("name", "rows")
        case LookupTable():
            return ("name", "inputs", "entries", "shift", "interpolate")
        case Relu() | Threshold():
            return ("name", "inputs")
        case Clamp():
            return ("name", "inputs", "limits", "flag")
        case _:
            assert_never(stage)


def _select_fields(record: Record) -> dict[str, object]:
    names = list(get_stage_fields(record) if isinstance(record, Stage) else HASHED_FIELDS[type(record)])
    if added := ADDED_FIELDS.get(type(record)):
        defaults = {field.name: field.default for field in msgspec.structs.fields(record)}
        names += [name for name in added if getattr(record, name) != defaults[name]]
    tag = record.__struct_config__.tag
    fields: dict[str, object] = {} if tag is None else {"kind": tag}
    for name in names:
        value = getattr(record, name)
        is_nested = isinstance(value, tuple) and value and isinstance(value[0], Record)
        fields[name] = [_select_fields(item) for item in value] if is_nested else value
    return fields
