"""The pins that are read from amaranth-boards. A change here reaches physical boards."""

import subprocess
import sys
from pkgutil import resolve_name

import pytest

from evolith_hdl.fpga.boards import FPGAS
from evolith_hdl.fpga.pins import load_pinout

# The sites of the clock, RX, TX, LEDs and button; then the panel's polarities and I/O standard.
EXPECTED_PINS = {
    "icebreaker": ("35 6 9 26 27 25 23 21 10", False, True, "LVCMOS33"),
    "ulx3s": ("G2 M1 L4 H3 E1 E2 D1 D2 C1 C2 B2 R1", False, False, "LVCMOS33"),
    "tangnano9k": ("52 18 17 10 11 13 14 15 16 4", True, True, "LVCMOS18"),
}


@pytest.mark.parametrize("name", FPGAS)
def test_pinout_matches_expected_pins(name):
    sites, leds_active_low, button_active_low, panel_io_standard = EXPECTED_PINS[name]
    clock, rx, tx, leds, button = load_pinout(FPGAS[name])
    assert [pin.site for pin in (clock, rx, tx, *leds, button)] == sites.split()
    assert {pin.active_low for pin in leds} == {leds_active_low}
    assert (button.active_low, button.pull) == (button_active_low, "UP" if button_active_low else "DOWN")
    assert rx.pull == "UP"
    assert {pin.pull for pin in (clock, tx, *leds)} == {"NONE"}
    assert {pin.io_standard for pin in (clock, rx, tx)} == {"LVCMOS33"}
    assert {pin.io_standard for pin in (*leds, button)} == {panel_io_standard}


@pytest.mark.parametrize("board", FPGAS.values(), ids=FPGAS)
def test_declared_clock_matches_amaranth_boards(board):
    platform = resolve_name(board.platform)
    [clock] = [resource.clock for resource in platform.resources if resource.name == platform.default_clk]
    assert clock.frequency == board.clock_hertz


def test_listing_boards_does_not_import_amaranth():
    script = "import sys, evolith; evolith.boards(); sys.exit('amaranth' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
