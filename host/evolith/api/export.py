"""`export`: a model as source files."""

from functools import partial
from pathlib import Path

import numpy as np

from evolith.api.optimize import resolve_c_optimize, resolve_hdl_optimize
from evolith.api.sources import PathName, resolve_model
from evolith.errors import InputError
from evolith.files import create_backup, write_tree
from evolith.model import Model, OptimizeMode
from evolith.outputs import validate_output_paths
from evolith.outputs.checksums import add_checksum, is_generated_source
from evolith.outputs.released import compare_sketch_readings


def export(
    model: Model | PathName,
    to: str,
    directory: PathName,
    *,
    name: str = "model",
    optimize: OptimizeMode | None = None,
    force: bool = False,
) -> list[Path]:
    """Write `model` into `directory` in the format `to` (`c`, `arduino` or `verilog`); return the paths.

    `name` prefixes the files and identifiers. `optimize` defaults to the mode that the model was evolved for.
    Other files are not modified. Replacing a file that Evolith did not generate, or that was edited since,
    requires `force`. If a backup of a replaced file was made, its path is returned too.
    """
    input_paths = [model]
    model = resolve_model(model)
    c_optimize = resolve_c_optimize(model, optimize) or "speed"
    if to == "c":
        from evolith_firmware.codegen.cmake import generate_cmake_files
        from evolith_firmware.codegen.export import generate_c_files

        files = generate_c_files(model, name, c_optimize) | generate_cmake_files(name, Path(directory))
    elif to == "arduino":
        from evolith_firmware.codegen.arduino import generate_arduino_files

        files = generate_arduino_files(model, name, c_optimize)
    elif to == "verilog":
        from evolith.caches import configure_caches
        from evolith_hdl.export import generate_verilog_files

        configure_caches()
        files = generate_verilog_files(model, name, optimize=resolve_hdl_optimize(model, optimize))
    else:
        raise InputError(f"cannot export to {to!r}; choose c, arduino or verilog")
    paths = [Path(directory, file_name) for file_name in files]
    recognizers = dict.fromkeys(paths, partial(_is_unedited_source, model))
    validate_output_paths(recognizers, "generated source", force=force, input_paths=input_paths)
    backups = [create_backup(path) for path in paths if not force and _compare_readings(model, path) is None]
    files = {file_name: add_checksum(file_name, text) for file_name, text in files.items()}
    return write_tree(Path(directory), files) + backups


def _is_unedited_source(model: Model, path: Path) -> bool:
    return is_generated_source(path) and _compare_readings(model, path) is not False


def _compare_readings(model: Model, path: Path) -> bool | None:
    midpoints = [float(column.decode_codes(np.array(sum(column.limits) // 2))) for column in model.inputs]
    return compare_sketch_readings(
        path, model.hash, [1] * len(midpoints) if model.dynamics.machine else midpoints
    )
