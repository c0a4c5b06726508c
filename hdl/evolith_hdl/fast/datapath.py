"""Lowers a program to a dataflow graph, and schedules the reads and writes of its registers."""

from collections.abc import Iterable
from typing import assert_never

from amaranth import Cat

from evolith.model import (
    BIT,
    Clamp,
    Distance,
    Interval,
    LookupTable,
    Program,
    Relu,
    Status,
    Sum,
    SumRow,
    Threshold,
)
from evolith.model.analysis import map_slot_definitions, select_live_nodes
from evolith_hdl.fast.graph import Graph, Node, create_constant
from evolith_hdl.fast.threshold import add_threshold_gates, has_small_gate_form


class Datapath:
    """The dataflow graph of `program`. If `pipelined`, requests advance in order, one stage a clock.

    All registers are read, reset and observed at `register_stage`. Each is written at the stage where its
    next value is available. A later stage means feedback, and the request after a step must wait for it.
    """

    def __init__(self, program: Program, *, pipelined: bool) -> None:
        self.program = program
        self.graph = Graph(pipelined)
        self._definitions = map_slot_definitions(program)
        self._clamp_indicators: dict[int, list[Node]] = {
            1 << bit: [] for bit in range(max(Status).bit_length())
        }
        self.inputs = [Node(f"input{i}", program.input_range, 0) for i in range(program.input_count)]
        self._nodes = dict(enumerate(self.inputs))
        live = self._find_live_slots()
        registers = {
            index: register
            for index, register in enumerate(program.registers)
            if program.input_count + index in live
        }

        self.measured = [Node(f"measured{i}", program.measurement_range, 0) for i in program.observed]
        self.observed = {
            index: self.graph.add_clamp(measured, registers[index].range)[0]
            for index, measured in zip(program.observed, self.measured, strict=True)
            if index in registers
        }
        self._lower_ready_slots(live)
        from_inputs = [self._nodes[r.next] for r in registers.values() if r.next in self._nodes]
        self.register_stage = _get_max_time([*from_inputs, *self.observed.values()])
        self.state = {
            index: Node(f"state{index}", r.range, self.register_stage) for index, r in registers.items()
        }
        self._nodes |= {program.input_count + index: node for index, node in self.state.items()}
        self._lower_ready_slots(live)
        self.next_state = {index: self._nodes[register.next] for index, register in registers.items()}

        reported_state = self.next_state.values() if program.shows_state else ()
        self.reply_nodes = [*(self._nodes[slot] for slot in program.outputs), *reported_state]
        self.flags = [
            self.graph.add_combinational("flag", BIT, lambda _, *bits: Cat(bits).any(), *indicators)
            if indicators
            else create_constant(0)
            for indicators in self._clamp_indicators.values()
        ]
        self.graph.remove_dead_nodes(
            [*self.reply_nodes, *self.flags, *self.next_state.values(), *self.observed.values()]
        )
        self.reply_stage = _get_max_time([*self.reply_nodes, *self.flags])
        # A reply takes two clocks through a queue, and one through a register.
        self.latency = self.reply_stage + 1 + pipelined
        self.interval = 1 + max(_get_max_time(self.next_state.values()) - self.register_stage, 0)
        self.observe_clocks = int(bool(program.observed))
        self.max_request_clocks = max(self.latency, self.interval)
        self.queue_depth = 1 << (self.latency // self.interval).bit_length() if pipelined else 0
        """The FIFO capacity for all replies that are in flight at the initiation interval."""
        reply_bits = sum(node.shape.width for node in (*self.flags, *self.reply_nodes))
        self.memory_bits = self.graph.memory_bits + self.queue_depth * reply_bits

    def _get_operand_slots(self, slot: int) -> tuple[int, ...]:
        program = self.program
        if slot >= program.first_stage_slot:
            stage, index = self._definitions[slot]
            return stage.get_input_slots(index)
        return (program.registers[slot - program.input_count].next,) if slot >= program.input_count else ()

    def _find_live_slots(self) -> set[int]:
        """Return the slots that affect a reply, in this step or a later one."""
        program = self.program
        live = set(program.outputs)
        if program.shows_state:
            live.update(range(program.input_count, program.first_stage_slot))
        # Unlike `find_status_slots`, this includes clamps that cannot saturate: the registers that they read
        # determine the pipeline's timing.
        live.update(
            slot for slot, (stage, _) in self._definitions.items() if isinstance(stage, Clamp) and stage.flag
        )
        # A register's next value can be a later slot, so iterate to a fixed point.
        while (
            reached := set(select_live_nodes(range(program.slot_count), live, self._get_operand_slots))
        ) != live:
            live = reached
        return live

    def _lower_ready_slots(self, live: set[int]) -> None:
        """Lower each slot in `live` whose operands have been lowered."""
        for slot in range(self.program.first_stage_slot, self.program.slot_count):
            if (
                slot in live
                and slot not in self._nodes
                and all(s in self._nodes for s in self._get_operand_slots(slot))
            ):
                self._nodes[slot] = self._lower_slot(slot)

    def _lower_slot(self, slot: int) -> Node:
        graph = self.graph
        stage, index = self._definitions[slot]
        operands = [self._nodes[read] for read in stage.get_input_slots(index)]
        match stage:
            case Sum():
                row = stage.rows[index]
                added: list[Node] = []
                subtracted: list[Node] = []
                for node, weight in zip(operands, row.weights, strict=True):
                    term = node if abs(weight) == 1 else graph.add_product(node, create_constant(abs(weight)))
                    (added if weight > 0 else subtracted).append(term)
                if not (added and row.shift):
                    return graph.add_shift(graph.add_sum(added, subtracted, row.bias), row.shift)
                return graph.add_rescale(graph.add_sum(added, subtracted), row.bias, row.shift)
            case Distance():
                pairs = zip(operands, stage.rows[index].centres, strict=True)
                offsets = [graph.add_sum([node], bias=-centre) for node, centre in pairs]
                squares = [graph.add_product(offset, offset) for offset in offsets]
                return graph.add_shift(graph.add_sum(squares), stage.rows[index].shift)
            case LookupTable():
                return graph.add_lookup(stage, operands[0])
            case Relu():
                return graph.add_clamp(operands[0], Interval(0, max(operands[0].value_range.high, 0)))[0]
            case Threshold():
                return self._lower_threshold(stage.inputs[index])
            case Clamp():
                result, is_clamped = graph.add_clamp(operands[0], stage.limits[index])
                if stage.flag:
                    self._clamp_indicators[stage.flag].append(is_clamped)
                return result
            case _:
                assert_never(stage)

    def _lower_threshold(self, slot: int) -> Node:
        row = self._find_bit_sum(slot)
        if row is None or not has_small_gate_form(row.weights, row.bias):
            return self.graph.add_combinational(
                "step", BIT, lambda _, bit: ~bit, self.graph.add_less_than(self._nodes[slot], 0)
            )
        bits = [self._nodes[read] for read in row.inputs]
        return self.graph.add_registered(
            "unit", BIT, lambda m, *x: add_threshold_gates(m, x, row.weights, row.bias), *bits
        )

    def _find_bit_sum(self, slot: int) -> SumRow | None:
        if slot >= self.program.first_stage_slot:
            stage, index = self._definitions[slot]
            if isinstance(stage, Sum) and all(
                BIT.contains(self._nodes[s].value_range) for s in stage.get_input_slots(index)
            ):
                return stage.rows[index]
        return None


def _get_max_time(nodes: Iterable[Node]) -> int:
    return max((node.time for node in nodes), default=0)
