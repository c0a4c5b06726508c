"""Print a digest of the files that some seeds evolve, and of their firmware, to compare two commits.

    python -m benchmarks.digests > before.txt

A search's file depends on the processor and on numpy, so compare only runs on one machine.
"""

import hashlib
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import evolith
from support.logs import generate_sensor_table, generate_tank_log

VENDING = Path(__file__).parents[2] / "examples/vending-machine/vending.csv"
SEARCHES = {
    "table": (
        generate_sensor_table(300),
        {"target": ["flow", "loss"], "effort": 0.15, "max_instructions": 500},
    ),
    "table for an FPGA": (generate_sensor_table(200), {"target": "flow", "board": "icebreaker", "seed": 1}),
    "table for size": (
        generate_sensor_table(200),
        {"target": "flow", "board": "uno", "optimize": "size", "seed": 2},
    ),
    "free run": (generate_tank_log(400), {"target": "level", "lags": 3, "free_run": True, "seed": 1}),
    "horizon": (generate_tank_log(300), {"target": "level", "lags": 2, "horizon": 3, "seed": 2}),
    "paper table": ("mglo-average", {"method": "paper"}),
    "counter": ("counter3", {"seed": 1}),
    "paper counter": ("counter3", {"method": "paper", "effort": 1}),
    "machine": (VENDING, {"seed": 2, "effort": 0.5}),
}


def compute_digest(content):
    return hashlib.sha256(content).hexdigest()[:16]


def main():
    for name, (source, options) in SEARCHES.items():
        with TemporaryDirectory() as directory:
            path = Path(directory) / "m.json"
            model = evolith.evolve(source, output=path, **{"effort": 0.04, "workers": 1} | options)
            print(
                name,
                model.hash,
                compute_digest(json.dumps(json.loads(path.read_text()), sort_keys=True).encode()),
            )
            for board in (
                ("microbit", "nucleo-f411re", "uno", "pico") if name in ("free run", "machine") else ()
            ):
                for optimize in ("speed", "size"):
                    built = evolith.build(model, board, Path(directory) / board, optimize=optimize)
                    print(" ", board, optimize, compute_digest(Path(built["artifact"]).read_bytes()))


if __name__ == "__main__":
    main()
