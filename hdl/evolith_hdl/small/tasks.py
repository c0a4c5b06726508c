"""Lowers stages to tasks: sequences of terms, one a clock, into which all other operations are fused.

A bias, a shift and one clamp after a row's last term take no clock, and ReLU and threshold are clamps. A
nearest-entry lookup is fused into the term that reads it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, assert_never

from evolith.model import (
    BIT,
    Clamp,
    Distance,
    Interval,
    LookupTable,
    Program,
    Relu,
    Stage,
    Sum,
    SumRow,
    Threshold,
)
from evolith.model.analysis import count_uses, map_slot_definitions, select_live_nodes

# With fewer rows than this, a reduction does not justify the second accumulator.
_MIN_REDUCTION_ROWS = 4


class TermMode(IntEnum):
    """What a term adds to the accumulator. The pipeline decodes individual bits of these values."""

    NOTHING = 0
    ADD = 2
    SUBTRACT = 3
    MULTIPLY = 4
    SQUARE = 5
    INTERPOLATE = 6


class Lookup(NamedTuple):
    """A table lookup that is applied to a term's operand."""

    entries: tuple[int, ...]
    shift: int
    interpolate: bool


@dataclass(frozen=True)
class RequestValue:
    """Element `index` of the request's `field`, which is "inputs" or "measured"."""

    field: str
    index: int


@dataclass(frozen=True)
class RegisterValue:
    """The value of register `index` at the start of the step."""

    index: int


class Term(NamedTuple):
    """One clock of the accumulator."""

    source: RequestValue | RegisterValue | Task | None
    mode: TermMode = TermMode.ADD
    coefficient: int = 0
    """A weight or a centre."""
    lookup: Lookup | None = None


@dataclass(frozen=True)
class Row:
    """The computation `clamp((bias + terms) >> shift)`."""

    terms: tuple[Term, ...]
    value_range: Interval
    """The range of the shifted sum, before the clamp."""
    bias: int = 0
    shift: int = 0
    limits: Interval | None = None
    flag: int = 0

    @property
    def result_range(self) -> Interval:
        """The range after the clamp."""
        return Interval(*map(self.limits.clamp, self.value_range)) if self.limits else self.value_range


@dataclass(eq=False)
class Task:
    """One stored value: a row's result, or a reduction, which is the sum of several rows' results."""

    rows: list[Row]

    @property
    def result_range(self) -> Interval:
        """The range of the stored value."""
        return Interval(*map(sum, zip(*(row.result_range for row in self.rows), strict=True)))

    @property
    def dependencies(self) -> list[Task]:
        """The tasks whose results this one reads, once for each read."""
        return [term.source for row in self.rows for term in row.terms if isinstance(term.source, Task)]


NO_TERM = Term(None, TermMode.NOTHING)


def create_constant_task(value: int) -> Task:
    """Return a task whose result is `value`."""
    return Task([Row((NO_TERM,), Interval(value, value), bias=value)])


def append_clamp(row: Row, limits: Interval, flag: int = 0) -> Row:
    """Return `row`, which must set no flag, followed by a clamp to `limits` that sets `flag`."""
    if limits.contains(row.result_range):
        return row
    return replace(row, limits=Interval(*map(limits.clamp, row.limits or limits)), flag=flag)


class TaskGraph:
    """The tasks of one step of `program`, in topological order."""

    def __init__(self, program: Program) -> None:
        self._ranges = program.ranges
        self._use_counts = count_uses(program)
        self._tasks: list[Task] = []
        self._fused_tasks: set[Task] = set()
        self._slot_terms = [Term(RequestValue("inputs", index)) for index in range(program.input_count)]
        self._slot_terms += [Term(RegisterValue(index)) for index in range(len(program.registers))]
        # A weighted sum of fractions with this many bits serves every interpolated table.
        self.fraction_bits = max(
            (stage.shift for stage in program.stages if isinstance(stage, LookupTable) and stage.interpolate),
            default=0,
        )
        for slot, (stage, index) in map_slot_definitions(program).items():
            self._slot_terms.append(self._lower_stage(stage, index, self._ranges[slot]))

    def _lower_stage(self, stage: Stage, index: int, value_range: Interval) -> Term:
        """Add the tasks for result `index` of `stage`, and return the term that reads that result."""
        slots = stage.get_input_slots(index)
        match stage:
            case Sum():
                return self._add_task(self._lower_sum(stage.rows[index], value_range))
            case Distance():
                row = stage.rows[index]
                terms = tuple(
                    self._slot_terms[slot]._replace(mode=TermMode.SQUARE, coefficient=centre)
                    for slot, centre in zip(slots, row.centres, strict=True)
                )
                return self._add_task(Row(terms, value_range, shift=row.shift))
            case LookupTable():
                return self._lower_table(stage, slots[0], value_range)
            case Relu():
                return self._lower_clamp(slots[0], Interval(0, value_range.high))
            case Threshold():
                return self._lower_threshold(slots[0])
            case Clamp():
                return self._lower_clamp(slots[0], stage.limits[index], stage.flag)
            case _:
                assert_never(stage)

    def materialize_slot(self, slot: int) -> Task:
        """Return a task whose result is the value of `slot`, adding a copy if there is none."""
        source, _, _, lookup = self._slot_terms[slot]
        return source if isinstance(source, Task) and not lookup else self.add_copy(slot)

    def add_copy(self, slot: int) -> Task:
        """Add and return a task that copies the value of `slot`."""
        self._tasks.append(Task([Row((self._slot_terms[slot],), self._ranges[slot])]))
        return self._tasks[-1]

    def select_live_tasks(self, roots: Iterable[Task]) -> list[Task]:
        """Return the tasks that `roots` or the status depend on."""
        status_tasks = [
            task
            for task in self._tasks
            if task not in self._fused_tasks and any(row.flag for row in task.rows)
        ]
        return select_live_nodes(self._tasks, [*roots, *status_tasks], lambda task: task.dependencies)

    def _add_task(self, *rows: Row) -> Term:
        self._tasks.append(Task(list(rows)))
        return Term(self._tasks[-1])

    def _find_fusable_row(self, slot: int) -> Row | None:
        """Return the row that computes `slot`, if it can be fused into the slot's only reader."""
        source, _, _, lookup = self._slot_terms[slot]
        if isinstance(source, Task) and not lookup and self._use_counts[slot] == 1 and len(source.rows) == 1:
            return source.rows[0]
        return None

    def _fuse_row(self, slot: int) -> Row:
        task = self.materialize_slot(slot)
        self._fused_tasks.add(task)
        return task.rows[0]

    def _get_clampable_row(self, slot: int, *, may_be_clamped: bool) -> Row:
        """Return a row that computes `slot` and to which another clamp can be appended."""
        row = self._find_fusable_row(slot)
        if row and (row.limits is None or (may_be_clamped and not row.flag)):
            return self._fuse_row(slot)
        return Row((self._slot_terms[slot],), self._ranges[slot])

    def _lower_clamp(self, slot: int, limits: Interval, flag: int = 0) -> Term:
        # Two clamps merge into one only if neither sets a status flag.
        return self._add_task(
            append_clamp(self._get_clampable_row(slot, may_be_clamped=not flag), limits, flag)
        )

    def _lower_threshold(self, slot: int) -> Term:
        # step(x) = clamp(x + 1, 0, 1)
        row = self._get_clampable_row(slot, may_be_clamped=False)
        incremented_range = Interval(row.value_range.low + 1, row.value_range.high + 1)
        return self._add_task(
            append_clamp(replace(row, bias=row.bias + (1 << row.shift), value_range=incremented_range), BIT)
        )

    def _lower_table(self, table: LookupTable, slot: int, value_range: Interval) -> Term:
        term = self._slot_terms[slot]
        if term.lookup or not table.domain.contains(self._ranges[slot]):
            term = self._lower_clamp(slot, table.domain)
        term = term._replace(lookup=Lookup(table.entries, table.shift, table.interpolate))
        if not table.interpolate:
            return term
        return self._add_task(
            Row((term._replace(mode=TermMode.INTERPOLATE),), value_range, shift=self.fraction_bits)
        )

    def _lower_sum(self, row: SumRow, value_range: Interval) -> Row:
        weighted = list(zip(row.inputs, row.weights, strict=True))
        terms = [
            self._slot_terms[slot]._replace(mode=TermMode.MULTIPLY, coefficient=weight)
            for slot, weight in weighted
            if abs(weight) != 1
        ]
        for sign, mode in ((1, TermMode.ADD), (-1, TermMode.SUBTRACT)):
            addends = self._lower_addends([slot for slot, weight in weighted if weight == sign])
            terms += [term._replace(mode=mode) for term in addends]
        return Row(tuple(terms) or (NO_TERM,), value_range, row.bias, row.shift)

    def _lower_addends(self, slots: Sequence[int]) -> list[Term]:
        """Return the terms that sum `slots`. Rows with no other reader form a reduction (no extra clock)."""
        fusable_slots = [slot for slot in slots if self._find_fusable_row(slot)]
        if len(fusable_slots) < _MIN_REDUCTION_ROWS:
            return [self._slot_terms[slot] for slot in slots]
        shared = [self._slot_terms[slot] for slot in slots if not self._find_fusable_row(slot)]
        return [*shared, self._add_task(*map(self._fuse_row, fusable_slots))]
