"""Write `expected.json`. Review its diff: each changed line is a change that users can see."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from pins.commands import EXPECTED_PATH, TARGETS, record_model, run_command
from pins.stored_names import record_stored_names

pins = {"boards": run_command("boards --json")}
for name in TARGETS:
    with TemporaryDirectory() as directory:
        pins[name] = record_model(name, Path(directory))
with TemporaryDirectory() as directory:
    pins["stored names"] = record_stored_names(Path(directory))
EXPECTED_PATH.write_text(json.dumps(pins, indent=1) + "\n")
