"""Helpers for the tests of FPGA boards."""

import fcntl
import tempfile
from functools import cache
from pathlib import Path

import evolith
from evolith.link.client import connect
from evolith.link.verification import compare_replies
from evolith.model.stimulus import generate_stress_requests
from evolith_hdl.fpga.families import ICE40
from evolith_hdl.fpga.tools import YOSYS

MODEL_FIXTURES = ["counter", "table_model", "series_model"]


@cache
def warm_up_fpga_tools():
    """Fill YoWASP's cache under a lock: it is rewritten in place, so concurrent first runs corrupt it."""
    with Path(evolith.__file__).open("rb") as lock_file, tempfile.TemporaryDirectory() as directory:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        for tool in (YOSYS, ICE40.router):
            tool.run(Path(directory), "--version")


def verify_device(model, url, steps):
    requests = generate_stress_requests(model, steps)
    with connect(url, model, timeout=30) as client:
        return compare_replies(model.program, requests, client.send_requests(requests))
