"""`sim`: compares the exported Verilog's outputs with the interpreter's, bit for bit."""

from pathlib import Path
from typing import Any, Unpack

from evolith.api.optimize import resolve_hdl_optimize
from evolith.api.sources import PathName, ReadKeywords, create_read_options, resolve_model
from evolith.api.vectors import build_verification_requests
from evolith.link.verification import VerificationResult, compare_replies
from evolith.model import Model, OptimizeMode
from evolith.outputs import OutputKind, validate_output_path
from evolith.progress import Progress


def sim(
    model: Model | PathName,
    *,
    data: Any = None,
    vectors: int = 300,
    waves: PathName | None = None,
    netlist: bool = False,
    optimize: OptimizeMode | None = None,
    force: bool = False,
    progress: bool = False,
    **read_options: Unpack[ReadKeywords],
) -> VerificationResult:
    """Compare the Verilog of `model` in mode `optimize`, run by cocotb on Icarus, with the host.

    At least `vectors` steps are sent with random stalls, starting with the rows of `data`, which is read with
    `read_options`. With `netlist`, the Verilog is first synthesized into iCE40 cells. A waveform dump is
    written to `waves`; replacing another kind of file there requires `force`. With `progress`, a progress
    bar is shown.
    """
    waves = None if waves is None else Path(waves)
    if waves:
        validate_output_path(waves, OutputKind.WAVEFORM, force=force, input_paths=[model, data])

    from evolith.caches import configure_caches
    from evolith_hdl.export import generate_verilog_files
    from evolith_sim.benches.streams import simulate_streams
    from evolith_sim.netlist import substitute_ice40_netlist

    configure_caches()
    model = resolve_model(model)
    requests = build_verification_requests(model, data, vectors, create_read_options(**read_options))
    optimize, reporter = resolve_hdl_optimize(model, optimize), Progress(progress)
    files = (
        substitute_ice40_netlist(generate_verilog_files(model, "network", optimize=optimize), reporter)
        if netlist
        else None
    )
    replies = simulate_streams(
        model, requests, optimize=optimize, stall_probability=0.2, files=files, waves=waves, progress=reporter
    )
    return compare_replies(model.program, requests, replies)
