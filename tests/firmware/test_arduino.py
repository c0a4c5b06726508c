import json
import subprocess

import pytest
from intelhex import IntelHex
from msgspec.structs import replace

import evolith
from evolith.errors import InputError
from evolith.link.client import connect
from evolith.link.ports import open_port
from evolith.progress import SILENT
from evolith_firmware.flashing import stk500
from support.c_networks import generate_network
from support.c_units import replace_formats, replace_missing
from support.simavr import ARDUINO_HARDWARE, start_simavr_uno


@pytest.fixture(scope="module")
def compile_sketch(tmp_path_factory):
    # One build cache, so that the Arduino core is compiled once.
    cache = tmp_path_factory.mktemp("cores")

    def compile_sketch(library, sketch):
        build_directory = tmp_path_factory.mktemp("built")
        command = ["arduino-builder", "-compile", "-fqbn", "arduino:avr:uno", "-warnings", "all"]
        command += ["-hardware", ARDUINO_HARDWARE, "-hardware", "/usr/share/arduino-builder"]
        command += ["-tools", "/usr/bin", "-libraries", library.parent, "-build-cache", cache]
        command += [
            "-prefs",
            "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__",
            "-build-path",
            build_directory,
        ]
        source = library / "examples" / sketch / f"{sketch}.ino"
        process = subprocess.run(
            [*command, source], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert process.returncode == 0, process.stdout
        own_directories = (str(library), str(build_directory))
        assert not [
            line
            for line in process.stdout.splitlines()
            if "warning:" in line and line.startswith(own_directories)
        ]
        return IntelHex(str(build_directory / f"{sketch}.ino.hex")).tobinstr()

    return compile_sketch


def rename_columns(columns, names):
    return tuple(replace(column, name=name) for column, name in zip(columns, names, strict=False))


def test_verify_sketch_passes_on_uno(series_model, compile_sketch, tmp_path):
    evolith.export(series_model, "arduino", tmp_path / "libraries", name="tank")
    with start_simavr_uno(tmp_path) as port:
        stk500.upload_image(port, compile_sketch(tmp_path / "libraries/tank", "Verify"), SILENT)
        with connect(port, series_model) as client:
            assert client.hello_reply.buffer_bytes == 63
        result = evolith.verify(series_model, port=port, vectors=200)
    assert (result.mismatches, result.vectors >= 200) == (0, True)


def test_predict_sketch_matches_host_with_special_column_names(table_model, compile_sketch, tmp_path):
    model = replace(
        table_model,
        inputs=rename_columns(table_model.inputs, ["int", "a*/b", "température", "1st"]),
        outputs=rename_columns(table_model.outputs, ['say "hi"\\', "??/\n#error"]),
    )
    evolith.export(model, "arduino", tmp_path / "libraries")
    with start_simavr_uno(tmp_path) as url:
        stk500.upload_image(url, compile_sketch(tmp_path / "libraries/model", "Predict"), SILENT)
        with open_port(url, 115_200, 1) as port:
            port.timeout = 30
            assert port.read_until(b"SAY_HI: ").endswith(b"SAY_HI: ")
            printed = float(port.readline())
    middle = {c.name: [sum(c.limits) // 2 * c.scale + c.offset] for c in model.inputs}
    assert printed == pytest.approx(model.predict(middle)[0, 0], abs=1e-3)


@pytest.mark.parametrize(
    "input_format", [(2.0**-9, 20.5), (2.0**-10, -3.25, True)], ids=["linear", "logarithmic"]
)
def test_selftest_passes_on_uno(input_format, compile_sketch, tmp_path):
    model = replace_missing(
        replace_formats(generate_network(4, 12, lags=3), [input_format], [(4.0, -512.0)]), -99.9
    )
    evolith.export(model, "arduino", tmp_path / "libraries", name="run", optimize="size")
    sketch = tmp_path / "libraries/run/examples/SelfTest/SelfTest.ino"
    sketch.parent.mkdir()
    sketch.write_text(
        "#include <run.h>\nvoid setup() { Serial.begin(115200); }\n"
        'void loop() { Serial.print("mismatches: "); Serial.println(run_selftest()); }\n'
    )
    with start_simavr_uno(tmp_path) as url:
        stk500.upload_image(url, compile_sketch(tmp_path / "libraries/run", "SelfTest"), SILENT)
        with open_port(url, 115_200, 1) as port:
            port.timeout = 30
            port.read_until(b"mismatches: ")
            assert port.readline() == b"0\r\n"


def test_double_model_verifies_on_uno_but_conversions_fail_to_compile(compile_sketch, tmp_path):
    model = replace_formats(generate_network(0), [(2.0**-9, 1e9)], [(1.0, 0.0)])
    evolith.export(model, "arduino", tmp_path / "libraries", name="wide")
    with pytest.raises(AssertionError, match="need a 64-bit double"):
        compile_sketch(tmp_path / "libraries/wide", "Predict")
    with start_simavr_uno(tmp_path) as port:
        stk500.upload_image(port, compile_sketch(tmp_path / "libraries/wide", "Verify"), SILENT)
        assert evolith.verify(model, port=port, vectors=20).mismatches == 0


def test_predict_sketch_compiles_for_machine(counter, compile_sketch, tmp_path):
    evolith.export(counter, "arduino", tmp_path, name="Counter")
    assert compile_sketch(tmp_path / "Counter", "Predict")
    manifest = json.loads((tmp_path / "Counter/library.json").read_text())
    assert (tmp_path / "Counter/src" / manifest["headers"]).exists()


@pytest.mark.parametrize("name", ["Arduino", "WCharacter", "EEPROM", "link", "stream", "../up"])
def test_export_rejects_reserved_name(name, counter, tmp_path):
    with pytest.raises(InputError):
        evolith.export(counter, "arduino", tmp_path, name=name)
    assert not list(tmp_path.iterdir())
