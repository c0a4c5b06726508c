"""A model as `NAME.h` and `NAME.c`.

Every public identifier is NAME, an underscore and a suffix from `model.h.j2`. No internal identifier of the
model, the link or a sketch may have that form, so that no NAME collides with one.
"""

from typing import Any

from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined

from evolith.caches import get_private_cache_directory
from evolith.errors import InputError
from evolith.model import Model, OptimizeMode, Status, logarithm
from evolith.model.columns import NOT_A_NUMBER
from evolith.model.identifiers import derive_macro_names
from evolith_firmware.codegen import c_text
from evolith_firmware.codegen.conversions import (
    build_column_macros,
    build_constants,
    get_missing_codes,
    select_real_type,
)
from evolith_firmware.codegen.rolled import RolledStep
from evolith_firmware.codegen.selftest import SelfTest
from evolith_firmware.codegen.unrolled import UnrolledStep

TEMPLATES = Environment(
    loader=PackageLoader("evolith_firmware"),
    # Compiling the templates would otherwise be a quarter of an export's time.
    bytecode_cache=FileSystemBytecodeCache(str(get_private_cache_directory())),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.filters.update(
    format_integer=c_text.format_integer,
    format_integer_initializer=c_text.format_integer_initializer,
    format_real=c_text.format_real,
    format_initializer=c_text.format_initializer,
)


def generate_c_files(model: Model, name: str, optimize: OptimizeMode = "speed") -> dict[str, str]:
    """Return the header and the source of `model`, exported as `name` in mode `optimize`, by file name."""
    c_text.validate_name(name)
    if optimize not in ("speed", "size"):
        raise InputError(f"`optimize` must be speed or size, got {optimize!r}")
    context = build_header_context(model, name)
    context |= {
        "optimize": optimize,
        "logarithm": logarithm,
        "step": UnrolledStep(model.program, name) if optimize == "speed" else RolledStep(model.program),
        "selftest": SelfTest(model, context["real_type"]) if model.vectors else None,
    }
    return {
        f"{name}.{suffix}": TEMPLATES.get_template(f"model.{suffix}.j2").render(context) for suffix in "hc"
    }


def build_header_context(model: Model, name: str) -> dict[str, Any]:
    """Return the template variables for the public interface of `model`, exported as `name`."""
    macros = derive_macro_names(model, name)
    return {
        "model": model,
        "program": model.program,
        "name": name,
        "NAME": macros.prefix,
        "Status": Status,
        "NOT_A_NUMBER": NOT_A_NUMBER,
        "real_type": select_real_type(model),
        "missing_codes": get_missing_codes(model),
        "inputs": build_column_macros(macros.inputs),
        "outputs": build_column_macros(macros.outputs),
        "states": build_constants(macros.states),
    }
