"""The C back end as devices: `f(model, requests, optimize, tmp_path)` gives each request's reply."""

import subprocess

from evolith.files import write_tree
from evolith.link import protocol
from evolith.link.client import connect
from evolith.link.protocol import Frame, FrameReader, PayloadCodec
from evolith_firmware.build import build_firmware, generate_link_sources
from evolith_sim.emulator import serve_firmware
from support.boards import MICROBIT
from support.qemu import start_qemu_microbit

WARNING_FLAGS = ["-Wall", "-Wextra", "-Wconversion", "-Werror", "-pedantic"]
SANITIZER_FLAGS = ["-O1", "-fsanitize=undefined,address,float-cast-overflow", "-fno-sanitize-recover=all"]

_STDIO_PORT = """
#include <stdio.h>
#include "link.h"
void link_send(uint8_t byte) { putchar(byte); }
int main(void)
{
    link_start(256);
    for (int byte; (byte = getchar()) != EOF;) link_receive((uint8_t)byte);
    return 0;
}
"""


def run_on_host(sources, directory, stdin=b"", compiler=("gcc", *SANITIZER_FLAGS)):
    """Build `sources` (by default under the sanitizers), run them, and return what they print."""
    write_tree(directory, sources)
    c_files = [name for name in sources if name.endswith(".c")]
    subprocess.run(
        [*compiler, "-std=c99", *WARNING_FLAGS, *c_files, "-o", "program"], cwd=directory, check=True
    )
    return subprocess.run([directory / "program"], input=stdin, stdout=subprocess.PIPE, check=True).stdout


def run_host_c(model, requests, optimize, tmp_path):
    codec = PayloadCodec(model.program)
    frames = [Frame(protocol.HELLO, 255)]
    frames += [Frame(r.operation, i % 256, codec.encode_request(r)) for i, r in enumerate(requests)]
    sources = generate_link_sources(model, optimize) | {"main.c": _STDIO_PORT}
    stdout = run_on_host(sources, tmp_path, b"".join(frame.encode() for frame in frames))
    return [codec.decode_reply(frame.payload) for frame in FrameReader().feed(stdout)[1:]]


def run_emulated_c(model, requests, optimize, tmp_path):
    with serve_firmware(build_firmware(model, MICROBIT, tmp_path, optimize).artifact, MICROBIT) as url:
        return exchange_requests(url, model, requests)


def run_qemu_c(model, requests, optimize, tmp_path):
    with start_qemu_microbit(build_firmware(model, MICROBIT, tmp_path, optimize).artifact) as url:
        return exchange_requests(url, model, requests)


def exchange_requests(url, model, requests):
    with connect(url, model, timeout=16) as client:
        return list(client.send_requests(requests))
