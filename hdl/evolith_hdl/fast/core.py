"""The unrolled core's control. The pipeline never stalls: a step enters only if its reply can be queued."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.fifo import SyncFIFOBuffered

from evolith.model import Operation
from evolith_hdl.arithmetic import add_wire
from evolith_hdl.fast.datapath import Datapath
from evolith_hdl.fast.graph import Wiring


def build_fast_core(streams: Any, datapath: Datapath) -> Module:
    """Return the module that runs `datapath` between the request and reply ports of `streams`."""
    m = Module()
    request, reply = streams.request, streams.reply
    # The operation at each stage, or 0 for none.
    operations = [add_wire(m, "entering", Mux(request.valid & request.ready, request.payload.operation, 0))]
    for stage in range(max(datapath.reply_stage, datapath.register_stage + datapath.interval - 1)):
        operations.append(Signal(2, name=f"operation{stage + 1}"))
        m.d.sync += operations[-1].eq(operations[-2])
    step_enters, step_finishes = (operations[stage] == Operation.STEP for stage in (0, datapath.reply_stage))

    wiring = _connect_graph(m, datapath, request.payload["values"], operations)
    results = [
        wiring.get_value_at(datapath.reply_stage, node) for node in (*datapath.flags, *datapath.reply_nodes)
    ]
    reply_signals = [
        Signal(value.shape(), name=f"result{i}", reset_less=True) for i, value in enumerate(results)
    ]
    if datapath.queue_depth:
        # One entry of the depth is the FIFO's output register.
        fifo = m.submodules.replies = SyncFIFOBuffered(
            width=len(Cat(results)), depth=datapath.queue_depth + 1
        )
        m.d.comb += [fifo.w_data.eq(Cat(results)), fifo.w_en.eq(step_finishes), fifo.r_en.eq(reply.ready)]
        m.d.comb += [Cat(reply_signals).eq(fifo.r_data), reply.valid.eq(fifo.r_rdy)]
        pending_reply_count = Signal(range(datapath.queue_depth + 1))
        m.d.sync += pending_reply_count.eq(pending_reply_count + step_enters - (reply.valid & reply.ready))
        has_capacity = pending_reply_count < datapath.queue_depth
    else:
        with m.If(reply.ready):
            m.d.sync += reply.valid.eq(0)
        with m.If(step_finishes):
            m.d.sync += reply.valid.eq(1)
            m.d.sync += [signal.eq(result) for signal, result in zip(reply_signals, results, strict=True)]
        has_capacity = ~reply.valid | reply.ready
    m.d.comb += request.ready.eq(has_capacity & _add_hazard_interlock(m, step_enters, datapath.interval))
    fields = [*reply.payload.status[: len(datapath.flags)], *reply.payload.outputs, *reply.payload.state]
    m.d.comb += [field.eq(signal) for field, signal in zip(fields, reply_signals, strict=True)]
    return m


def _add_hazard_interlock(m: Module, step_enters: Value, interval: int) -> Value:
    """Return a value that is low until the previous step has written the registers."""
    if interval == 1:
        return Const(1)
    stall_clocks = Signal(range(interval))
    m.d.sync += stall_clocks.eq(Mux(step_enters, interval - 1, stall_clocks - stall_clocks.any()))
    return stall_clocks == 0


def _connect_graph(m: Module, datapath: Datapath, values: Any, operations: list[Value]) -> Wiring:
    """Connect the graph of `datapath` to the request's `values` and to the registers."""
    ports = zip([*datapath.inputs, *datapath.measured], [*values.inputs, *values.measured], strict=True)
    sources = {node: add_wire(m, node.name, value, node.shape) for node, value in ports}
    for index, node in datapath.state.items():
        sources[node] = Signal(node.shape, name=node.name, init=datapath.program.registers[index].initial)
    wiring = Wiring(m, datapath.graph, sources)
    for index, node in datapath.state.items():
        register, next_node = sources[node], datapath.next_state[index]
        write_stage = max(next_node.time, datapath.register_stage)
        # `get_value_at` adds delay registers, so it must be called outside the conditional blocks.
        next_value = wiring.get_value_at(write_stage, next_node)
        observed = (
            wiring.get_value_at(datapath.register_stage, datapath.observed[index])
            if index in datapath.observed
            else None
        )
        with m.If(operations[write_stage] == Operation.STEP):
            m.d.sync += register.eq(next_value)
        with m.If(operations[datapath.register_stage] == Operation.RESET):
            m.d.sync += register.eq(register.init)
        if observed is not None:
            with m.If(operations[datapath.register_stage] == Operation.OBSERVE):
                m.d.sync += register.eq(observed)
    return wiring
