"""A dataflow graph of integer operations, each with its value range and its pipeline clock."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

from amaranth import Cat, Const, Module, Mux, Shape, Value

from evolith.model import BIT, Interval, LookupTable
from evolith.model.analysis import select_live_nodes
from evolith_hdl.arithmetic import (
    MULTIPLY_CLOCKS,
    add_multiplier,
    add_register,
    add_rom,
    add_wire,
    build_less_than,
    compute_word_layout,
    count_memory_bits,
)

# An operation on one value of at most this width is combinational, so that a series' warm-up counter does
# not form a feedback loop through the pipeline.
_NARROW_BITS = 10


@dataclass(eq=False)
class Node:
    """A value in `value_range` that is available in pipeline clock `time`."""

    name: str
    value_range: Interval
    time: int
    operands: tuple[Node, ...] = ()
    start_time: int = 0
    """The pipeline clock in which the operands are read."""
    build: Callable[..., Value] | None = None
    """Builds the value from the module and the operands' values. None for a constant, port or register."""

    @property
    def is_constant(self) -> bool:
        """Whether the range contains only one value."""
        return self.value_range.low == self.value_range.high

    @property
    def shape(self) -> Shape:
        """The narrowest shape, of at least one bit, that represents the range."""
        return Shape.cast(range(self.value_range.low, max(self.value_range.high, 1) + 1))


def create_constant(number: int) -> Node:
    """Return a node whose value is always `number`."""
    return Node("constant", Interval(number, number), 0)


class Graph:
    """Nodes in topological order. Unless `pipelined`, all are combinational."""

    def __init__(self, pipelined: bool) -> None:
        self.pipelined = pipelined
        self.nodes: list[Node] = []
        self.memory_bits = 0

    def _add_node(
        self, name: str, value_range: Interval, build: Callable[..., Value], *operands: Node, clocks: int = 0
    ) -> Node:
        start_time = max((operand.time for operand in operands), default=0)
        node = Node(
            f"{name}_{len(self.nodes)}", value_range, start_time + clocks, operands, start_time, build
        )
        if node.is_constant:
            return create_constant(value_range.low)
        self.nodes.append(node)
        return node

    def remove_dead_nodes(self, roots: Sequence[Node]) -> None:
        """Remove the nodes that none of `roots` depends on."""
        self.nodes = select_live_nodes(self.nodes, roots, lambda node: node.operands)

    def add_combinational(
        self, name: str, value_range: Interval, build: Callable[..., Value], *operands: Node
    ) -> Node:
        """Add a node `name` in `value_range`, which `build` computes from `operands` in the same clock."""
        return self._add_node(name, value_range, build, *operands)

    def add_registered(
        self, name: str, value_range: Interval, build: Callable[..., Value], *operands: Node
    ) -> Node:
        """Add a node `name` in `value_range`, which `build` computes from `operands`, and a register.

        The register is omitted if the graph is not pipelined, or if the operation is on one narrow value.
        """
        varying = [node for node in operands if not node.is_constant and node.value_range != BIT]
        if not self.pipelined or (len(varying) == 1 and varying[0].value_range.signed_bits <= _NARROW_BITS):
            return self._add_node(name, value_range, build, *operands)

        def build_registered(m: Module, *values: Value) -> Value:
            return add_register(m, f"{node.name}_registered", build(m, *values), node.shape)

        node = self._add_node(name, value_range, build_registered, *operands, clocks=1)
        return node

    def add_shift(self, node: Node, shift: int) -> Node:
        """Add `node >> shift`."""
        value_range = Interval(node.value_range.low >> shift, node.value_range.high >> shift)
        return (
            self.add_combinational("shifted", value_range, lambda _, x: x.shift_right(shift), node)
            if shift
            else node
        )

    def add_rescale(self, node: Node, bias: int, shift: int) -> Node:
        """Add `(node + bias) >> shift`. Of the bits that are shifted out, only the carry is computed."""
        integer_part, fraction = divmod(bias, 1 << shift)
        if not fraction:
            return self.add_sum([self.add_shift(node, shift)], bias=integer_part)
        low_bits = self.add_combinational("low_bits", Interval(0, (1 << shift) - 1), lambda _, x: x, node)

        def build_adder(_: Module, high: Value, no_carry: Value) -> Value:
            # The extra low bit carries in.
            return ((high.shift_left(1) | ~no_carry) + (2 * integer_part + 1)).shift_right(1)

        value_range = Interval(*((end + bias) >> shift for end in node.value_range))
        no_carry = self.add_less_than(low_bits, (1 << shift) - fraction)
        return self.add_registered(
            "rescaled", value_range, build_adder, self.add_shift(node, shift), no_carry
        )

    def add_product(self, left: Node, right: Node) -> Node:
        """Add `left * right`, without a multiplier if `left` is a bit or `right` is a power of two."""
        corners = [a * b for a in left.value_range for b in right.value_range]
        lowest = left.value_range.clamp(0) ** 2 if left is right else min(corners)
        value_range = Interval(lowest, max(corners))
        if left.value_range == BIT:
            return self.add_combinational(
                "selected", value_range, lambda _, bit, x: Mux(bit, x, 0), left, right
            )
        if right.is_constant and right.value_range.low > 0 and right.value_range.low.bit_count() == 1:
            return self.add_combinational(
                "scaled", value_range, lambda _, x: x.shift_left(right.value_range.low.bit_length() - 1), left
            )
        if not self.pipelined:
            return self.add_combinational("product", value_range, lambda _, x, y: x * y, left, right)
        return self._add_node("product", value_range, add_multiplier, left, right, clocks=MULTIPLY_CLOCKS)

    def add_sum(self, added: Sequence[Node], subtracted: Sequence[Node] = (), bias: int = 0) -> Node:
        """Add an adder tree for `sum(added) - sum(subtracted) + bias`, earliest terms first."""
        signed_terms = [(1, node) for node in added] + [(-1, node) for node in subtracted]
        bias += sum(sign * node.value_range.low for sign, node in signed_terms if node.is_constant)
        signed_terms = [(sign, node) for sign, node in signed_terms if not node.is_constant]
        if bias or all(sign < 0 for sign, _ in signed_terms):
            signed_terms.append((1, create_constant(bias)))
        order = count()
        terms = [(node.time, node.shape.width, next(order), sign, node) for sign, node in signed_terms]
        heapq.heapify(terms)
        while len(terms) > 1:
            pair = (heapq.heappop(terms)[-2:] for _ in range(2))
            (sign, a), (other_sign, b) = sorted(pair, key=lambda term: -term[0])
            if sign == other_sign:
                value_range = Interval(
                    a.value_range.low + b.value_range.low, a.value_range.high + b.value_range.high
                )
                node = self.add_registered("sum", value_range, lambda _, x, y: x + y, a, b)
            else:
                value_range = Interval(
                    a.value_range.low - b.value_range.high, a.value_range.high - b.value_range.low
                )
                node = self.add_registered("difference", value_range, lambda _, x, y: x - y, a, b)
            heapq.heappush(terms, (node.time, node.shape.width, next(order), sign, node))
        return terms[0][-1]

    def add_less_than(self, node: Node, limit: int) -> Node:
        """Add the bit `node < limit`."""
        value_range = Interval(int(node.value_range.high < limit), int(node.value_range.low < limit))
        return self.add_combinational("below", value_range, lambda _, x: build_less_than(x, limit), node)

    def add_clamp(self, node: Node, limits: Interval) -> tuple[Node, Node]:
        """Add a clamp of `node` to `limits`. Return the result and whether it differs from `node`."""
        if limits.contains(node.value_range):
            return node, create_constant(0)
        under, not_over = self.add_less_than(node, limits.low), self.add_less_than(node, limits.high + 1)

        def build_clamp(_: Module, x: Value, low: Value, not_high: Value) -> Value:
            return Mux(low, limits.low, Mux(not_high, x, limits.high))

        return (
            self.add_registered(
                "clamped", Interval(*map(limits.clamp, node.value_range)), build_clamp, node, under, not_over
            ),
            self.add_combinational(
                "is_clamped", BIT, lambda _, low, not_high: low | ~not_high, under, not_over
            ),
        )

    def add_lookup(self, table: LookupTable, node: Node) -> Node:
        """Add a lookup of `node` in `table`: a ROM if the graph is pipelined, and otherwise gates."""
        position, _ = self.add_clamp(node, table.domain)
        neighbours = zip(table.entries, table.entries[table.interpolate :], strict=False)
        words = [{"entry": entry, "slope": next_entry - entry} for entry, next_entry in neighbours]
        layout = compute_word_layout(words)

        def build_rom(m: Module, index: Value) -> Value:
            # A block RAM's output is slow, so it goes straight into a register.
            return add_register(m, "table_word", add_rom(m, word_node.name, words, index).as_value())

        def build_logic(_: Module, index: Value) -> Value:
            packed = [layout.const(word).as_bits() for word in words]
            planes = (
                sum((word >> bit & 1) << address for address, word in enumerate(packed))
                for bit in range(layout.size)
            )
            return Cat(Const(plane, len(words)).bit_select(index.as_unsigned(), 1) for plane in planes)

        word_node = self._add_node(
            "table",
            Interval(0, (1 << layout.size) - 1),
            build_rom if self.pipelined else build_logic,
            self.add_shift(position, table.shift),
            clocks=2 * self.pipelined,
        )
        self.memory_bits += count_memory_bits(words) * self.pipelined

        def extract_field(name: str) -> Node:
            value_range = Interval(min(word[name] for word in words), max(word[name] for word in words))
            return self.add_combinational(name, value_range, lambda _, word: layout(word)[name], word_node)

        if not table.interpolate:
            return extract_field("entry")
        fraction = self.add_combinational(
            "fraction", Interval(0, (1 << table.shift) - 1), lambda _, x: x, position
        )
        increment = self.add_shift(self.add_product(extract_field("slope"), fraction), table.shift)
        value_range = Interval(min(table.entries), max(table.entries))
        return self.add_registered(
            "interpolated", value_range, lambda _, x, y: x + y, extract_field("entry"), increment
        )


class Wiring:
    """Builds the nodes of `graph` in the module `m`. `sources` has the values of its ports and registers."""

    def __init__(self, m: Module, graph: Graph, sources: dict[Node, Value]) -> None:
        self._m = m
        self._delay_lines = {node: [value] for node, value in sources.items()}
        for node in graph.nodes:
            assert node.build
            value = node.build(m, *(self.get_value_at(node.start_time, operand) for operand in node.operands))
            self._delay_lines[node] = [add_wire(m, node.name, value, node.shape)]

    def get_value_at(self, time: int, node: Node) -> Value:
        """Return the value of `node` in pipeline clock `time`, adding delay registers as required."""
        if node.is_constant:
            return Const(node.value_range.low, node.shape)
        delay_line = self._delay_lines[node]
        while len(delay_line) <= time - node.time:
            delay_line.append(add_register(self._m, f"{node.name}_after_{len(delay_line)}", delay_line[-1]))
        return delay_line[time - node.time]
