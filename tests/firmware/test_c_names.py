"""Every accepted name compiles."""

import re
import subprocess
from pathlib import Path

import pytest

from evolith.errors import InputError
from evolith.files import write_tree
from evolith_firmware.codegen.arduino import generate_arduino_files
from evolith_firmware.codegen.export import generate_c_files
from support.arduino_mock import ARDUINO_H
from support.c_devices import WARNING_FLAGS, run_on_host
from support.c_units import replace_formats, replace_missing
from support.random_models import generate_random_model
from support.simavr import ARDUINO_HARDWARE

ISO_HEADERS = """assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal stdarg
stdatomic stdbool stddef stdint stdio stdlib string time wchar wctype"""


@pytest.fixture(scope="module")
def models(vending):
    series = replace_formats(generate_random_model(2, "series"), [(1.0, 0.0), (1.0, 1e9)], [(1.0, 0.0)])
    return [generate_random_model(0), replace_missing(series, -1.0), vending]


def find_identifiers(files):
    code = "\n".join(text for path, text in files.items() if path.endswith((".c", ".h", ".ino")))
    return set(re.findall(r"\b[A-Za-z]\w*", re.sub(r"/\*.*?\*/|//[^\n]*", "", code, flags=re.DOTALL)))


def is_accepted(export, model, name):
    try:
        export(model, name)
    except InputError:
        return False
    return True


@pytest.mark.parametrize("optimize", ["speed", "size"])
def test_no_internal_identifier_has_the_form_of_a_public_one(optimize, models):
    identifiers = set().union(*(find_identifiers(generate_arduino_files(m, "zzz", optimize)) for m in models))
    public = {identifier for identifier in identifiers if identifier.lower().startswith("zzz_")}
    suffixes = {identifier[3:] for identifier in public}
    assert {"_step", "_real_t", "_INPUTS"} <= suffixes
    pattern = re.compile(rf"\w+({'|'.join(suffixes)}|_(IN|OUT|STATE|MISSING)_\w+)")
    assert sorted(filter(pattern.fullmatch, identifiers - public)) == []


@pytest.mark.parametrize("optimize", ["speed", "size"])
def test_names_from_the_generated_code_compile_and_link_together(optimize, tmp_path):
    model = generate_random_model(1, "series", stage_count=9)
    identifiers = find_identifiers(generate_c_files(model, "zzz", optimize))
    prefixes = {identifier.partition("_")[0].lower() for identifier in identifiers if "_" in identifier}
    names = sorted(
        (prefixes - {"zzz"}) | {"run", "slot_value", "stage_data", "state", "int", "FLASH", "class", "m_"}
    )
    sources = {path: text for name in names for path, text in generate_c_files(model, name, optimize).items()}
    includes = "".join(f'#include "{name}.h"\n' for name in names)
    calls = "".join(f'printf("%u", {name}_selftest());' for name in names)
    sources["program.c"] = f"#include <stdio.h>\n{includes}int main(void) {{ {calls} }}\n"
    assert run_on_host(sources, tmp_path, compiler=["gcc"]) == b"0" * len(names)
    subprocess.run(["g++", "-xc++", "-fsyntax-only", *WARNING_FLAGS, *sources], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", ["run", "period", "previous", "model", "Serial", "loop", "REPLY"])
def test_both_sketches_compile_with_names_from_their_own_code(name, models, tmp_path):
    write_tree(tmp_path, generate_arduino_files(models[1], name, "size") | {"Arduino.h": ARDUINO_H})
    sources = [*tmp_path.rglob("*.ino"), *tmp_path.rglob("*.c")]
    command = ["g++", "-xc++", "-fsyntax-only", "-include", "Arduino.h", f"-I{name}/src", *sources]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (len(sources), process.returncode, process.stderr) == (4, 0, "")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_export_rejects_names_of_c_library_headers(compiler, models):
    source = "".join(f"#include <{header}.h>\n" for header in ISO_HEADERS.split())
    dependencies = subprocess.check_output(
        [compiler, "-D_GNU_SOURCE", "-xc", "-M", "-"], input=source, text=True
    )
    names = set(re.findall(r"/include/([a-z]\w*)\.h", dependencies))
    assert "stdint" in names
    assert [name for name in names if is_accepted(generate_c_files, models[0], name)] == []


def test_export_rejects_names_of_arduino_core_headers(models):
    core = ARDUINO_HARDWARE / "arduino/avr"
    headers = [*core.glob("cores/*/*.h"), *core.glob("libraries/*/src/*.h"), *core.glob("variants/*/*.h")]
    names = {header.stem for header in [*headers, *Path("/usr/lib/avr/include").glob("*.h")]}
    assert {"WCharacter", "EEPROM", "alloca"} <= names
    assert [name for name in names if is_accepted(generate_arduino_files, models[0], name)] == []
