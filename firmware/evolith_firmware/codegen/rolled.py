"""`optimize='size'`: one loop for each stage type, which reads its rows from an array of 16-bit words."""

from typing import assert_never, get_args

from evolith.errors import InputError
from evolith.model import Clamp, Distance, LookupTable, Program, Relu, Stage, Sum, Threshold
from evolith.model.analysis import list_distinct_tables
from evolith_firmware.codegen.c_text import split_words

_MAX_WORD = 0xFFFF


class RolledStep:
    """The data and the calls from which `size.c.j2` renders a step."""

    def __init__(self, program: Program) -> None:
        """Encode `program`. Raise `InputError` if a slot or a row length does not fit a word."""
        self.tables = {entries: f"table{i}" for i, entries in enumerate(list_distinct_tables(program))}
        self._functions_by_type: dict[type[Stage], str] = {}
        bits = max(value_range.signed_bits for value_range in program.ranges)
        self.value_bits = next(size for size in (8, 16, 32) if bits <= size)

        rows = [row for stage in program.stages if isinstance(stage, Sum | Distance) for row in stage.rows]
        max_term_count = max((len(row.inputs) for row in rows), default=0)
        if max(program.slot_count, 2 * max_term_count) > _MAX_WORD:
            raise InputError(
                f"`optimize='size'` allows {_MAX_WORD:,} slots and {_MAX_WORD // 2:,} terms per row, "
                f"got {program.slot_count:,} and {max_term_count:,}"
            )
        sums = [row for stage in program.stages if isinstance(stage, Sum) for row in stage.rows]
        weight_bits = 1 + max((abs(w) for row in sums for w in row.weights), default=0).bit_length()
        slot_bits = max((slot for row in sums for slot in row.inputs), default=0).bit_length()
        self.packed_slot_bits = 16 - weight_bits if weight_bits + slot_bits <= 16 else 0
        """If not 0, a term's slot and weight share a word. This needs small weights, as in a machine."""

        self.stage_data: list[int] = []
        self.calls: list[str] = []
        for first_slot, stage in program.enumerate_stages():
            self._add_stage(stage, first_slot)
        self.outputs_offset = len(self.stage_data)
        self.stage_data += [*program.outputs, *(register.next for register in program.registers)]

    @property
    def functions(self) -> list[str]:
        """The C functions that `calls` use. `stage_functions.c.j2` has a macro of each name."""
        return list(filter(None, map(self._functions_by_type.get, get_args(Stage))))

    def _add_stage(self, stage: Stage, first_slot: int) -> None:
        """Append the call and the words of `stage`, whose results start at `first_slot`."""
        arguments = f"stage_data + {len(self.stage_data)}, values, values + {first_slot}, {len(stage)}u"
        statement = "{};"
        stage_words: list[int] = []
        match stage:
            case Sum():
                function, bits = "run_sum_stage", self.packed_slot_bits
                for row in stage.rows:
                    stage_words += [*split_words(row.bias, 2), len(row.inputs) * (1 if bits else 2)]
                    for slot, weight in zip(row.inputs, row.weights, strict=True):
                        stage_words += [weight << bits | slot] if bits else [slot, weight]
                    stage_words.append(row.shift)
            case Distance():
                function = "run_distance_stage"
                for distance in stage.rows:
                    terms = zip(distance.inputs, distance.centres, strict=True)
                    stage_words.append(2 * len(distance.inputs))
                    stage_words += [*(word for term in terms for word in term), distance.shift]
            case LookupTable():
                function, stage_words = "run_table_stage", list(stage.inputs)
                arguments += f", {self.tables[stage.entries]}, {stage.domain.high}, {stage.shift}"
                arguments += f", {int(stage.interpolate)}"
            case Relu():
                function, stage_words = "run_relu_stage", list(stage.inputs)
            case Threshold():
                function, stage_words = "run_step_stage", list(stage.inputs)
            case Clamp():
                function, statement = "run_clamp_stage", f"status |= {{}} & {stage.flag}u;"
                for slot, limits in zip(stage.inputs, stage.limits, strict=True):
                    stage_words += [slot, *split_words(limits.low, 2), *split_words(limits.high, 2)]
            case _:
                assert_never(stage)
        self._functions_by_type[type(stage)] = function
        self.calls.append(statement.format(f"{function}({arguments})"))
        self.stage_data += [word & _MAX_WORD for word in stage_words]
