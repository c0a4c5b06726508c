"""`Core`, and the selection of the small or the fast implementation."""

from amaranth import Module
from amaranth.lib import wiring

from evolith.errors import InputError
from evolith.model import Model, OptimizeMode
from evolith_hdl.fast import core as fast
from evolith_hdl.fast.datapath import Datapath
from evolith_hdl.ports import build_core_signature, uses_small_core
from evolith_hdl.small import core as small
from evolith_hdl.small.microcode import Microcode


def plan_core(model: Model, optimize: OptimizeMode | None = None) -> Microcode | Datapath:
    """Return the timing and memory of the core for `model` and `optimize`, without building logic."""
    if optimize not in (None, "size", "speed"):
        raise InputError(f"`optimize` must be size or speed, got {optimize!r}")
    if uses_small_core(model, optimize):
        return Microcode(model.program)
    return Datapath(model.program, pipelined=not model.program.shows_state)


class Core(wiring.Component):  # type: ignore[misc]  # Amaranth has no type hints
    """`model` as a component with a `request` input stream and a `reply` output stream.

    If `optimize` is `size`, the default, it runs on one shared multiplier. If it is `speed`, it runs on a
    pipeline with a multiplier for each weight. A state machine is combinational logic in both modes, and
    takes one transition a clock.
    """

    def __init__(self, model: Model, optimize: OptimizeMode | None = None) -> None:
        self._plan = plan_core(model, optimize)
        self.latency = self._plan.latency
        """Clocks from a step's `valid` to its reply's `valid`, without back-pressure."""
        self.interval = self._plan.interval
        """The initiation interval: the minimum number of clocks from one step to the next."""
        self.max_request_clocks = self._plan.max_request_clocks
        """The maximum number of clocks that one request takes."""
        super().__init__(build_core_signature(model, optimize))

    def elaborate(self, platform: object) -> Module:
        """Build the core's logic, which does not depend on `platform`."""
        if isinstance(self._plan, Microcode):
            return small.build_small_core(self, self._plan)
        return fast.build_fast_core(self, self._plan)
