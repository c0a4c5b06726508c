"""Static bounds on the instruction count and the stack depth of machine code."""

from graphlib import TopologicalSorter

from evolith_firmware.architectures.base import Architecture, Instruction
from evolith_firmware.image import Image


class ControlFlowAnalysis:
    """The control flow graphs of the functions in `image`, as `architecture` decodes them."""

    def __init__(self, image: Image, architecture: Architecture) -> None:
        self._image = image
        self._architecture = architecture

    def compute_longest_path(self, entry_address: int) -> int:
        """Return the maximum instruction count of the function at `entry_address`, including its return.

        Raise `graphlib.CycleError` if it contains a loop.
        """
        code = self._decode_function(entry_address)
        callee_counts = {callee: self.compute_longest_path(callee) for callee in _collect_callees(code)}
        graph = {address: instruction.successors for address, instruction in code.items()}
        remaining: dict[int, int] = {}
        for address in TopologicalSorter(graph).static_order():
            successors, callee, _, count = code[address]
            successor_count = max((remaining[successor] for successor in successors), default=0)
            remaining[address] = count + (0 if callee is None else callee_counts[callee]) + successor_count
        return remaining[entry_address]

    def compute_max_stack_bytes(self) -> int:
        """Return the stack use of the deepest call chain from reset plus the deepest interrupt handler."""
        reset, *interrupts = self._architecture.read_vectors(self._image)
        handlers = set(interrupts) & set(self._image.function_addresses.values()) - {reset}
        handler_bytes = max(map(self._compute_stack_depth, handlers))
        return self._compute_stack_depth(reset) + self._architecture.interrupt_stack_bytes + handler_bytes

    def _compute_stack_depth(self, entry_address: int) -> int:
        code = self._decode_function(entry_address)
        call_bytes = self._architecture.call_stack_bytes
        call_depths = (call_bytes + self._compute_stack_depth(callee) for callee in _collect_callees(code))
        return sum(instruction.stack_bytes for instruction in code.values()) + max(call_depths, default=0)

    def _decode_function(self, entry_address: int) -> dict[int, Instruction]:
        """Decode by following the control flow, since constants lie between the instructions."""
        code: dict[int, Instruction] = {}
        pending = [entry_address]
        while pending:
            address = pending.pop()
            if address not in code:
                code[address] = self._architecture.decode_instruction(self._image, address)
                pending += code[address].successors
        return code


def _collect_callees(code: dict[int, Instruction]) -> set[int]:
    return {instruction.callee for instruction in code.values() if instruction.callee is not None}
