"""`flash`, with a fake openFPGALoader and the virtual FPGA as the board."""

import pytest
from serial.tools.list_ports_common import ListPortInfo

import evolith
from evolith.errors import EvolithError, InputError, LinkError, MissingToolError
from evolith_hdl.fpga import bitstream, loader
from evolith_hdl.fpga.boards import FPGAS, ICEBREAKER, Resources
from support.fakes import write_fake_fpga_loader
from support.fpga import warm_up_fpga_tools


@pytest.fixture(autouse=True)
def connect_usb_board(monkeypatch):
    """Replace the system's port list, and return a function that adds an FT2232 to it."""
    ports = []

    def connect_board():
        for interface in range(2):
            port = ListPortInfo(f"/nowhere/ttyUSB{len(ports)}", skip_link_detection=True)
            port.vid, port.pid = ICEBREAKER.usb_id
            port.location = f"1-{len(ports) // 2}:1.{interface}"
            ports.append(port)

    monkeypatch.setattr("evolith.usb.comports", lambda: ports)
    return connect_board


@pytest.fixture
def fake_loader(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    return write_fake_fpga_loader(tmp_path)


@pytest.fixture
def fake_synthesis(monkeypatch):
    def build_bitstream(model, board, directory, *_, **_options):
        (directory / "made.bit").touch()
        return bitstream.Bitstream(directory / "made.bit", Resources(0, 0, 0), 0, 0, {})

    monkeypatch.setattr(bitstream, "build_bitstream", build_bitstream)


@pytest.fixture(scope="module")
def port(counter):
    warm_up_fpga_tools()
    with evolith.emulate(counter, "icebreaker") as url:
        yield url


def test_flash_writes_bitstream_and_checks_hash(counter, fake_loader, port, tmp_path):
    result = evolith.flash(counter, "icebreaker", port=port)
    assert (result.port, result.model_hash) == (port, counter.hash)
    assert (tmp_path / "arguments").read_text() == "--board ice40_generic --write-flash icebreaker.bin\n"
    assert (tmp_path / "flash").stat().st_size > 100_000


@pytest.mark.parametrize("board", FPGAS)
def test_flash_raises_link_error_on_hash_mismatch(vending, fake_loader, port, fake_synthesis, board):
    with pytest.raises(LinkError, match="the bitstream was written, but the device holds another model"):
        evolith.flash(vending, board, port=port)


def test_flash_reports_loader_error(counter, fake_loader, port, fake_synthesis):
    fake_loader.write_text(
        "#!/bin/sh\necho 'unable to open ftdi device: -3 (device not found)' >&2\nexit 1\n"
    )
    with pytest.raises(EvolithError, match="openFPGALoader failed: unable to open ftdi device"):
        evolith.flash(counter, "ulx3s", port=port)


def test_flash_validates_port_and_loader_before_build(counter, fake_loader, connect_usb_board, monkeypatch):
    monkeypatch.setattr(bitstream, "build_bitstream", None)
    with pytest.raises(InputError, match="found no icebreaker"):
        evolith.flash(counter, "icebreaker")
    with pytest.raises(InputError, match="has no drive"):
        evolith.flash(counter, "icebreaker", drive=".")
    connect_usb_board(), connect_usb_board()
    with pytest.raises(InputError, match="ttyUSB1 or /nowhere/ttyUSB3; choose with `port`"):
        evolith.flash(counter, "icebreaker")
    fake_loader.unlink()
    monkeypatch.setenv("PATH", str(fake_loader.parent))
    with pytest.raises(MissingToolError, match="install openfpgaloader"):
        evolith.flash(counter, "icebreaker")


def test_find_port_selects_second_interface(connect_usb_board):
    connect_usb_board()
    assert loader.find_port(ICEBREAKER) == "/nowhere/ttyUSB1"
    assert loader.find_port(FPGAS["ulx3s"]) is None
    assert [port["board"] for port in evolith.doctor()["ports"]] == [None, "icebreaker or tangnano9k"]


def test_write_flash_selects_board_by_port(connect_usb_board, fake_loader, tmp_path):
    connect_usb_board(), connect_usb_board()
    artifact = tmp_path / "a.bin"
    artifact.touch()
    with pytest.raises(InputError, match="is none of them"):
        loader.write_flash(ICEBREAKER, artifact, "/nowhere/ttyACM0")
    loader.write_flash(ICEBREAKER, artifact, "/nowhere/ttyUSB3")
    assert "--device /nowhere/ttyUSB3 a.bin" in (tmp_path / "arguments").read_text()
