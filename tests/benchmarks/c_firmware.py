"""The size of each board's firmware, the time of a step, and the emulated board's throughput.

Run from tests/: python -m benchmarks.c_firmware
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from evolith.link.client import connect
from evolith.model import Operation, Request
from evolith.model.stimulus import generate_stress_requests
from evolith_firmware.boards import BOARDS
from evolith_firmware.build import build_firmware
from evolith_firmware.cost import measure_firmware_cost
from evolith_sim.emulator import serve_firmware
from support.c_networks import generate_network

STEP_COUNT = 5_000

if __name__ == "__main__":
    model = generate_network(4, 22, ["tanh"])
    requests = generate_stress_requests(model, STEP_COUNT)
    print(f"{model.program.multiply_count} multiplies and {len(model.inputs)} inputs")
    for board in BOARDS.values():
        with TemporaryDirectory() as build_directory:
            firmware = build_firmware(model, board, Path(build_directory))
            with serve_firmware(firmware.artifact, board) as url, connect(url, model) as client:
                start, cpu_start = time.perf_counter(), time.process_time()
                list(client.send_requests(requests))
                seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
                list(client.send_requests([Request(Operation.STEP, (0,) * len(model.inputs))]))
                cycles = client.read_step_seconds() * board.clock_hertz
        print(
            f"{board.name}: {firmware.flash_bytes} bytes of flash, {firmware.ram_bytes} of RAM,"
            f" at most {measure_firmware_cost(model, board, 'speed').instructions} instructions,"
            f" a step timed at {cycles:.0f} cycles;"
            f" {STEP_COUNT / seconds:.0f} vectors a second, {STEP_COUNT / cpu_seconds:.0f} a CPU second"
        )
