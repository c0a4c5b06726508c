"""Simulates the exported core at its stream ports."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from pathlib import Path

from evolith.errors import InputError
from evolith.files import write_atomically
from evolith.link.protocol import PayloadCodec
from evolith.model import Model, Operation, OptimizeMode, Reply, Request
from evolith.progress import SILENT, Progress
from evolith_hdl.core import plan_core
from evolith_hdl.export import generate_core_verilog
from evolith_sim.benches.icarus import find_core_name, run_bench

_HANDSHAKE_CLOCKS = 2


def simulate_streams(
    model: Model,
    requests: Iterable[Request],
    *,
    optimize: OptimizeMode | None = None,
    stall_probability: float = 0.0,
    seed: int = 0,
    files: Mapping[str, str] | None = None,
    waves: Path | None = None,
    progress: Progress = SILENT,
) -> list[Reply]:
    """Return one reply for each of `requests`, from the core for `model` and `optimize` after a reset.

    A transfer on either stream stalls with `stall_probability`, drawn from `seed`. `files` is the Verilog, by
    default a new export. `waves` is the path for a VCD file, and `progress` shows a bar.
    """
    if not 0 <= stall_probability <= 1:
        raise InputError(f"`stall_probability` must be in [0, 1], got {stall_probability}")
    name = "network" if files is None else find_core_name(files)
    files = files or {f"{name}.v": generate_core_verilog(model, name, optimize)}
    requests, payloads = list(requests), PayloadCodec(model.program)
    is_step = [request.operation == Operation.STEP for request in requests]
    max_requests_per_reply = (
        max((len(list(run)) for step, run in groupby(is_step) if not step), default=0) + 2
    )
    latency = plan_core(model, optimize).max_request_clocks + _HANDSHAKE_CLOCKS
    job = {
        "requests": [(r.operation, int.from_bytes(payloads.encode_request(r), "little")) for r in requests],
        "step_count": sum(is_step),
        "stall_probability": stall_probability,
        "seed": seed,
        "latency": latency,
        # Each request before a reply may be stalled, blocked by a stalled reply, and run.
        "timeout_clocks": 6 * latency * max_requests_per_reply,
    }
    defines = {
        "NAME": name,
        "REQUEST_BITS": 8 * max(1, *(layout.size for layout in payloads.request_structs.values())),
        "REPLY_BITS": 8 * (payloads.step_reply_struct.size - 1),
        "WAVES": int(waves is not None),
    }
    replies = []
    with run_bench("streams", files, defines, job) as simulation:
        with progress.create_bar("simulating", len(requests)) as bar:
            while "finished" not in (message := simulation.receive_message()):
                if "reply" in message:
                    replies.append(payloads.decode_reply(bytes.fromhex(message["reply"])))
                else:
                    bar.update()
        if waves is not None:
            write_atomically(waves, (simulation.directory / "waves.vcd").read_bytes())
    step_replies = iter(replies)
    return [next(step_replies) if step else Reply() for step in is_step]
