import subprocess

import pytest
from msgspec.structs import replace

from evolith.errors import InputError
from evolith.files import write_tree
from evolith.model import Autoregressive
from evolith_firmware.codegen.export import generate_c_files
from support.c_devices import WARNING_FLAGS, run_on_host
from support.c_networks import generate_network, generate_threshold_machine
from support.c_units import replace_formats, replace_missing
from support.random_models import MODEL_KINDS, generate_random_model

SPECIAL_NAMES = ["int", "a*/b", "température", "1st", "??/", "INT", "int scale", "温度", "a\\\n#error"]


def export_model_set(optimize):
    models = [generate_random_model(seed, kind) for kind in MODEL_KINDS for seed in (0, 1)]
    models += [generate_network(1, 12), generate_network(4, 12, lags=3), generate_threshold_machine(0, 32)]
    models.append(replace_missing(replace_formats(models[-2], [(0.5, 1e9), (0.5, 0.1)], [(4.0, 8.0)]), -9.9))
    return {
        path: text
        for index, model in enumerate(models)
        for path, text in generate_c_files(model, f"m{index}", optimize).items()
    }


@pytest.mark.parametrize("optimize", ["speed", "size"])
@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -O2 -std=c99",
        "clang -O2 -std=c99",
        "g++ -xc++ -std=c++11",
        "arm-none-eabi-gcc -ffreestanding -std=c99 -mthumb -mcpu=cortex-m0 -Os",
        "arm-none-eabi-gcc -ffreestanding -std=c99 -mthumb -mcpu=cortex-m0 -O0",
        "clang -ffreestanding -std=c99 --target=thumbv6m-none-eabi -O2",
        "arm-none-eabi-gcc -ffreestanding -std=c99 -mthumb -mcpu=cortex-m4 -O2",
        "clang -ffreestanding -std=c99 --target=riscv32-none-elf -march=rv32imac -Os",
        "avr-gcc -std=c99 -mmcu=atmega328p -Os",
    ],
)
def test_export_compiles_without_warnings(compiler, optimize, tmp_path):
    c_files = [path.name for path in write_tree(tmp_path, export_model_set(optimize)) if path.suffix == ".c"]
    subprocess.run([*compiler.split(), *WARNING_FLAGS, "-c", *c_files], cwd=tmp_path, check=True)


@pytest.mark.parametrize("optimize", ["speed", "size"])
def test_tables_take_no_ram_on_avr(optimize, tmp_path):
    write_tree(tmp_path, generate_c_files(generate_random_model(1), "m", optimize))
    subprocess.run(["avr-gcc", "-mmcu=atmega328p", "-Os", "-S", "m.c"], cwd=tmp_path, check=True)
    assembly = (tmp_path / "m.s").read_text()
    assert ".progmem" in assembly
    assert ".rodata" not in assembly


@pytest.mark.parametrize("optimize", ["speed", "size"])
def test_models_link_together_and_only_corrupted_selftest_fails(optimize, tmp_path):
    model = generate_random_model(1, "series")
    *earlier, last = model.vectors[:2]
    wrong = replace(last, reply=last.reply._replace(status=last.reply.status ^ 1))
    sources = export_model_set(optimize) | generate_c_files(
        replace(model, vectors=(*earlier, wrong)), "wrong", optimize
    )
    names = [path[:-2] for path in sources if path.endswith(".h")]
    includes = "".join(f'#include "{name}.h"\n' for name in names)
    calls = "".join(f'printf("%u", {name}_selftest());' for name in names)
    sources["main.c"] = f"#include <stdio.h>\n{includes}int main(void) {{ {calls} return 0; }}\n"
    assert run_on_host(sources, tmp_path) == b"0" * (len(names) - 1) + b"1"


@pytest.mark.parametrize("optimize", ["speed", "size"])
def test_nonzero_bit_input_counts_as_one(optimize, tmp_path):
    main = """#include <stdio.h>
    #include "m.h"
    int main(void) {
        const m_input_t levels[] = {0, 1, 2, -128};
        for (int level = 0; level < 4; level++) {
            m_state state; m_input_t in[M_INPUTS]; m_output_t out[M_OUTPUTS];
            for (int i = 0; i < M_INPUTS; i++) in[i] = levels[level];
            m_reset(&state);
            m_step(&state, in, out);
            for (int i = 0; i < M_OUTPUTS; i++) printf("%d", out[i]);
            puts("");
        }
        return 0;
    }
    """
    zero, *others = run_on_host(
        generate_c_files(generate_threshold_machine(0, 32), "m", optimize) | {"main.c": main}, tmp_path
    ).split()
    assert len(set(others)) == 1
    assert zero not in others


def test_special_column_names_get_distinct_macros(tmp_path):
    model = generate_network(0)
    names = SPECIAL_NAMES[: len(model.inputs)]
    for chosen in (names, SPECIAL_NAMES[-len(names) :]):
        inputs = tuple(replace(column, name=name) for column, name in zip(model.inputs, chosen, strict=True))
        sources = generate_c_files(replace(model, inputs=inputs), "m")
        run_on_host(sources | {"main.c": "int main(void) { return 0; }\n"}, tmp_path)
        macros = [line.split()[1] for line in sources["m.h"].splitlines() if line.startswith("#define M_IN_")]
        assert len(set(macros)) == 3 * len(inputs)


@pytest.mark.parametrize("missing", [-200.0, -99.9, 1e300, "none"])
def test_header_defines_missing_code(missing, tmp_path):
    model = generate_random_model(0)
    sources = generate_c_files(replace_missing(model, missing), "m")
    if missing == "none":
        assert "M_MISSING" not in sources["m.h"]
        return
    main = f'#include "m.h"\nint main(void) {{ return M_MISSING != (m_real_t){missing}; }}\n'
    run_on_host(sources | {"main.c": main}, tmp_path)


@pytest.mark.parametrize("level", ["-O0", "-Os", "-O2"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_selftest_passes_at_every_optimization_level(compiler, level, tmp_path):
    sources = {}
    for kind in MODEL_KINDS:
        for optimize in ("speed", "size"):
            sources |= generate_c_files(generate_random_model(1, kind), f"{kind}_{optimize}", optimize)
    names = [path[:-2] for path in sources if path.endswith(".h")]
    includes = "".join(f'#include "{name}.h"\n' for name in names)
    failed = " || ".join(f"{name}_selftest()" for name in names)
    sources["main.c"] = f"{includes}int main(void) {{ return {failed}; }}\n"
    run_on_host(sources, tmp_path, compiler=[compiler, level])


def test_header_defines_hash_and_sample_period():
    model = replace(generate_random_model(1, "series"), dynamics=Autoregressive(1, period_seconds=0.25))
    header = generate_c_files(model, "tank")["tank.h"]
    assert f'#define TANK_MODEL_HASH "{model.hash}"' in header
    assert "#define TANK_SAMPLE_PERIOD_SECONDS 0.25 " in header


@pytest.mark.parametrize("name", ["", "1st", "a-b", "../m", "_m", "é", "m\n", "stdint", "m" * 49])
def test_export_rejects_invalid_name(name):
    with pytest.raises(InputError):
        generate_c_files(generate_random_model(0), name)
