"""`optimize='speed'`: one step as straight-line C.

A value is computed when a sum first needs it and is added at once, so that few values are live together
and a Cortex-M0's eight low registers can hold them.
"""

from collections import Counter
from collections.abc import Iterator
from typing import assert_never

from msgspec.structs import replace

from evolith.model import (
    INT16,
    Clamp,
    Distance,
    DistanceRow,
    Interval,
    LookupTable,
    Program,
    Relu,
    Status,
    Sum,
    SumRow,
    Threshold,
)
from evolith.model.analysis import count_uses, find_range_checks, find_status_slots, map_slot_definitions
from evolith_firmware.codegen.c_text import format_integer

Emitter = Iterator[int]
"""A generator that emits statements, and yields each slot that must be computed before it resumes."""


class UnrolledStep:
    """The statements and the lookup tables from which `speed.c.j2` renders a step."""

    def __init__(self, program: Program, name: str) -> None:
        """Emit the statements of `program`, which is exported as `name`."""
        self.lines: list[str] = []
        self.tables: dict[tuple[int, ...], str] = {}
        """The C name of each lookup table that `lines` read."""
        self._program = program
        self._name = name
        self._ranges = program.ranges
        self._definitions = map_slot_definitions(program)
        self._use_counts = count_uses(program)
        self._computed: set[int] = set()
        self._possible_status = 0

        # A clamp's flag counts even if nothing reads its value.
        status_slots = find_status_slots(program)
        range_checks = {
            clamp: check for clamp, check in find_range_checks(program).items() if clamp in status_slots
        }
        if range_checks:
            self.lines.append("DECLARE_OUTSIDE_FLAG();")
        for clamp_slot, check_slot in range_checks.items():
            self._emit_checked_clamp(clamp_slot, check_slot)
        fused_slots = set(range_checks.values())
        status_slots = [slot for slot in status_slots if slot not in fused_slots]
        for slot in status_slots:
            stage, index = self._definitions[slot]
            if stage.get_input_slots(index)[0] < program.input_count:
                self._emit_with_dependencies(slot)
        for index, slot in enumerate(program.outputs):
            self._emit_with_dependencies(slot)
            self.lines.append(f"out[{index}] = ({name}_output_t)v{slot};")
        for slot in status_slots:
            self._emit_with_dependencies(slot)
        self._emit_register_stores()
        self.lines += [f"(void)v{slot};" for slot in status_slots]

    def _emit_with_dependencies(self, slot: int) -> None:
        # An explicit stack, since a program may be deeper than Python's recursion limit.
        stack: list[Emitter] = [iter([slot])]
        while stack:
            dependency = next(stack[-1], None)
            if dependency is None:
                stack.pop()
            elif dependency not in self._computed:
                self._computed.add(dependency)
                stack.append(self._emit_slot(dependency))

    def _emit_slot(self, slot: int) -> Emitter:
        program = self._program
        if slot < program.input_count:
            self._emit_definition(slot, f"in[{slot}] != 0" if program.input_kind == "bit" else f"in[{slot}]")
            return
        if slot < program.first_stage_slot:
            self._emit_definition(slot, f"state->registers[{slot - program.input_count}]")
            return
        stage, index = self._definitions[slot]
        match stage:
            case Sum():
                yield from self._emit_sum(f"s{slot}", stage.rows[index])
                self._emit_definition(slot, _format_shift(f"s{slot}", stage.rows[index].shift))
            case Distance():
                yield from self._emit_distance(slot, stage.rows[index])
            case LookupTable():
                yield stage.inputs[index]
                self._emit_lookup(slot, stage.inputs[index], stage)
            case Relu():
                yield stage.inputs[index]
                self._emit_definition(slot, f"RELU(v{stage.inputs[index]})")
            case Threshold():
                yield stage.inputs[index]
                # With the barrier, the comparison stays two instructions instead of becoming a branch.
                self._emit_definition(slot, f"v{stage.inputs[index]} >= 0")
                self.lines.append(f"OPTIMIZATION_BARRIER(v{slot});")
            case Clamp():
                yield stage.inputs[index]
                self._emit_clamp(slot, stage.inputs[index], stage.limits[index], stage.flag)
            case _:
                assert_never(stage)

    def _select_c_type(self, slot: int) -> str:
        # `int` is the fastest type of at least 16 bits, and gives AVR its 16 by 16 bit multiply.
        return "int" if INT16.contains(self._ranges[slot]) else "int32_t"

    def _emit_definition(self, slot: int, expression: str) -> None:
        self.lines.append(
            f"{self._select_c_type(slot)} v{slot} = ({self._select_c_type(slot)})({expression});"
        )

    def _emit_sum(self, accumulator: str, row: SumRow) -> Emitter:
        """Emit the sum of `row`, not yet shifted, into the variable `accumulator`."""
        # Operands that are still to be computed go first, while this sum occupies no CPU register.
        terms = sorted(zip(row.inputs, row.weights, strict=True), key=lambda term: term[0] in self._computed)
        declaration = [f"int32_t {accumulator} = {format_integer(row.bias)};"]
        for source, weight in terms:
            if abs(weight) == 1 and (relu_row := self._find_fusable_relu(source)):
                # The bias goes in last, so that the addition's own sign flag decides the ReLU.
                yield from self._emit_sum(f"s{source}", replace(relu_row, bias=0))
                line = f"{'ADD' if weight > 0 else 'SUB'}_RELU({accumulator}, s{source}, {relu_row.bias});"
            else:
                yield source
                line = _format_term(accumulator, f"v{source}", weight)
                if declaration and not row.bias and abs(weight) > 1:
                    line = f"PRODUCT({accumulator}, v{source}, {weight});"
            self.lines += [*declaration, line]
            declaration = []
        self.lines += declaration

    def _find_fusable_relu(self, slot: int) -> SumRow | None:
        """Return the row behind `slot`, if that is the ReLU of an unshifted sum and each has one use."""
        stage, index = self._definitions.get(slot, (None, 0))
        if not isinstance(stage, Relu):
            return None
        sum_slot = stage.inputs[index]
        sum_stage, index = self._definitions.get(sum_slot, (None, 0))
        if not isinstance(sum_stage, Sum) or self._use_counts[slot] > 1 or self._use_counts[sum_slot] > 1:
            return None
        row = sum_stage.rows[index]
        # A row that may add ReLUs itself is not fused, which bounds the recursion.
        return None if row.shift or 1 in map(abs, row.weights) else row

    def _emit_distance(self, slot: int, row: DistanceRow) -> Emitter:
        accumulator = f"s{slot}"
        yield from row.inputs
        self.lines.append(f"int32_t {accumulator} = 0;")
        for source, centre in zip(row.inputs, row.centres, strict=True):
            self.lines.append(f"ADD_SQUARE({accumulator}, v{source}, {centre});")
        self._emit_definition(slot, _format_shift(accumulator, row.shift))

    def _emit_lookup(self, slot: int, source: int, table: LookupTable) -> None:
        # The results for values beyond either end are stored just before the first entry.
        stored = (*replace(table, inputs=(0, 1)).evaluate(table.domain), *table.entries)
        entries = self.tables.setdefault(stored, f"table{len(self.tables)}") + " + 2"
        value_range, last_index = self._ranges[source], table.domain.high >> table.shift
        index = f"i{slot}"
        self.lines.append(f"int32_t {index} = SHIFT_RIGHT((int32_t)v{source}, {table.shift});")
        if table.interpolate and table.shift:
            fraction = f"v{source} & {(1 << table.shift) - 1}"
            self.lines.append(f"INTERPOLATE({index}, {entries}, {last_index}, {fraction}, {table.shift});")
            self._emit_definition(slot, index)
            return
        if not table.domain.contains(value_range):
            self.lines.append(
                f"{'SATURATE' if value_range.low < 0 else 'SATURATE_ABOVE'}({index}, {last_index});"
            )
        self.lines.append(f"LOOK_UP({index}, {entries});")
        self._emit_definition(slot, index)

    def _emit_clamp(self, slot: int, source: int, limits: Interval, flag: int) -> None:
        value_range, value = self._ranges[source], f"c{slot}"
        if limits.contains(value_range):
            self._emit_definition(slot, f"v{source}")
            return
        # A store is cheaper than a read, an OR and a store.
        set_status = f"status {'|=' if self._possible_status & ~flag else '='} {flag}u" if flag else "(void)0"
        self._possible_status |= flag
        low, high = map(format_integer, limits)
        if value_range.low >= limits.low:
            clamp = f"CLAMP_SIDE({value}, >, {high}, {set_status});"
        elif value_range.high <= limits.high:
            clamp = f"CLAMP_SIDE({value}, <, {low}, {set_status});"
        else:
            clamp = f"CLAMP({value}, {low}, {high}, {set_status});"
        self.lines += [f"int32_t {value} = v{source};", clamp]
        self._emit_definition(slot, value)

    def _emit_checked_clamp(self, clamp_slot: int, check_slot: int) -> None:
        """Emit `clamp_slot` fused with the range check `check_slot`. No other status bit may be set yet."""
        (clamp, clamp_index), (check, check_index) = (self._definitions[s] for s in (clamp_slot, check_slot))
        assert isinstance(clamp, Clamp)
        assert isinstance(check, Clamp)
        source, value = clamp.inputs[clamp_index], f"c{clamp_slot}"
        (low, high), (check_low, check_high) = clamp.limits[clamp_index], check.limits[check_index]
        self._emit_with_dependencies(source)
        self.lines.append(f"int {value} = v{source};")
        if (low, check_low, high) == (-2 * check_high, -check_high, 2 * check_high):
            self.lines.append(f"CHECK_AND_CLAMP_SYMMETRIC({value}, {check_high});")
        else:
            ends = ", ".join(str(end) for end in (low, check_low, check_high, high))
            self.lines.append(f"CHECK_AND_CLAMP({value}, {ends});")
        self._emit_definition(clamp_slot, value)
        self._computed.add(clamp_slot)
        self._possible_status |= int(Status.INPUT_CLAMPED | Status.OUTSIDE_TRAINING_RANGE)

    def _emit_register_stores(self) -> None:
        """Store each register after those that copy it, so that a delay line needs no temporaries."""
        program = self._program
        copies: dict[int, int] = {}
        for index, register in enumerate(program.registers):
            if program.input_count <= register.next < program.first_stage_slot:
                copies[index] = register.next - program.input_count
            else:
                self._emit_with_dependencies(register.next)
        reader_counts = Counter(copies.values())
        order = [index for index in range(len(program.registers)) if not reader_counts[index]]
        for index in order:
            if index in copies:
                reader_counts[copies[index]] -= 1
                if not reader_counts[copies[index]]:
                    order.append(copies[index])
        # The remaining registers copy each other in cycles, and need temporary variables.
        for index in sorted(copies.keys() - set(order)):
            self._emit_with_dependencies(copies.pop(index) + program.input_count)
            order.append(index)
        if copies:
            self.lines.append("MEMORY_BARRIER();")
        for index in order:
            computed = f"(int{8 * program.state_bytes}_t)v{program.registers[index].next}"
            value = f"state->registers[{copies[index]}]" if index in copies else computed
            self.lines.append(f"state->registers[{index}] = {value};")


def _format_shift(accumulator: str, shift: int) -> str:
    return f"SHIFT_RIGHT({accumulator}, {shift})" if shift else accumulator


def _format_term(accumulator: str, value: str, weight: int) -> str:
    magnitude = abs(weight)
    if magnitude & (magnitude - 1) == 0:
        product = value if magnitude == 1 else f"(int32_t){value} * {magnitude}"
        return f"{accumulator} {'+' if weight > 0 else '-'}= {product}; OPTIMIZATION_BARRIER({accumulator});"
    # Thumb loads -255 to -1 and some round positive numbers in two instructions, and their negations in one.
    is_negation_cheaper = -256 < weight < 0 or (
        weight > 255 and (weight <= 510 or weight // (weight & -weight) < 256)
    )
    return (
        f"SUB({accumulator}, {value}, {-weight});"
        if is_negation_cheaper
        else f"ADD({accumulator}, {value}, {weight});"
    )
