"""A board's pins, read from amaranth-boards, which is imported only by `load_pinout`."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

from evolith_hdl.fpga.boards import Fpga

type Pull = Literal["UP", "DOWN", "NONE"]

# amaranth-boards gives no `IO_TYPE` for an iCE40, whose constraint file has no I/O standards.
_DEFAULT_IO_STANDARD = "LVCMOS33"


class Pin(NamedTuple):
    """The location and electrical settings of one package pin."""

    site: str
    label: str = ""
    """The name of the LED or button on the pin."""
    active_low: bool = False
    pull: Pull = "NONE"
    io_standard: str = _DEFAULT_IO_STANDARD


class Pinout(NamedTuple):
    """The pins that a design can use."""

    clock: Pin
    rx: Pin
    tx: Pin
    leds: tuple[Pin, ...]
    button: Pin


def load_pinout(board: Fpga) -> Pinout:
    """Return the pins of `board` from its platform in amaranth-boards.

    Each input is pulled to its idle level, whatever the platform's own pull attributes are.
    """
    platform = resolve_name(board.platform)
    extra_resources = getattr(platform, board.extra_resources) if board.extra_resources else []
    resources = {(item.name, item.number): item for item in (*platform.resources, *extra_resources)}
    connector_sites = dict(pair for connector in platform.connectors for pair in connector)

    def read_panel_pin(name: str, label: str, number: int) -> Pin:
        pin = _read_pin(resources[name, number], connector_sites)
        return pin._replace(label=label, io_standard=board.panel_io_standard or pin.io_standard)

    button = read_panel_pin("button", *board.button)
    return Pinout(
        clock=_read_pin(resources[platform.default_clk, 0], connector_sites),
        rx=_read_pin(resources["uart", 0], connector_sites, "rx")._replace(pull="UP"),
        tx=_read_pin(resources["uart", 0], connector_sites, "tx"),
        leds=tuple(read_panel_pin("led", *led) for led in board.leds),
        button=button._replace(pull="UP" if button.active_low else "DOWN"),
    )


def _read_pin(resource: Any, connector_sites: Mapping[str, str], subsignal_name: str | None = None) -> Pin:
    """Return the only pin of `resource`, or of its subsignal `subsignal_name`."""
    signal = next(io for io in resource.ios if io.name == subsignal_name) if subsignal_name else resource
    [pins] = signal.ios
    [site] = pins.map_names(connector_sites, resource)
    io_standard = {**resource.attrs, **signal.attrs}.get("IO_TYPE", _DEFAULT_IO_STANDARD)
    return Pin(site, active_low=pins.invert, io_standard=io_standard)
