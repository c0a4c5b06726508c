"""The integer program: stages and registers, validated by interval analysis on construction."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal

from evolith.errors import InputError, require
from evolith.model.intervals import BIT, INT16, INT32, Interval
from evolith.model.records import Record
from evolith.model.stages import Clamp, Stage

MAX_PORTS = 1024
MAX_SLOTS = 200_000


class Register(Record, frozen=True):
    """One value of the state. At the end of a step, all registers take their `next` slots at once."""

    initial: int
    next: int
    range: Interval


class Program(Record, frozen=True, dict=True):
    """An integer program. The constructor runs the interval analysis, so no instance can overflow."""

    input_count: int
    input_kind: Literal["int16", "bit"]
    registers: tuple[Register, ...]
    stages: tuple[Stage, ...]
    outputs: tuple[int, ...]
    observed: tuple[int, ...] = ()
    """For each output, the register that `observe` overwrites. Empty if there is nothing to observe."""
    shows_state: bool = False
    """Whether a step's reply includes the new register values, as for a state machine."""

    def __post_init__(self) -> None:
        require(
            0 <= self.input_count <= MAX_PORTS,
            f"input count must be in [0, {MAX_PORTS}], got {self.input_count}",
        )
        require(
            0 < len(self.outputs) <= MAX_PORTS,
            f"output count must be in [1, {MAX_PORTS}], got {len(self.outputs)}",
        )
        require(self.input_count > 0 or self.stateful, "a model needs inputs or registers, got 0 of each")
        slot_count = self.slot_count
        require(slot_count <= MAX_SLOTS, f"slot count must be at most {MAX_SLOTS:,}, got {slot_count:,}")
        ranges = self.ranges
        for index, slot in enumerate(self.outputs):
            if not 0 <= slot < slot_count:
                raise InputError(f"output {index}: slot must be in [0, {slot_count - 1}], got {slot}")
        for index, register in enumerate(self.registers):
            if not 0 <= register.next < slot_count:
                raise InputError(
                    f"register {index}: next slot must be in [0, {slot_count - 1}], got {register.next}"
                )
            if not register.range.contains(ranges[register.next]):
                raise InputError(
                    f"register {index}: next value range {list(ranges[register.next])} "
                    f"exceeds declared range {list(register.range)}"
                )
            if register.range.clamp(register.initial) != register.initial:
                raise InputError(
                    f"register {index}: initial value must be in {list(register.range)}, "
                    f"got {register.initial}"
                )
        require(
            len(self.observed) in (0, len(self.outputs))
            and len(set(self.observed) & set(range(len(self.registers)))) == len(self.observed),
            f"observed must be empty or give a distinct register for each of {len(self.outputs)} outputs, "
            f"got {self.observed[:8]} with {len(self.registers)} registers",
        )

    @cached_property
    def ranges(self) -> tuple[Interval, ...]:
        """The range of each slot over all inputs. C types and HDL widths derive from these."""
        for index, register in enumerate(self.registers):
            if not INT32.contains(register.range):
                raise InputError(f"register {index}: range must fit int32, got {list(register.range)}")
        ranges = [self.input_range] * self.input_count + [register.range for register in self.registers]
        for stage in self.stages:
            try:
                require(len(stage) > 0, "a stage needs at least 1 result, got 0")
                for slot in (slot for index in range(len(stage)) for slot in stage.get_input_slots(index)):
                    if not 0 <= slot < len(ranges):
                        raise InputError(f"slot {slot} is not yet computed; expected 0 to {len(ranges) - 1}")
                ranges += stage.compute_ranges(ranges)
            except InputError as error:
                raise InputError(f"stage {stage.name!r}: {error}") from None
        return tuple(ranges)

    @property
    def input_range(self) -> Interval:
        """The range of every input slot."""
        return BIT if self.input_kind == "bit" else INT16

    @property
    def stateful(self) -> bool:
        """Whether the program has registers."""
        return bool(self.registers)

    @property
    def first_stage_slot(self) -> int:
        """The slot of the first stage's first result."""
        return self.input_count + len(self.registers)

    @property
    def slot_count(self) -> int:
        """The number of inputs, registers and stage results."""
        return self.first_stage_slot + sum(map(len, self.stages))

    def enumerate_stages(self) -> Iterator[tuple[int, Stage]]:
        """Yield the slot of each stage's first result, and the stage."""
        first_slot = self.first_stage_slot
        for stage in self.stages:
            yield first_slot, stage
            first_slot += len(stage)

    @cached_property
    def input_bytes(self) -> int:
        """The size of an input element, in C and on the link."""
        return _select_byte_width([self.input_range])

    @cached_property
    def output_bytes(self) -> int:
        """The size of an output or a measurement: a signed integer of 1, 2 or 4 bytes."""
        observed = [self.registers[index].range for index in self.observed]
        return _select_byte_width([self.ranges[slot] for slot in self.outputs] + observed)

    @cached_property
    def state_bytes(self) -> int:
        """The size of a register: a signed integer of 1, 2 or 4 bytes."""
        return _select_byte_width(register.range for register in self.registers)

    @property
    def measurement_range(self) -> Interval:
        """The range of the measurements that `observe` accepts."""
        max_magnitude = 1 << (8 * self.output_bytes - 1)
        return Interval(-max_magnitude, max_magnitude - 1)

    @property
    def clamped_inputs(self) -> list[int]:
        """The inputs that a clamp reads. An evolved model ignores all others."""
        clamps = (stage for stage in self.stages if isinstance(stage, Clamp))
        return sorted({slot for stage in clamps for slot in stage.inputs if slot < self.input_count})

    @cached_property
    def multiply_count(self) -> int:
        """The number of multiplies in one step. A weight of 1 or -1 needs none."""
        return sum(stage.count_multiplies() for stage in self.stages)


def _select_byte_width(ranges: Iterable[Interval]) -> int:
    bits = max((interval.signed_bits for interval in ranges), default=1)
    return next(size for size in (1, 2, 4) if bits <= 8 * size)
