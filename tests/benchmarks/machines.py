"""State machines: `python -m benchmarks.machines evolve|tour|large SHARED MODEL_DIRECTORY`."""

import argparse
import csv
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import evolith
from benchmarks.scale import measure_process
from evolith.link.verification import compare_replies
from evolith.model.fsm.tour import generate_transition_tour
from evolith_sim.benches.streams import simulate_streams
from support.c_devices import run_host_c
from support.cli import build_cli_command
from support.machines import generate_kiss2


def evolve_all(shared_directory, model_directory):
    """Evolve and prove every machine in `shared_directory`, and save the models in `model_directory`."""
    with (shared_directory / "peers/machines.csv").open() as file:
        cubes = {row["machine"]: int(row["espresso_shared_cubes"]) for row in csv.DictReader(file)}
    evolith.evolve(shared_directory / "data/kiss2/lion.kiss2")
    units, seconds = {}, {}
    for path in sorted(
        [*(shared_directory / "data/kiss2").iterdir(), *(shared_directory / "data/dot").iterdir()]
    ):
        started = time.perf_counter()
        try:
            model = evolith.evolve(path, output=model_directory / f"{path.stem}.json")
        except evolith.InputError as error:
            print(error)
            continue
        units[path.stem], seconds[path.stem] = model.design.hidden_units, time.perf_counter() - started
        print(f"{path.stem}: {units[path.stem]} units, {seconds[path.stem]:.1f} s", flush=True)
    times = [seconds[name] for name in cubes]
    print(f"LGSynth91: {sum(units[name] for name in cubes)} units (espresso: {sum(cubes.values())} cubes)")
    print(f"{sum(times):.0f} s in all, and at most {max(times):.0f} s")


def verify_tours(_shared_directory, model_directory):
    step_count = mismatch_count = 0
    for path in sorted(model_directory.glob("*.json")):
        model = evolith.load(path)
        requests = list(generate_transition_tour(model))
        with TemporaryDirectory() as temporary_directory:
            runs = [
                run_host_c(model, requests, "speed", Path(temporary_directory)),
                simulate_streams(model, requests),
            ]
        results = [compare_replies(model.program, requests, replies) for replies in runs]
        step_count, mismatch_count = (
            step_count + results[0].vectors,
            mismatch_count + sum(v.mismatches for v in results),
        )
        print(f"{path.stem}: {results[0].vectors} steps, {[v.mismatches for v in results]}", flush=True)
    print(f"{step_count:,} steps in C and in Verilog: {mismatch_count} mismatches")


def evolve_large_machine(_shared_directory, _model_directory):
    """Evolve a random, unstructured machine with ten times the states and rows of s298."""
    with TemporaryDirectory() as temporary_directory:
        source, output = Path(temporary_directory, "large.kiss2"), Path(temporary_directory, "large.json")
        source.write_text(generate_kiss2(2_180, 3, 6))
        seconds, peak = measure_process(
            build_cli_command("evolve", source, "-o", output), Path(temporary_directory, "log")
        )
        summary = evolith.inspect(output)
    print(f"{summary['machine']['transitions']:,} transitions, {summary['hidden_units']:,} units")
    print(f"proved: {summary['machine']['proved']}, {seconds:.0f} s, {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    parts = {"evolve": evolve_all, "tour": verify_tours, "large": evolve_large_machine}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("shared", type=Path)
    parser.add_argument("model_directory", type=Path)
    options = parser.parse_args()
    parts[options.part](options.shared, options.model_directory)
