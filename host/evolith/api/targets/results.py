"""The dictionaries that `boards` and `build` return, and that `--json` prints."""

from typing import Literal, NotRequired, TypedDict


class MicrocontrollerDescription(TypedDict):
    """A microcontroller board and its capacity."""

    name: str
    kind: Literal["microcontroller"]
    description: str
    flash_bytes: int
    ram_bytes: int


class FpgaDescription(TypedDict):
    """An FPGA board and its capacity."""

    name: str
    kind: Literal["fpga"]
    description: str
    luts: int
    dsps: int
    brams: int
    clock_mhz: float


class FirmwareBuildResult(TypedDict):
    """The files and memory use of a microcontroller's firmware."""

    board: str
    model_hash: str
    artifact: str
    elf: str
    flash_bytes: int
    ram_bytes: int
    pins: dict[str, str]


class BitstreamBuildResult(TypedDict):
    """The file, resource use and timing of an FPGA's bitstream."""

    board: str
    model_hash: str
    artifact: str
    luts: int
    dsps: int
    brams: int
    fmax_mhz: float
    clock_mhz: float
    latency_cycles: int
    pins: dict[str, str]
    backup: NotRequired[str]


type BoardDescription = MicrocontrollerDescription | FpgaDescription
type BuildResult = FirmwareBuildResult | BitstreamBuildResult
