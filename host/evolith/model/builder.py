"""Incremental construction of a `Program`."""

from collections.abc import Sequence
from typing import Literal

from evolith.model.intervals import BIT, INT16, Interval
from evolith.model.program import Program, Register
from evolith.model.stages import Stage


class ProgramBuilder:
    """Collects stages, and exposes the `ranges` of the slots so far for choosing scales."""

    def __init__(
        self,
        input_count: int,
        input_kind: Literal["int16", "bit"] = "int16",
        registers: Sequence[tuple[int, Interval]] = (),
    ) -> None:
        """Start with `input_count` inputs of `input_kind`, and `registers` as (initial value, range)."""
        self._input_kind = input_kind
        self._registers = registers
        self._stages: list[Stage] = []
        self.inputs = tuple(range(input_count))
        self.registers = tuple(range(input_count, input_count + len(registers)))
        self.ranges = [BIT if input_kind == "bit" else INT16] * input_count + [
            value_range for _, value_range in registers
        ]

    def add(self, stage: Stage) -> tuple[int, ...]:
        """Append `stage`, unless it is empty, and return the slots of its results."""
        first_slot = len(self.ranges)
        if len(stage):
            self.ranges += stage.compute_ranges(self.ranges)
            self._stages.append(stage)
        return tuple(range(first_slot, len(self.ranges)))

    def build(
        self,
        outputs: Sequence[int],
        next_values: Sequence[int] = (),
        *,
        observed: Sequence[int] = (),
        shows_state: bool = False,
    ) -> Program:
        """Return the program with the slots `outputs`, and `next_values` as the registers' next slots.

        `observed` and `shows_state` are the fields of `Program`.
        """
        registers = tuple(
            Register(initial, slot, value_range)
            for (initial, value_range), slot in zip(self._registers, next_values, strict=True)
        )
        return Program(
            len(self.inputs),
            self._input_kind,
            registers,
            tuple(self._stages),
            tuple(outputs),
            tuple(observed),
            shows_state,
        )
