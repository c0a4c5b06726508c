"""Compiles and links C for a board."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from evolith.errors import EvolithError, InputError
from evolith.files import write_tree
from evolith.programs import ToolError, run_tool
from evolith_firmware.architectures import get_architecture
from evolith_firmware.boards import Board
from evolith_firmware.image import Image, parse_elf
from evolith_firmware.runtime import render_runtime_template

# Without the C library, zig has no runtime to build first. A jump table would defeat the stack analysis.
_FLAGS = ["-std=c99", "-ffreestanding", "-nostdlib", "-fomit-frame-pointer", "-fno-jump-tables", "-I."]
_LINK_FLAGS = ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", "-Wl,-n", "-Wl,-T,image.ld"]


class DoesNotFitError(InputError):
    """The firmware needs more flash or RAM than the board has."""


def get_bundled_compiler_command(board: Board) -> list[str]:
    """Return the command that runs the bundled compiler for the CPU of `board`."""
    target = ["-target", get_architecture(board.cpu).compiler_target, f"-mcpu={board.cpu.replace('-', '_')}"]
    # Without -g, zig strips the symbols.
    return [sys.executable, "-m", "ziglang", "cc", *target, "-Os", "-g", "-fno-sanitize=undefined"]


def link_image(
    sources: Mapping[str, str],
    board: Board,
    root_functions: Sequence[str],
    compiler: Sequence[str] | None = None,
) -> Image:
    """Compile and link `sources` for `board`, keeping only `root_functions` and what they reference.

    The first root is the entry point. `compiler` is a gcc command that replaces the bundled compiler.
    """
    architecture = get_architecture(board.cpu)
    linker_script = render_runtime_template(
        "image.ld", board=board, architecture=architecture, root_functions=root_functions
    )
    if not compiler:
        sources = {**sources, **architecture.read_support_sources()}
    command = [*(compiler or get_bundled_compiler_command(board)), *_FLAGS, *_LINK_FLAGS]
    command += [f"-Wl,-e,{root_functions[0]}", *(name for name in sources if name.endswith(".c"))]
    command += ["-o", "image.elf", *(architecture.gcc_link_flags if compiler else ())]
    with TemporaryDirectory(prefix="evolith-") as directory:
        write_tree(Path(directory), {**sources, "image.ld": linker_script})
        # Nothing is compiled twice, so a persistent cache would only grow.
        environment = os.environ | {"ZIG_GLOBAL_CACHE_DIR": directory, "ZIG_LOCAL_CACHE_DIR": directory}
        try:
            # In a new session, the compiler does not receive the Ctrl-C that asks a search to finish.
            run_tool("the C compiler", command, Path(directory), environment, start_new_session=True)
        except ToolError as error:
            if address_space_bytes := architecture.detect_address_overflow(error.log):
                raise DoesNotFitError(
                    f"the firmware needs over {address_space_bytes:,} bytes of flash, "
                    f"and the {board.name} has {board.flash_bytes:,}"
                ) from None
            raise EvolithError(f"the C compiler failed: {error.log.strip()}") from None
        return parse_elf(Path(directory, "image.elf").read_bytes())
