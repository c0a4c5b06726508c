"""The keys and tags in model files and checkpoints, which msgspec derives from Python names."""

import json
import threading

import evolith
from support.logs import QUICK_SEARCH, generate_tank_log
from support.random_models import generate_random_model


def collect_keys(value, path=""):
    """Return the path of every key in the JSON `value`. A stage's tag is part of its path."""
    if isinstance(value, list):
        return {key for item in value for key in collect_keys(item, path)}
    if not isinstance(value, dict) or path.endswith((".units", ".combiner", ".lags")):
        return {path}
    tag = f"<{value['kind']}>" if path.endswith(".stages") else ""
    return {key for name, item in value.items() for key in collect_keys(item, f"{path}{tag}.{name}")}


class StopAfterFirstCheckpoint(threading.Event):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def is_set(self):
        return self.path.exists()


def record_stored_names(directory):
    """Return the keys of a series, its checkpoint, a machine and a program with every stage."""
    stop = StopAfterFirstCheckpoint(directory / "series.json.checkpoint")
    evolith.evolve(
        generate_tank_log(200),
        target="level",
        lags=2,
        output=directory / "series.json",
        stop=stop,
        **QUICK_SEARCH,
    )
    evolith.evolve("counter2", output=directory / "machine.json")
    generate_random_model(1, "series").save(directory / "stages.json")
    files = [json.loads((directory / f"{name}.json").read_text()) for name in ("series", "machine", "stages")]
    # Which stages a search uses depends on the processor, and the front repeats the model's own keys.
    model_keys = {key for key in collect_keys(files) if ".front.program" not in key}
    checkpoint = json.loads(stop.path.read_text().split("\n")[2])
    return {"model": sorted(model_keys), "checkpoint": sorted(collect_keys(checkpoint))}
