"""The stream interfaces of every core. Their values have the layout of the link's payloads."""

from amaranth import signed
from amaranth.lib import data, stream, wiring

from evolith.model import Model, Operation, OptimizeMode, Program


def build_request_layout(program: Program) -> data.StructLayout:
    """Return the layout of a request to `program`: an operation, and inputs or measurements."""
    values = {
        "inputs": data.ArrayLayout(signed(8 * program.input_bytes), program.input_count),
        "measured": data.ArrayLayout(signed(8 * program.output_bytes), len(program.observed)),
    }
    return data.StructLayout({"operation": Operation, "values": data.UnionLayout(values)})


def build_reply_layout(program: Program) -> data.StructLayout:
    """Return the layout of a reply from `program`: the status, outputs and reported state."""
    state_count = len(program.registers) if program.shows_state else 0
    return data.StructLayout(
        {
            "status": 8,
            "outputs": data.ArrayLayout(signed(8 * program.output_bytes), len(program.outputs)),
            "state": data.ArrayLayout(signed(8 * program.state_bytes), state_count),
        }
    )


def uses_small_core(model: Model, optimize: OptimizeMode | None) -> bool:
    """Return whether `model` runs on the shared-multiplier core under `optimize`."""
    return optimize != "speed" and not model.program.shows_state


def compute_word_bytes(program: Program) -> int:
    """Return the size of a request word of `program`, which contains whole inputs or measurements."""
    return max(program.input_bytes, program.output_bytes if program.observed else 1)


def build_core_signature(model: Model, optimize: OptimizeMode | None) -> wiring.Signature:
    """Return the signature of the core for `model` and `optimize`.

    Each step has one reply; reset and observe have none. The shared-multiplier core also outputs `next_word`,
    the index of the request word that it reads in the next clock. A sender may ignore it, or store the values
    in a RAM and replicate that word across the payload.
    """
    request = build_request_layout(model.program)
    members = {
        "request": wiring.In(stream.Signature(request)),
        "reply": wiring.Out(stream.Signature(build_reply_layout(model.program))),
    }
    if uses_small_core(model, optimize):
        last_word = (request["values"].width // 8 - 1) // compute_word_bytes(model.program)
        members["next_word"] = wiring.Out(max(last_word.bit_length(), 1))
    return wiring.Signature(members)
