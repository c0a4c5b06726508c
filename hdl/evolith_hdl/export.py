"""Verilog export: the core with AXI-Stream-style ports, its UART wrapper, documentation and test bench."""

import json
import math
import re
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import jinja2
from amaranth import Cat, Module, Signal, Value
from amaranth.back import verilog

from evolith.errors import InputError
from evolith.link.protocol import BAUD, PayloadCodec
from evolith.model import RESET, Model, OptimizeMode, Status, interpret_requests
from evolith.model.columns import NOT_A_NUMBER
from evolith.model.stimulus import generate_stress_requests
from evolith_hdl.core import Core
from evolith_hdl.link import Link
from evolith_hdl.names import VerilogMacros
from evolith_hdl.ports import compute_word_bytes
from evolith_hdl.uart import DIVISOR_BITS

CLOCKS_PER_BIT_RANGE = range(4, 2**DIVISOR_BITS)
_CLOCKS_PER_BIT_AT_12_MHZ = round(12e6 / BAUD)
_CORE_OUTPUT_PORTS = ("s_axis_tready", "s_axis_next_word", "m_axis_tvalid", "m_axis_tuser", "m_axis_tdata")
_BENCH_STRESS_STEPS = 32
# Verilator rejects a top module with the name of one of its ports, and any module named as a built-in class.
_RESERVED_NAMES = re.compile(
    "clk|rst|[sm]_axis_t(valid|ready|user|data)|s_axis_next_word|mailbox|process|semaphore"
)


def generate_verilog_files(
    model: Model,
    name: str,
    clocks_per_bit: int = _CLOCKS_PER_BIT_AT_12_MHZ,
    *,
    optimize: OptimizeMode | None = None,
) -> dict[str, str]:
    """Return the text of each exported file of `model`, by relative path.

    The files are `NAME.v`, `NAME_uart.v`, `NAME.vh`, `NAME.md` and a test bench in `bench/`, where NAME is
    `name`. `clocks_per_bit` is the default of `NAME_uart`'s parameter, and `optimize` selects the core.
    """
    _validate_module_name(name)
    validate_clocks_per_bit(clocks_per_bit)
    core, link = Core(model, optimize), Link(model, optimize)
    core_logic, ports = _convert_to_verilog(name, core, core, is_core=True)
    link_logic, _ = _convert_to_verilog(
        f"{name}_link", link, link.core, link.clocks_per_bit, link.rx, link.tx
    )
    template_context = {
        "name": name,
        "model": model,
        "core": core,
        "ports": ports,
        "names": VerilogMacros(model, name),
        "operations": PayloadCodec(model.program).request_structs,
        "Status": Status,
        "NOT_A_NUMBER": NOT_A_NUMBER,
        "missing_codes": list(filter(math.isfinite, model.origin.missing_codes)),
    }
    return {
        f"{name}.v": _render_template("core.v", **template_context, logic=core_logic),
        f"{name}_uart.v": _render_template(
            "uart.v", **template_context, logic=link_logic, baud=BAUD, clocks_per_bit=clocks_per_bit
        ),
        f"{name}.vh": _render_template("constants.vh", **template_context),
        f"{name}.md": _render_template(
            "page.md", **template_context, word_bits=8 * compute_word_bytes(model.program)
        ),
        f"bench/test_{name}.py": _render_template(
            "bench.py", **template_context, max_request_clocks=core.max_request_clocks
        ),
        f"bench/{name}_vectors.json": _format_bench_vectors(model),
    }


def generate_core_verilog(model: Model, name: str, optimize: OptimizeMode | None = None) -> str:
    """Return the Verilog of the core for `model` and `optimize`, as the module `name`."""
    _validate_module_name(name)
    core = Core(model, optimize)
    return _render_template(
        "core.v", name=name, model=model, logic=_convert_to_verilog(name, core, core, is_core=True)[0]
    )


def _render_template(template: str, **template_context: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evolith_hdl"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["quoted"] = _quote_text
    return environment.get_template(f"{template}.j2").render(**template_context)


def _quote_text(text: str) -> str:
    """Return `text` as a JSON string that cannot terminate a comment, a table cell or a code span."""
    return re.sub(r"[`|*]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text))


def _format_bench_vectors(model: Model) -> str:
    """Return the stored and stress vectors of `model` as JSON port values, one transfer a line."""
    payloads = PayloadCodec(model.program)
    requests = [
        RESET,
        *(v.request for v in model.vectors),
        *generate_stress_requests(model, _BENCH_STRESS_STEPS),
    ]
    request_transfers = [(request.operation, payloads.encode_request(request)) for request in requests]
    replies = [
        payloads.step_reply_struct.pack(reply.status, *reply.outputs, *reply.state)
        for reply in interpret_requests(model.program, requests)
        if reply.outputs
    ]

    def format_transfers(transfers: list[tuple[Any, bytes]]) -> str:
        return ",\n".join(json.dumps([user, hex(int.from_bytes(data, "little"))]) for user, data in transfers)

    request_lines = format_transfers(request_transfers)
    reply_lines = format_transfers([(reply[0], reply[1:]) for reply in replies])
    return f'{{"requests": [\n{request_lines}\n], "replies": [\n{reply_lines}\n]}}\n'


def validate_clocks_per_bit(clocks_per_bit: int) -> None:
    """Raise `InputError` unless the UART supports the divisor `clocks_per_bit`."""
    if clocks_per_bit not in CLOCKS_PER_BIT_RANGE:
        raise InputError(
            f"`clocks_per_bit` must be in [{CLOCKS_PER_BIT_RANGE[0]}, {CLOCKS_PER_BIT_RANGE[-1]}], "
            f"got {clocks_per_bit}"
        )


def _validate_module_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise InputError(f"the name {name!r} must be a letter and up to 63 letters, digits or underscores")
    if name in files("evolith_hdl").joinpath("templates/keywords.txt").read_text("ascii").split():
        raise InputError(f"the name {name!r} is a keyword of Verilog or SystemVerilog")
    if _RESERVED_NAMES.fullmatch(name):
        raise InputError(f"the name {name!r} is a port of the core or a class of SystemVerilog")


def _flatten_ports(streams: Any) -> Mapping[str, Value]:
    request, reply = streams.request, streams.reply
    return {
        "s_axis_tvalid": request.valid,
        "s_axis_tready": request.ready,
        "s_axis_tuser": Value.cast(request.payload.operation),
        "s_axis_tdata": request.payload["values"].as_value(),
        "m_axis_tvalid": reply.valid,
        "m_axis_tready": reply.ready,
        "m_axis_tuser": reply.payload.status,
        "m_axis_tdata": Cat(reply.payload.outputs, reply.payload.state),
    } | ({"s_axis_next_word": streams.next_word} if "next_word" in streams.signature.members else {})


def _convert_to_verilog(
    name: str, component: Any, streams: Any, *other_ports: Signal, is_core: bool = False
) -> tuple[str, dict[str, int]]:
    """Return the Verilog of `component` with `streams` flattened, and the widths of the flat ports."""
    m = Module()
    m.submodules.inner = component
    ports = []
    for port_name, value in _flatten_ports(streams).items():
        # Verilog has no empty vectors, so a model with no inputs gets a byte that it ignores.
        port = Signal(len(value) or 8, name=port_name)
        m.d.comb += port.eq(value) if (port_name in _CORE_OUTPUT_PORTS) == is_core else value.eq(port)
        ports.append(port)
    text = verilog.convert(
        m, name=name, ports=[*ports, *other_ports], emit_src=False, strip_internal_attrs=True
    )
    # Yosys names wires after its own source lines, and its banner contains a path from its own build.
    text = re.sub(r"\\\$auto\$\S*\$(\d+) ", r"auto_\1 ", text[text.index("module ") :])
    # Amaranth declares even an empty field of a layout, as a wire that is unused.
    text = re.sub(r"^ *wire \[-1:0\] .*\n", "", text, flags=re.MULTILINE)
    return text, {port.name: len(port) for port in ports}
