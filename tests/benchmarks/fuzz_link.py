"""Coverage-guided fuzzing of the C frame parser, under ASan and UBSan.

Run from tests/: python -m benchmarks.fuzz_link [SECONDS]
It needs clang, libclang-rt-dev and llvm. The link is compiled differently for a table, a series and a
machine, so the three share the time. An input that fails is saved in the current directory.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from evolith.files import write_tree
from evolith_firmware.build import generate_link_sources
from support.boards import MICROBIT
from support.random_models import MODEL_KINDS, generate_random_model

SANITIZER_FLAGS = ["-O1", "-g", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
COVERAGE_FLAGS = ["-fsanitize=fuzzer", "-fprofile-instr-generate", "-fcoverage-mapping"]


def fuzz_link(kind, seconds, directory):
    target = Path(__file__).with_suffix(".c").read_text()
    link_files = generate_link_sources(generate_random_model(1, kind), "size", MICROBIT)
    sources = write_tree(directory, link_files | {"target.c": target})
    c_paths = [path for path in sources if path.suffix == ".c"]
    for program, flags in {"fuzz": SANITIZER_FLAGS, "count": COVERAGE_FLAGS}.items():
        subprocess.run(["clang", *flags, *c_paths, "-o", directory / program], check=True)
    (corpus := directory / "corpus").mkdir()
    settings = [f"-max_total_time={seconds}", "-max_len=1024", "-seed=1", "-print_final_stats=1"]
    run = subprocess.run([directory / "fuzz", corpus, *settings], capture_output=True, text=True)
    if run.returncode:
        sys.exit(run.stderr[-4000:])
    executions = int(re.search(r"number_of_executed_units: (\d+)", run.stderr)[1])
    coverage = measure_coverage(directory, corpus)
    print(f"{kind}: {executions:,} executions, no failure; of link.c: {coverage}", flush=True)


def measure_coverage(directory, corpus):
    raw, merged, program = directory / "raw", directory / "merged", directory / "count"
    environment = os.environ | {"LLVM_PROFILE_FILE": str(raw)}
    subprocess.run([program, corpus, "-runs=0"], env=environment, capture_output=True, check=True)
    subprocess.run(["llvm-profdata", "merge", raw, "-o", merged], check=True)
    command = [
        "llvm-cov",
        "export",
        "-summary-only",
        program,
        f"-instr-profile={merged}",
        directory / "link.c",
    ]
    totals = json.loads(subprocess.check_output(command))["data"][0]["totals"]
    return ", ".join(
        f"{totals[metric]['covered']}/{totals[metric]['count']} {metric}" for metric in ("lines", "branches")
    )


if __name__ == "__main__":
    seconds = int(sys.argv[1]) if len(sys.argv) > 1 else 600
    for kind in MODEL_KINDS:
        with TemporaryDirectory() as directory:
            fuzz_link(kind, max(seconds // len(MODEL_KINDS), 1), Path(directory))
