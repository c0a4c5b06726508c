"""Macro names for columns, symbols and states that are valid and distinct in C and Verilog."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from evolith.model.columns import Column
from evolith.model.model import Model


def to_ascii(text: str) -> str:
    """Return `text` without accents and other non-ASCII characters."""
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


class _IdentifierAllocator:
    """An allocator of distinct identifiers."""

    def __init__(self) -> None:
        self._allocated: set[str] = set()
        self._stem_counts: Counter[str] = Counter()

    def allocate(self, prefix: str, text: str, suffixes: Sequence[str] = ()) -> str:
        """Return `prefix` and the words of `text` in upper case, and reserve it with all `suffixes`.

        A number is appended if the name, or the name with one of `suffixes`, is already allocated.
        """
        words = "_".join(re.findall("[A-Z0-9]+", to_ascii(text).upper()))[:40].rstrip("_")
        stem = f"{prefix}_{words or 'UNNAMED'}"
        while True:
            self._stem_counts[stem] += 1
            name = stem if self._stem_counts[stem] == 1 else f"{stem}_{self._stem_counts[stem]}"
            variants = {name + suffix for suffix in ("", *suffixes)}
            if not variants & self._allocated:
                self._allocated |= variants
                return name

    def allocate_columns(self, prefix: str, columns: Sequence[Column], has_reset_value: bool) -> list[str]:
        """Return a macro with `prefix` for each of `columns`, and reserve its constants' names.

        `has_reset_value` is true for the outputs of a series.
        """
        suffixes = ("_SCALE", "_OFFSET", *(("_RESET_VALUE", "_RESET_CODE") if has_reset_value else ()))
        return [
            self.allocate(
                prefix, column.name, ("_LOG2_SCALE", "_LOG2_OFFSET") if column.is_logarithmic else suffixes
            )
            for column in columns
        ]


class NamedCode(NamedTuple):
    """The macro for the code of a symbol or a state."""

    macro: str
    code: int
    text: str
    """The user's spelling."""


class NamedColumn(NamedTuple):
    """The macro for a column's index, and the macros for its symbols."""

    macro: str
    column: Column
    symbols: list[NamedCode]


class MacroNames(NamedTuple):
    """The macros that a model's C and Verilog headers derive from the user's names. All are distinct."""

    prefix: str
    inputs: list[NamedColumn]
    outputs: list[NamedColumn]
    measured: list[NamedColumn]
    """Empty unless the program observes."""
    states: list[NamedCode]
    """Empty unless the model has a machine specification."""


def derive_macro_names(model: Model, name: str) -> MacroNames:
    """Return the macros of `model` when it is exported as `name`."""
    prefix, identifiers = name.upper(), _IdentifierAllocator()

    def name_columns(group: str, columns: Sequence[Column]) -> list[NamedColumn]:
        # Columns are named before any symbol, so that a symbol never takes a column's macro.
        macros = identifiers.allocate_columns(
            f"{prefix}_{group}", columns, group == "OUT" and bool(model.program.observed)
        )
        return [
            NamedColumn(macro, column, name_codes(macro, range(len(column.symbols)), column.symbols))
            for macro, column in zip(macros, columns, strict=True)
        ]

    def name_codes(stem: str, codes: Sequence[int], texts: Sequence[str]) -> list[NamedCode]:
        pairs = zip(codes, texts, strict=True)
        return [NamedCode(identifiers.allocate(stem, text), code, text) for code, text in pairs]

    machine = model.dynamics.machine
    return MacroNames(
        prefix,
        name_columns("IN", model.inputs),
        name_columns("OUT", model.outputs),
        name_columns("MEASURED", model.outputs if model.program.observed else ()),
        name_codes(f"{prefix}_STATE", machine.codes, machine.specification.states) if machine else [],
    )
