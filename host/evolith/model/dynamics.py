"""A model's behaviour over time: what its program must look like, and how rows of data become steps."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evolith.arrays import Codes, Flags
from evolith.converters import MAX_LAGS
from evolith.errors import require
from evolith.model.batch import Batch
from evolith.model.columns import CategoricalColumn, Column
from evolith.model.fsm.machine import EncodedMachine
from evolith.model.program import Program
from evolith.model.records import Record


class PredictionMode(NamedTuple):
    """Which measured targets a series' prediction may read."""

    horizon: int = 1
    """The prediction for row t reads those up to row t - `horizon`."""
    free_run: bool = False
    """Only the first rows after each gap are read."""


ONE_STEP = PredictionMode()


class EncodedRows(NamedTuple):
    """Consecutive rows of data as the program's integers."""

    inputs: Codes
    """[input, row]."""
    targets: Codes
    """[target, row]. Empty unless the program observes."""
    has_inputs: Flags
    has_targets: Flags
    segment_starts: Flags
    """The rows that follow a gap in time."""


def compute_segment_offsets(segment_starts: Flags) -> NDArray[np.int64]:
    """Return, for each row, the number of rows since the last one that is set in `segment_starts`."""
    rows = np.arange(len(segment_starts))
    positions: NDArray[np.int64] = rows - np.maximum.accumulate(np.where(segment_starts, rows, 0))
    return positions


class _Unobserved(Record, frozen=True):
    """Dynamics that never read a measured target."""

    lags: ClassVar[int] = 0
    period_seconds: ClassVar[None] = None
    default_mode: ClassVar[PredictionMode] = ONE_STEP

    def build_batch(self, rows: EncodedRows, mode: PredictionMode) -> Batch:
        """Return one step for each of `rows`, after one reset. There is only one `mode`."""
        count = len(rows.segment_starts)
        return Batch(np.arange(count) == 0, rows.inputs, np.zeros(count, bool), rows.targets)


class Stateless(_Unobserved, frozen=True):
    """Each row's outputs depend on that row alone."""

    kind: ClassVar[str] = "table"
    machine: ClassVar[None] = None

    def validate_program(self, program: Program, columns: Sequence[Column]) -> None:
        """Raise `InputError` if `program` has state. Any `columns` are valid."""
        require(
            not program.stateful, f"a table's program must have no registers, got {len(program.registers)}"
        )


class Autoregressive(Record, frozen=True):
    """The outputs depend on the last `lags` inputs and outputs. A measurement can replace an output."""

    kind: ClassVar[str] = "series"
    machine: ClassVar[None] = None

    lags: int
    horizon: int = 1
    """With `free_run`, the kind of prediction that the search optimised."""
    free_run: bool = False
    period_seconds: float | None = None

    @property
    def default_mode(self) -> PredictionMode:
        """The mode that the search optimised."""
        return PredictionMode(self.horizon, self.free_run)

    def validate_program(self, program: Program, columns: Sequence[Column]) -> None:
        """Raise `InputError` unless `program` can observe its outputs. Any `columns` are valid."""
        require(bool(program.observed), "a series' program must have observed registers, got none")
        require(0 < self.lags <= MAX_LAGS, f"a series must have 1 to {MAX_LAGS} lags, got {self.lags}")
        require(self.horizon > 0, f"a series' horizon must be at least 1, got {self.horizon}")

    def build_batch(self, rows: EncodedRows, mode: PredictionMode) -> Batch:
        """Return one step for each of `rows`, with a reset after each gap and the observes of `mode`."""
        is_complete = rows.has_inputs & (rows.has_targets | mode.free_run)
        resets = rows.segment_starts.copy()
        resets[:1] = True
        resets[1:] |= ~is_complete[:-1]
        observes = rows.has_targets
        if mode.free_run:
            observes = observes & (compute_segment_offsets(resets) < self.lags)
        return Batch(resets, rows.inputs, observes, rows.targets)


class StateMachine(_Unobserved, frozen=True):
    """The registers hold the code of a state, which each step reports."""

    kind: ClassVar[str] = "machine"

    machine: EncodedMachine | None = None
    """None for a counter that is too wide for a transition table."""

    def validate_program(self, program: Program, columns: Sequence[Column]) -> None:
        """Raise `InputError` unless `program` and `columns`, its inputs then outputs, fit the machine."""
        require(
            program.shows_state and not program.observed,
            "a state machine's program must show its state and observe nothing, got "
            f"shows_state={program.shows_state} and {len(program.observed)} observed registers",
        )
        if self.machine is None:
            return
        specification = self.machine.specification
        expected = [
            CategoricalColumn(p.name, p.symbols) for p in specification.inputs + specification.outputs
        ]
        require(
            list(columns) == expected and len(specification.inputs) == program.input_count,
            f"the state machine's ports {[port.name for port in expected]} do not match the model's columns "
            f"{[column.name for column in columns]} or their symbols",
        )
        bit_count = max(self.machine.codes).bit_length()
        require(
            bit_count <= len(program.registers),
            f"the state codes need {bit_count} registers, but the program has {len(program.registers)}",
        )


type Dynamics = Stateless | Autoregressive | StateMachine
