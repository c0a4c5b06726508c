"""The datapath. It takes one term a clock and never stalls: the schedule has removed every hazard.

read -> [look up] -> factors -> product -> accumulate -> shift -> clamp -> [reduce] -> write
"""

from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.utils import ceil_log2

from evolith_hdl.arithmetic import (
    add_clamp,
    add_multiplier,
    add_ram,
    add_register,
    add_rom,
    add_wire,
    build_mux_tree,
    compute_signed_shape,
)
from evolith_hdl.small.microcode import Microcode
from evolith_hdl.small.tasks import TermMode

CONTROL_LAYOUT = data.StructLayout({"mode": 3, "last": 1, "final": 1})
"""The control bits that accompany a term. `last` ends a row and `final` ends a routine."""


class RowResult(NamedTuple):
    """A completed row, in the clock in which it is written."""

    control: Any
    cell: Value
    value: Value
    flags: Value


class Pipeline:
    """Builds the datapath for `microcode` in the module `m`."""

    def __init__(self, m: Module, microcode: Microcode) -> None:
        self._m = m
        self._microcode = microcode
        self._stored_shape = compute_signed_shape(microcode.stored_bounds)
        self.start = Signal()
        """High in the clock in which a routine starts at `first_row`."""
        self.first_row = Signal(range(len(microcode.rows) + 1))
        self.rotation = Signal(max(ceil_log2(microcode.cell_count), 1))

    def build_datapath(self, word: Any, control: Any, ports: list[Value]) -> RowResult:
        """Add every stage, for the term `word`, its `control` bits and the request's values `ports`."""
        m = self._m
        values = add_ram(m, "values", self._stored_shape, 1 << len(self.rotation))
        read, write = values.read_port(), values.write_port()

        m.d.comb += read.addr.eq(word.source + self.rotation)
        word = data.View(word.shape(), add_register(m, "read_word", word.as_value()))
        control = self._delay_control(control, "read")
        operand = add_wire(m, "operand", build_mux_tree(word.source_select, [read.data, *ports]))

        coefficient, interpolation = word.coefficient, None
        if self._microcode.table_starts:
            operand, interpolation = self._add_lookup(word, operand)
            coefficient = add_register(m, "coefficient", coefficient)
            control = self._delay_control(control, "lookup")

        control, total, row = self._add_accumulator(control, operand, coefficient, interpolation)
        result = self._add_output_stages(control, total, row)
        m.d.comb += [
            write.addr.eq(result.cell + self.rotation),
            write.data.eq(result.value),
            write.en.eq(result.control.last),
        ]
        return result

    def _delay_control(self, control: Any, stage: str) -> Any:
        delayed = Signal(CONTROL_LAYOUT, name=f"{stage}_control")
        self._m.d.sync += delayed.eq(control)
        return delayed

    def _add_lookup(self, word: Any, operand: Value) -> tuple[Value, tuple[Value, Value] | None]:
        """Return `operand` or its table entry, and the slope and the fraction for interpolation."""
        m, microcode = self._m, self._microcode
        indices = [operand.shift_right(shift).as_unsigned() for shift in microcode.table_shifts]
        index = add_wire(m, "table_index", build_mux_tree(word.table_shift, indices))
        start = add_wire(
            m, "table_start", build_mux_tree(word.table, [Const(start) for start in microcode.table_starts])
        )
        # The successor of an odd entry is the even entry of the next pair.
        even, odd = (
            add_rom(m, f"{name}_entries", bank, (Cat(carry, start) + index)[1:]).entry
            for name, bank, carry in zip(("even", "odd"), microcode.table_banks, (1, 0), strict=True)
        )
        is_odd = add_register(m, "is_odd", Cat(index, 0)[0])
        entry = add_wire(m, "entry", Mux(is_odd, odd, even))
        looked_up = Mux(
            add_register(m, "has_lookup", word.has_lookup), entry, add_register(m, "direct_operand", operand)
        )
        interpolation = None
        if TermMode.INTERPOLATE in microcode.modes:
            fractions = [
                operand[:shift].shift_left(microcode.fraction_bits - shift)
                if shift in microcode.interpolated_shifts
                else None
                for shift in microcode.table_shifts
            ]
            # Inverting the multiplexer's result and the sum costs no LUTs, unlike a subtractor's inverter.
            next_entry = add_wire(m, "next_entry", Mux(is_odd, even, odd), signed(16))
            slope = add_wire(m, "slope", ~(~next_entry + entry), signed(16))
            interpolation = slope, add_register(m, "fraction", build_mux_tree(word.table_shift, fractions))
        return add_wire(m, "looked_up", looked_up), interpolation

    def _add_accumulator(
        self, control: Any, operand: Value, coefficient: Value, interpolation: tuple[Value, Value] | None
    ) -> tuple[Any, Value, Any]:
        """Return the control bits, the sum of a row's terms, and the row's word one clock earlier."""
        m, microcode = self._m, self._microcode
        shape = compute_signed_shape(microcode.accumulator_bounds)
        left, right = operand, coefficient
        if TermMode.SQUARE in microcode.modes:
            squares = control.mode == TermMode.SQUARE
            left = add_wire(m, "offset", operand - Mux(squares, coefficient, 0), signed(16))
            right = Mux(squares, left, coefficient)
        if interpolation:
            interpolates = control.mode == TermMode.INTERPOLATE
            left, right = (
                Mux(interpolates, interpolation[0], left),
                Mux(interpolates, interpolation[1], right),
            )
        multiplies = max(microcode.modes) >= TermMode.MULTIPLY
        product = add_multiplier(m, left, right) if multiplies else Const(0)
        control = self._delay_control(control, "factor")
        # A register's synchronous clear costs no LUTs, unlike a multiplexer.
        bypass = add_register(m, "addend", Mux(control.mode[1], add_register(m, "bypass", operand), 0))
        negates = add_register(m, "negates", control.mode == TermMode.SUBTRACT)
        control = self._delay_control(control, "product")

        row_index = Signal.like(self.first_row, name="row_index")
        next_row_index = add_wire(m, "next_row", Mux(self.start, self.first_row, row_index + control.last))
        m.d.sync += row_index.eq(next_row_index)
        row = add_rom(m, "rows", microcode.rows, next_row_index)

        total = Signal(shape, reset_less=True)
        base = Mux(add_register(m, "row_begins", self.start | control.last), row.bias, total)
        if interpolation:
            base = Mux(control.mode == TermMode.INTERPOLATE, bypass.shift_left(microcode.fraction_bits), base)
        term = add_wire(m, "term", Mux(control.mode[2], product, Mux(negates, ~bypass, bypass)), shape)
        # The extra low bit carries in the one that completes a negation. With `negates` on both sides of
        # that bit, nextpnr-ice40 can fail to finish routing.
        m.d.sync += total.eq((Cat(1, add_wire(m, "base", base, shape)) + Cat(negates, term))[1:])
        return self._delay_control(control, "total"), total, row

    def _add_output_stages(self, control: Any, total: Value, row: Any) -> RowResult:
        m, microcode = self._m, self._microcode
        row = data.View(row.shape(), add_register(m, "total_row", row.as_value()))
        shifted = add_register(
            m, "shifted", total >> row.shift, compute_signed_shape(microcode.shifted_bounds)
        )
        cell = add_register(m, "shifted_cell", row.cell)
        control = self._delay_control(control, "shifted")

        value: Value = shifted
        flags: Value = Const(0)
        if microcode.has_clamps:
            limits = add_rom(m, "limits", microcode.limits, row.limits)
            value, is_clamped = add_clamp(m, shifted, limits)
            flags = Mux(is_clamped, limits.flag, 0)
        value = add_wire(m, "clamped", value, self._stored_shape)
        if not microcode.has_reduction:
            return RowResult(control, cell, value, flags)

        control, value = self._delay_control(control, "reduction"), add_register(m, "reduction_input", value)
        continues = add_register(m, "shifted_continued", row.continued)
        continues = add_register(m, "reduction_continued", continues)
        partial_sum = Signal(self._stored_shape)
        reduced = add_wire(m, "reduction", partial_sum + value, self._stored_shape)
        with m.If(control.last):
            m.d.sync += partial_sum.eq(Mux(continues, reduced, 0))
        return RowResult(
            control,
            add_register(m, "reduction_cell", cell),
            reduced,
            add_register(m, "reduction_flags", flags),
        )
