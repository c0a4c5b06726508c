"""The FPGA boards. Each is one declaration, which names a chip family in `families.py`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from evolith.link.protocol import BAUD


class PanelResource(NamedTuple):
    """An LED or a button."""

    label: str
    """Its name in the printed pin map."""
    number: int
    """Its number among the `led` or `button` resources of the board's platform."""


class Resources(NamedTuple):
    """Counts of logic resources, used or available."""

    luts: int
    dsps: int
    """Multipliers of 16 or 18 bits."""
    brams: int

    def __str__(self) -> str:
        """Return the counts as a phrase for messages."""
        return f"{self.luts:,} LUTs, {self.dsps:,} DSPs and {self.brams:,} block RAMs"


@dataclass(frozen=True)
class Fpga:
    """An FPGA board: its chip, clock, pins and USB interface."""

    name: str
    description: str
    family: Literal["ice40", "ecp5", "gowin"]
    part: tuple[str, ...]
    """The nextpnr options that select the chip."""
    resources: Resources
    bram_bytes: int
    """The size of one block RAM."""
    clock_hertz: int
    """The frequency of the platform's default clock, repeated here so that listing boards imports nothing."""
    platform: str
    """The platform in amaranth-boards that has the pins, as `module:class`."""
    leds: tuple[PanelResource, ...]
    """In the order in which they show a state machine's output bits."""
    button: PanelResource
    loader_name: str
    """openFPGALoader's name for the board."""
    usb_id: tuple[int, int]
    extra_resources: str | None = None
    """An attribute of the platform that lists resources beyond its default ones."""
    panel_io_standard: str | None = None
    """Overrides the platform's I/O standard for the LEDs and the button."""

    @property
    def clocks_per_bit(self) -> int:
        """The UART divisor for the link's baud rate."""
        return round(self.clock_hertz / BAUD)


_FT2232, _FT231X = (0x0403, 0x6010), (0x0403, 0x6015)

ICEBREAKER = Fpga(
    name="icebreaker",
    description="iCEBreaker (Lattice iCE40UP5K)",
    family="ice40",
    part=("--up5k", "--package", "sg48"),
    resources=Resources(luts=5_280, dsps=8, brams=30),
    bram_bytes=512,
    clock_hertz=12_000_000,
    platform="amaranth_boards.icebreaker:ICEBreakerPlatform",
    extra_resources="break_off_pmod",
    leds=tuple(PanelResource(f"LED{number - 1}", number) for number in range(2, 7)),
    button=PanelResource("the main board's button", 0),
    loader_name="ice40_generic",
    usb_id=_FT2232,
)

ULX3S = Fpga(
    name="ulx3s",
    description="ULX3S 85F (Lattice ECP5 LFE5U-85F)",
    family="ecp5",
    part=("--85k", "--package", "CABGA381", "--speed", "6"),
    resources=Resources(luts=83_640, dsps=156, brams=208),
    bram_bytes=2_304,
    clock_hertz=25_000_000,
    platform="amaranth_boards.ulx3s:ULX3S_85F_Platform",
    leds=tuple(PanelResource(f"D{number}", number) for number in reversed(range(8))),
    button=PanelResource("F1", 0),
    loader_name="ulx3s",
    usb_id=_FT231X,
)

TANG_NANO_9K = Fpga(
    name="tangnano9k",
    description="Sipeed Tang Nano 9K (Gowin GW1NR-9)",
    family="gowin",
    part=("--device", "GW1NR-LV9QN88PC6/I5", "--vopt", "family=GW1N-9C"),
    resources=Resources(luts=8_640, dsps=20, brams=26),
    bram_bytes=2_304,
    clock_hertz=27_000_000,
    platform="amaranth_boards.tang_nano_9k:TangNano9kPlatform",
    leds=tuple(PanelResource(f"LED{number + 1}", number) for number in range(6)),
    button=PanelResource("S1", 1),
    # Override: amaranth-boards declares LVCMOS33, but we take the LEDs and buttons to be on a 1.8 V bank.
    # Neither setting has been checked on a physical board.
    panel_io_standard="LVCMOS18",
    loader_name="tangnano9k",
    usb_id=_FT2232,
)

FPGAS: dict[str, Fpga] = {board.name: board for board in [ICEBREAKER, ULX3S, TANG_NANO_9K]}
