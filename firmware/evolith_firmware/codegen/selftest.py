"""The data of `NAME_selftest`: synthetic arguments, with the results that the host computes for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evolith.model import CategoricalColumn, Column, Interval, Model, Status
from evolith.model.columns import NOT_A_NUMBER
from evolith_firmware.codegen import c_text
from evolith_firmware.codegen.c_text import RealType
from evolith_firmware.codegen.conversions import get_missing_codes

# The self-test replays a run from its start; the rest would not fit a small chip.
_MAX_VECTOR_WORDS = 2048
_MAX_SYMBOL_ROWS = 32


class Probe(NamedTuple):
    """One column's value in the user's units, its code, and the status that encoding it sets."""

    value: float
    code: int
    status: int = 0


class ConversionTable(NamedTuple):
    """Calls of `encode` or `decode`, one per row."""

    row_count: int
    values: list[float]
    words: list[int]
    """Each row's codes and then, for `encode`, its status."""


class SelfTest:
    """The arrays from which `selftest.c.j2` renders the self-test."""

    def __init__(self, model: Model, real_type: RealType) -> None:
        """Build the tests of `model`, whose conversions take values of `real_type`."""
        program = model.program
        self._model = model
        self._dtype = np.float32 if real_type == "float" else np.float64
        self.number_words = 2 if max(program.output_bytes, program.state_bytes) == 4 else 1
        """The number of 16-bit words in each integer."""
        self.vector_words = self._pack_vectors()
        self.tables: dict[str, ConversionTable] = {}
        """The conversion tests, by the name of the function under test."""
        if model.inputs:
            self.tables["encode"] = self._build_encode_table(model.inputs, program.input_range)
        if program.observed:
            self.tables["encode_measured"] = self._build_encode_table(
                model.outputs, program.measurement_range
            )
        output_ranges = (program.ranges[slot] for slot in program.outputs)
        decode_probes = list(map(self._build_decode_probes, model.outputs, output_ranges, strict=True))
        self.tables["decode"] = self._build_table(decode_probes, has_status=False)

    def _pack_numbers(self, numbers: Sequence[int]) -> list[int]:
        return [word for number in numbers for word in c_text.split_words(number, self.number_words)]

    def _pack_vectors(self) -> list[int]:
        """Return the words of each vector's operation, request values and reply."""
        words: list[int] = []
        for vector in self._model.vectors:
            if len(words) > _MAX_VECTOR_WORDS:
                break
            request, reply = vector.request, vector.reply
            status = [reply.status] if reply.outputs else []
            words.append(int(request.operation))
            words += self._pack_numbers([*request.values, *status, *reply.outputs, *reply.state])
        return words

    def _build_table(self, column_probes: Sequence[Sequence[Probe]], *, has_status: bool) -> ConversionTable:
        """Combine `column_probes` into rows. A column with fewer probes than another repeats them."""
        table = ConversionTable(max(map(len, column_probes)), [], [])
        for index in range(table.row_count):
            row = [probes[index % len(probes)] for probes in column_probes]
            status = int(np.bitwise_or.reduce([probe.status for probe in row]))
            table.values.extend(probe.value for probe in row)
            table.words.extend(self._pack_numbers([probe.code for probe in row] + [status] * has_status))
        return table

    def _build_encode_table(self, columns: Sequence[Column], code_range: Interval) -> ConversionTable:
        column_probes = [self._build_encode_probes(column, code_range) for column in columns]
        return self._build_table(column_probes, has_status=True)

    def _build_encode_probes(self, column: Column, code_range: Interval) -> list[Probe]:
        """Probe both sides of rounding ties near zero and the limits, saturation and the missing codes.

        The probes depend on the format of `column` alone, so they reveal nothing else about the training
        data.
        """
        if isinstance(column, CategoricalColumn):
            return _build_symbol_probes(column)
        codes = np.array(
            [0.5, code_range.low * 3 // 4 + 0.5, code_range.high * 3 // 4 + 0.5, 2 * code_range.high]
        )
        # Staying within the type keeps every literal finite.
        max_value = float(np.finfo(self._dtype).max)
        with np.errstate(over="ignore"):
            ties = np.clip(column.decode_codes(codes), -max_value / 2, max_value).astype(self._dtype)
        arithmetic_dtype = np.float32 if column.fits_float32 else np.float64
        with np.errstate(over="ignore"):
            below_ties = np.nextafter(ties[:3].astype(arithmetic_dtype), arithmetic_dtype(-np.inf))
        if column.is_logarithmic:
            ties = np.append(ties, [0, -1])
        missing_codes = np.array(get_missing_codes(self._model), self._dtype)
        values = np.concatenate([ties, below_ties[np.isfinite(below_ties)], missing_codes], dtype=np.float64)
        is_missing = np.isin(values, missing_codes)
        expected_codes = column.encode_values(np.where(is_missing, np.nan, values), code_range)
        is_clamped = column.round_to_codes(values) != expected_codes
        status = np.where(is_missing, NOT_A_NUMBER, is_clamped * Status.INPUT_CLAMPED)
        return list(map(Probe, values.tolist(), expected_codes.tolist(), status.tolist(), strict=True))

    def _build_decode_probes(self, column: Column, code_range: Interval) -> list[Probe]:
        if isinstance(column, CategoricalColumn):
            return _build_symbol_probes(column)
        codes = np.array([code_range.low, code_range.clamp(1), code_range.high])
        return list(map(Probe, column.decode_codes(codes).tolist(), codes.tolist(), strict=True))


def _build_symbol_probes(column: CategoricalColumn) -> list[Probe]:
    codes = range(column.limits.low, column.limits.high + 1)[:_MAX_SYMBOL_ROWS]
    codes_by_number = column.codes_by_number or {float(code): code for code in codes}
    return [Probe(number, code) for number, code in codes_by_number.items()][:_MAX_SYMBOL_ROWS]
