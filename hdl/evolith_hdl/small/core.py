"""The shared-multiplier core's control, which runs one microcode routine for each request.

It reads a request's values without copying them, and accepts the request when the routine ends.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from evolith.model import Operation
from evolith_hdl.arithmetic import add_register, add_rom, add_wire, build_mux_tree, compute_signed_shape
from evolith_hdl.ports import compute_word_bytes
from evolith_hdl.small.microcode import Microcode, Routine
from evolith_hdl.small.pipeline import CONTROL_LAYOUT, Pipeline, RowResult


def build_small_core(streams: Any, microcode: Microcode) -> Module:
    """Return the module that runs `microcode` between the request and reply ports of `streams`."""
    m = Module()
    request, reply = streams.request, streams.reply
    pipeline = Pipeline(m, microcode)
    busy = Signal()
    # Memory has no reset, so the core runs its reset routine after `rst` without a request.
    booting = Signal(init=microcode.program.stateful)
    operation = add_wire(m, "operation", Mux(booting, Operation.RESET, request.payload.operation))
    is_supported = add_wire(m, "known", operation.matches(*microcode.routines))
    routines = [microcode.routines.get(Operation(number), Routine(0, 0, 0)) for number in (1, 2, 3)]

    def select_by_operation(numbers: list[int]) -> Value:
        return build_mux_tree(operation, [Const(number) for number in (0, *numbers)])

    # A pending reply blocks the next step, which would overwrite it.
    blocked = reply.valid & ~reply.ready & (operation == Operation.STEP)
    m.d.comb += [
        pipeline.start.eq(~busy & (booting | request.valid) & is_supported & ~blocked),
        pipeline.first_row.eq(select_by_operation([routine.first_row for routine in routines])),
    ]
    counter, address = Signal(range(len(microcode.terms))), Signal(range(len(microcode.terms)))
    word = add_rom(m, "terms", microcode.terms, address)
    first_term = select_by_operation([routine.first_term for routine in routines])
    m.d.comb += address.eq(Mux(pipeline.start, first_term, Mux(busy & word.has_next, counter + 1, 0)))
    m.d.sync += counter.eq(address)

    control = Signal(CONTROL_LAYOUT)
    mode = add_wire(m, "mode", word.mode, CONTROL_LAYOUT["mode"].shape)
    m.d.comb += control.eq(Mux(busy, Cat(mode, word.last, word.last & ~word.has_next), 0))
    m.d.comb += streams.next_word.eq(word.source)
    result = pipeline.build_datapath(word, control, _read_request(m, streams, microcode))

    done, stepping = result.control.final, Signal()
    m.d.comb += request.ready.eq((done & ~booting) | (request.valid & ~is_supported))
    with m.If(reply.ready):
        m.d.sync += reply.valid.eq(0)
    with m.If(pipeline.start):
        m.d.sync += [busy.eq(1), stepping.eq(operation == Operation.STEP)]
    with m.If(done):
        m.d.sync += [busy.eq(0), booting.eq(0)]
        with m.If(stepping):
            m.d.sync += reply.valid.eq(1)
            if microcode.program.stateful:
                m.d.sync += pipeline.rotation.eq(pipeline.rotation - 1)
    step_starts = pipeline.start & (operation == Operation.STEP)
    _capture_reply(m, reply.payload, microcode, result, stepping, step_starts)
    return m


def _read_request(m: Module, streams: Any, microcode: Microcode) -> list[Value]:
    """Return the values in the request word that `next_word` selected in the previous clock."""
    if not microcode.words_read:
        return []
    bits = 8 * compute_word_bytes(microcode.program)
    values = streams.request.payload["values"].as_value()
    words = [
        values[index * bits : (index + 1) * bits] if index in microcode.words_read else None
        for index in range(max(microcode.words_read) + 1)
    ]
    word = Signal(bits)
    m.d.comb += word.eq(build_mux_tree(add_register(m, "word_index", streams.next_word), words))
    parts = [word[start : start + width] for start, width in microcode.word_parts]
    return [part.as_signed() if len(part) > 1 else part for part in parts]


def _capture_reply(
    m: Module, payload: Any, microcode: Microcode, result: RowResult, stepping: Value, step_starts: Value
) -> None:
    """Register the outputs, the state and the flags in `payload` as `result` is written to memory."""
    written = add_wire(m, "written", result.control.last & stepping)
    status = Signal(result.flags.shape(), reset_less=True)
    with m.If(step_starts):
        m.d.sync += status.eq(0)
    with m.Elif(written):
        m.d.sync += status.eq(status | result.flags)
    m.d.comb += payload.status.eq(status)
    fields = [*payload.outputs, *payload.state]
    for index, (field, (cell, value_range)) in enumerate(zip(fields, microcode.reply_cells, strict=True)):
        register = Signal(compute_signed_shape(value_range), name=f"reply{index}", reset_less=True)
        with m.If(written & (result.cell == cell)):
            m.d.sync += register.eq(result.value)
        m.d.comb += field.eq(register)
