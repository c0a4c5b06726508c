"""Builds firmware that contains one model and implements the link protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evolith.files import write_tree
from evolith.link.protocol import PayloadCodec
from evolith.model import Model, OptimizeMode
from evolith_firmware.architectures import get_architecture
from evolith_firmware.artifacts import BOOT2_BYTES, append_boot2_crc, encode_artifact
from evolith_firmware.boards import Board
from evolith_firmware.codegen.export import generate_c_files
from evolith_firmware.control_flow import ControlFlowAnalysis
from evolith_firmware.runtime import read_runtime_sources, render_runtime_template
from evolith_firmware.toolchain import DoesNotFitError, link_image


@dataclass(frozen=True)
class Firmware:
    """The files and memory use of a build."""

    elf: Path
    artifact: Path
    """The file to flash."""
    flash_bytes: int
    ram_bytes: int
    """Static variables plus the maximum stack depth."""
    optimize: OptimizeMode = "speed"


def get_firmware_names(board: Board) -> tuple[str, str]:
    """Return the names of the ELF file and of the image to flash on `board`."""
    return "firmware.elf", f"firmware.{board.image_format}"


def build_firmware(
    model: Model, board: Board, directory: Path, optimize: OptimizeMode | None = None
) -> Firmware:
    """Build the firmware of `model` for `board` into `directory`.

    If `optimize` is None, use `speed` mode, or `size` mode when only that fits.
    """
    mode = optimize or "speed"
    try:
        return replace(
            compile_firmware(generate_firmware_sources(model, board, mode), board, directory), optimize=mode
        )
    except DoesNotFitError:
        if optimize:
            raise
    return build_firmware(model, board, directory, "size")


def generate_link_sources(model: Model, optimize: OptimizeMode, board: Board | None = None) -> dict[str, str]:
    """Return the C sources of the link and of `model` in mode `optimize`, by file name.

    If `board` is None, the link needs no timer and no pins.
    """
    config = render_runtime_template(
        "link_config.h",
        program=model.program,
        hash_bytes=bytes.fromhex(model.hash),
        window=PayloadCodec(model.program).window_size,
        board=board,
    )
    return (
        generate_c_files(model, "model", optimize)
        | {"link_config.h": config}
        | read_runtime_sources("link.h", "link.c")
    )


def generate_firmware_sources(model: Model, board: Board, optimize: OptimizeMode) -> dict[str, str]:
    """Return all C sources of the firmware of `model` for `board` in mode `optimize`, by file name."""
    runtime_sources = read_runtime_sources("port.h", "cortex_m.h", "main.c")
    return (
        generate_link_sources(model, optimize, board) | runtime_sources | {"port.c": board.read_port_source()}
    )


def compile_firmware(
    sources: Mapping[str, str], board: Board, directory: Path, compiler: Sequence[str] | None = None
) -> Firmware:
    """Compile `sources` for `board` into `directory`, with `compiler` or else the bundled compiler.

    Raise `DoesNotFitError` if the image exceeds the board's flash or RAM.
    """
    image = link_image(sources, board, ["on_reset"], compiler)
    stack_bytes = ControlFlowAnalysis(image, get_architecture(board.cpu)).compute_max_stack_bytes()
    flash_bytes, ram_bytes = len(image.flash), image.variable_bytes + stack_bytes
    if flash_bytes > board.flash_bytes or ram_bytes > board.ram_bytes:
        raise DoesNotFitError(
            f"the firmware needs {flash_bytes:,} bytes of flash and {ram_bytes:,} of RAM, "
            f"and the {board.name} has {board.flash_bytes:,} and {board.ram_bytes:,}"
        )
    elf, flash = image.elf, image.flash
    if board.has_boot2:
        elf, flash = (
            content.replace(flash[:BOOT2_BYTES], append_boot2_crc(flash), 1) for content in (elf, flash)
        )
    contents = dict(zip(get_firmware_names(board), (elf, encode_artifact(flash, board)), strict=True))
    elf_path, artifact = write_tree(directory, contents)
    return Firmware(elf_path, artifact, flash_bytes, ram_bytes)
