"""The contents of the small core's memories, for one program.

The value memory rotates by one cell after each step, so the value at address `a` moves to `a + 1`. A delay
line is thus a run of cells that shifts at no cost, and a register's next value is written one cell below it.
"""

from typing import NamedTuple

from amaranth.utils import ceil_log2

from evolith.model import Operation, Program
from evolith_hdl.arithmetic import compute_signed_shape, count_memory_bits, encode_limits
from evolith_hdl.ports import compute_word_bytes
from evolith_hdl.small.schedule import schedule_tasks
from evolith_hdl.small.tasks import (
    NO_TERM,
    RegisterValue,
    RequestValue,
    Row,
    Task,
    TaskGraph,
    Term,
    append_clamp,
    create_constant_task,
)

# Reading a value, the multiplier's two registers, accumulating, shifting, and clamping into memory.
_BASE_PIPELINE_DEPTH = 6


class Routine(NamedTuple):
    """The start addresses and the duration of one operation's microcode."""

    first_term: int
    first_row: int
    clocks: int
    """The number of clocks from the request's `valid` to the reply's `valid`."""


def _split_into_banks(tables: list[tuple[int, ...]]) -> tuple[list[int], list[list[dict[str, int]]]]:
    """Return the start of each of `tables`, and the banks of even and odd entries.

    With two banks, one clock reads two adjacent entries.
    """
    starts: list[int] = []
    words: list[dict[str, int]] = []
    for entries in tables:
        starts.append(len(words) // 2)
        words += [{"entry": entry} for entry in entries + entries[: len(entries) % 2]]
    return starts, [words[0::2], words[1::2]]


class Microcode:
    """The term, row, limit and table words that execute `program`, and their timing."""

    def __init__(self, program: Program) -> None:
        self.program = program
        graph = TaskGraph(program)
        self.fraction_bits = graph.fraction_bits
        self._cells: dict[object, int] = {}
        self.cell_count = 0
        next_values = self._allocate_registers(program, graph)
        reported_state = [register.next for register in program.registers if program.shows_state]
        reply_tasks = [graph.materialize_slot(slot) for slot in (*program.outputs, *reported_state)]
        step = graph.select_live_tasks([*next_values, *reply_tasks])
        for task in step:
            if task not in self._cells:
                self._allocate_cell(task)
        self.reply_cells = [(self._cells[task], task.result_range) for task in reply_tasks]
        """The cell and the value range of each output, then of each reported register."""

        routine_tasks = {Operation.STEP: step, **self._build_state_routines(program)}
        tasks = [task for routine in routine_tasks.values() for task in routine]
        rows = [row for task in tasks for row in task.rows]
        terms = [term for row in rows for term in row.terms]
        self.modes = {term.mode for term in terms}
        self._tables = list(dict.fromkeys(term.lookup.entries for term in terms if term.lookup))
        self.table_starts, self.table_banks = _split_into_banks(self._tables)
        self.table_shifts = sorted({term.lookup.shift for term in terms if term.lookup})
        self.interpolated_shifts = {t.lookup.shift for t in terms if t.lookup and t.lookup.interpolate}
        locations = [
            self._locate_request_value(term.source) for term in terms if isinstance(term.source, RequestValue)
        ]
        self.words_read = {word for word, _ in locations}
        self.word_parts = sorted({part for _, part in locations})
        """The first bit and the width of each value within a word of the request."""
        self.has_reduction = any(len(task.rows) > 1 for task in tasks)
        self.depth = _BASE_PIPELINE_DEPTH + bool(self._tables) + self.has_reduction
        self.accumulator_bounds = [row.value_range.low << row.shift for row in rows]
        """The bounds of every accumulated sum. Partial sums may wrap."""
        self.accumulator_bounds += [((row.value_range.high + 1) << row.shift) - 1 for row in rows]
        self.shifted_bounds = [end for row in rows for end in row.value_range]
        self.stored_bounds = [end for task in tasks for end in task.result_range]
        self.stored_bounds += [end for register in program.registers for end in register.range]
        self._limits: dict[tuple[tuple[str, int], ...], int] = {}

        # The idle core reads word 0.
        self.terms = [self._encode_term(NO_TERM) | {"has_next": 0}]
        self.rows: list[dict[str, int]] = []
        self.routines = {
            operation: self._assemble_routine(routine) for operation, routine in routine_tasks.items()
        }
        self.limits = [dict(word) for word in self._limits]
        self.has_clamps = any(row.limits for row in rows)
        self.latency = self.interval = self.routines[Operation.STEP].clocks
        self.observe_clocks = self.routines[Operation.OBSERVE].clocks if program.observed else 0

    def _locate_request_value(self, value: RequestValue) -> tuple[int, tuple[int, int]]:
        program = self.program
        bits = 8 * (program.input_bytes if value.field == "inputs" else program.output_bytes)
        word, start = divmod(value.index * bits, 8 * compute_word_bytes(program))
        return word, (start, 1 if value.field == "inputs" and program.input_kind == "bit" else bits)

    def _allocate_cell(self, value: Task | RegisterValue) -> None:
        self._cells[value] = self.cell_count
        self.cell_count += 1

    def _allocate_registers(self, program: Program, graph: TaskGraph) -> list[Task]:
        """Allocate the registers as delay lines, and return the task that writes the input of each line."""
        successor = {register.next - program.input_count: i for i, register in enumerate(program.registers)}
        count = len(program.registers)
        successors = {successor[index] for index in range(count) if index in successor}
        source_tasks = []
        # Successors that remain at the end form cycles, which are cut at an arbitrary register.
        for head in sorted(range(count), key=successors.__contains__):
            if RegisterValue(head) in self._cells:
                continue
            source_task = graph.materialize_slot(program.registers[head].next)
            if source_task in self._cells:
                source_task = graph.add_copy(program.registers[head].next)
            source_tasks.append(source_task)
            self._allocate_cell(source_task)
            index: int | None = head
            while index is not None and RegisterValue(index) not in self._cells:
                self._allocate_cell(RegisterValue(index))
                index = successor.get(index)
        return source_tasks

    def _build_state_routines(self, program: Program) -> dict[Operation, list[Task]]:
        reset, observe = [], []
        for index, register in enumerate(program.registers):
            reset.append(create_constant_task(register.initial))
            self._cells[reset[-1]] = self._cells[RegisterValue(index)]
        for position, index in enumerate(program.observed):
            measured = Row((Term(RequestValue("measured", position)),), program.measurement_range)
            observe.append(Task([append_clamp(measured, program.registers[index].range)]))
            self._cells[observe[-1]] = self._cells[RegisterValue(index)]
        routine_tasks = {Operation.RESET: reset, Operation.OBSERVE: observe}
        return {operation: tasks for operation, tasks in routine_tasks.items() if tasks}

    def _encode_term(self, term: Term, *, last: bool = False) -> dict[str, int]:
        source, source_select, lookup = self._cells.get(term.source, 0), 0, term.lookup
        if isinstance(term.source, RequestValue):
            source, part = self._locate_request_value(term.source)
            source_select = 1 + self.word_parts.index(part)
        return {
            "coefficient": term.coefficient,
            "mode": term.mode,
            "source": source,
            "source_select": source_select,
            "table": self._tables.index(lookup.entries) if lookup else 0,
            "table_shift": self.table_shifts.index(lookup.shift) if lookup else 0,
            "has_lookup": lookup is not None,
            "last": last,
            "has_next": 1,
        }

    def _intern_limits(self, row: Row) -> int:
        word = encode_limits(row.value_range, row.limits or row.value_range) | {"flag": row.flag}
        return self._limits.setdefault(tuple(word.items()), len(self._limits))

    def _assemble_routine(self, tasks: list[Task]) -> Routine:
        first_term, first_row = len(self.terms), len(self.rows)
        for idle_clocks, task in schedule_tasks(tasks, self.depth):
            self.terms += [self._encode_term(NO_TERM)] * idle_clocks
            for position, row in enumerate(task.rows):
                self.terms += map(self._encode_term, row.terms[:-1])
                self.terms.append(self._encode_term(row.terms[-1], last=True))
                self.rows.append(
                    {
                        "bias": row.bias,
                        "shift": row.shift,
                        "limits": self._intern_limits(row),
                        "cell": self._cells[task],
                        "continued": position < len(task.rows) - 1,
                    }
                )
        self.terms[-1]["has_next"] = 0
        return Routine(first_term, first_row, len(self.terms) - first_term + self.depth)

    @property
    def memory_bits(self) -> int:
        """The total size of the core's memories."""
        values = compute_signed_shape(self.stored_bounds).width << ceil_log2(self.cell_count)
        return int(
            values + sum(map(count_memory_bits, (self.terms, self.rows, self.limits, *self.table_banks)))
        )

    @property
    def max_request_clocks(self) -> int:
        """The duration of the longest routine."""
        return max(routine.clocks for routine in self.routines.values())
