"""emlearn's own C for a scikit-learn model, built with gcc at -O2 and run on an emulated Cortex-M0."""

import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import emlearn
import numpy as np
from capstone import CS_ARCH_ARM, CS_MODE_MCLASS, CS_MODE_THUMB, Cs
from elftools.elf.elffile import ELFFile
from unicorn import UC_HOOK_BLOCK, arm_const

from evolith_firmware.architectures.thumb import create_unicorn_engine
from support.boards import MICROBIT
from support.compilers import get_gcc_command

COUNTED_ROWS = 20
_FEATURES_ADDRESS = MICROBIT.ram_start + MICROBIT.ram_bytes
_RETURN_ADDRESS = MICROBIT.flash_start + MICROBIT.flash_bytes - 4


def run_mlp(mlp, rows):
    code = emlearn.convert(mlp, method="loadable", return_type="regressor").save(name="peer")
    return _run_c_function(code, "peer_regress1", rows.astype("<f4"))


def run_tree(tree, rows):
    code = emlearn.convert(tree, method="inline", dtype="int16_t").save(name="peer")
    return _run_c_function(code, "peer_predict", rows.astype("<i2"))


def _run_c_function(code, function, rows):
    """Return the predictions for `rows`, the mean instructions over `COUNTED_ROWS`, and the flash bytes."""
    entry, segments = _build_elf(code, function)
    core = _create_core(segments)
    predictions = np.array([_call_function(core, entry, row) for row in rows], np.uint32).view(np.float32)

    # A hook slows the core a hundredfold, so a second core counts the instructions.
    core, executed = _create_core(segments), []
    disassembler = Cs(CS_ARCH_ARM, CS_MODE_THUMB | CS_MODE_MCLASS)

    @cache
    def count_block_instructions(address, size):
        return len(list(disassembler.disasm_lite(bytes(core.mem_read(address, size)), address)))

    core.hook_add(
        UC_HOOK_BLOCK,
        lambda _core, address, size, _: executed.append(count_block_instructions(address, size)),
    )
    for row in rows[np.linspace(0, len(rows) - 1, COUNTED_ROWS).astype(int)]:
        _call_function(core, entry, row)
    return predictions, round(sum(executed) / COUNTED_ROWS), sum(map(len, segments.values()))


def _build_elf(code, function):
    """Link `code` with the entry point `function`, and with libm, soft floats and initialized variables."""
    command = [*get_gcc_command(MICROBIT, "-O2"), "-I", emlearn.includedir, "peer.c", "-o", "peer.elf", "-lm"]
    command += ["-nostartfiles", "--specs=nano.specs", "--specs=nosys.specs"]
    command += ["-ffunction-sections", "-fdata-sections", f"-Wl,--gc-sections,-n,-e,{function}"]
    command += [f"-Wl,-Ttext={MICROBIT.flash_start:#x},-Tdata={MICROBIT.ram_start:#x}"]
    with TemporaryDirectory() as build_directory:
        Path(build_directory, "peer.c").write_text(code)
        subprocess.run(command, cwd=build_directory, check=True)
        with Path(build_directory, "peer.elf").open("rb") as file:
            elf = ELFFile(file)
            return elf["e_entry"], {part["p_vaddr"]: part.data() for part in elf.iter_segments("PT_LOAD")}


def _create_core(segments):
    core = create_unicorn_engine(MICROBIT)
    core.mem_map(MICROBIT.flash_start, MICROBIT.flash_bytes)
    core.mem_map(MICROBIT.ram_start, 2 * MICROBIT.ram_bytes)
    for address, content in segments.items():
        core.mem_write(address, content)
    return core


def _call_function(core, entry, row):
    core.mem_write(_FEATURES_ADDRESS, row.tobytes())
    core.reg_write(arm_const.UC_ARM_REG_R0, _FEATURES_ADDRESS)
    core.reg_write(arm_const.UC_ARM_REG_R1, len(row))
    core.reg_write(arm_const.UC_ARM_REG_SP, _FEATURES_ADDRESS)
    core.reg_write(arm_const.UC_ARM_REG_LR, _RETURN_ADDRESS | 1)
    core.emu_start(entry | 1, _RETURN_ADDRESS)
    return core.reg_read(arm_const.UC_ARM_REG_R0)
