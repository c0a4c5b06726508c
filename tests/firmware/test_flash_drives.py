import errno
import os
import threading
from types import SimpleNamespace

import pytest
from serial.tools.list_ports_common import ListPortInfo

import evolith
from evolith.errors import EvolithError, InputError, LinkError
from evolith_firmware.flashing import discovery, drives
from support.fakes import (
    MICROBIT_V1_ID,
    MICROBIT_V2_ID,
    OTHER_MICROBIT_V1_ID,
    build_daplink_files,
    run_interface_chip,
)


def build_stlink_files(code):
    page = f'<meta http-equiv="refresh" content="0; url=http://mbed.org/device/?code={code}0221092A"/>'
    return {"DETAILS.TXT": "Version: 0221\r\nBuild:   Apr 29 2015 13:11:12\r\n", "MBED.HTM": page}


def build_uf2_files(board_id):
    return {"INFO_UF2.TXT": f"UF2 Bootloader v3.0\nModel: Raspberry Pi RP2\nBoard-ID: {board_id}\n"}


DRIVE_FILES = {
    "microbit": build_daplink_files(MICROBIT_V1_ID),
    "nucleo-f411re": build_stlink_files("0740"),
    "pico": build_uf2_files("RPI-RP2"),
}


@pytest.fixture(autouse=True)
def usb(monkeypatch, tmp_path):
    """Fake the system's lists of mounts and ports, so that no test can access a physical board."""
    mounts, ports = [], []
    monkeypatch.setattr(discovery.psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr("evolith.usb.comports", lambda: ports)
    monkeypatch.setattr(drives, "ACCEPT_TIMEOUT_SECONDS", 0.5)

    def mount_drive(files, fstype="vfat"):
        (path := tmp_path / f"drive {len(mounts)}").mkdir()
        for name, text in files.items():
            (path / name).write_text(text)
        mounts.append(SimpleNamespace(device=str(path), mountpoint=str(path), fstype=fstype))
        return path

    def add_port(device, vid, pid, serial_number=None):
        ports.append(port := ListPortInfo(device, skip_link_detection=True))
        port.vid, port.pid, port.serial_number = vid, pid, serial_number

    return SimpleNamespace(mount_drive=mount_drive, add_port=add_port)


@pytest.mark.parametrize("board", DRIVE_FILES)
def test_flash_selects_matching_drive_and_checks_hash(board, usb, counter, tmp_path):
    paths = {name: usb.mount_drive(files) for name, files in DRIVE_FILES.items()}
    usb.mount_drive(build_daplink_files(MICROBIT_V2_ID))
    usb.mount_drive({"DETAILS.TXT": "my holiday"})
    artifact = tmp_path / evolith.build(counter, board, tmp_path / "build")["artifact"]
    with evolith.emulate(counter, board) as url:
        result = evolith.flash(counter, board, port=url)
    assert (result.port, result.drive) == (url, paths[board])
    assert list(tmp_path.glob("drive*/firmware.*")) == [paths[board] / artifact.name]
    assert (paths[board] / artifact.name).read_bytes() == artifact.read_bytes()


def test_two_boards_are_distinguished_only_by_unique_id(usb, counter, tmp_path):
    first, second = (
        usb.mount_drive(build_daplink_files(MICROBIT_V1_ID)),
        usb.mount_drive(build_daplink_files(OTHER_MICROBIT_V1_ID), "FAT"),
    )
    with pytest.raises(InputError, match=r"drive 0 or .*drive 1; choose with `drive`"):
        evolith.flash(counter, "microbit")
    assert not list(tmp_path.glob("*/firmware.*"))
    with evolith.emulate(counter, "microbit") as url:
        usb.add_port(str(tmp_path / "other port"), 0x0D28, 0x0204, MICROBIT_V1_ID)
        usb.add_port(url, 0x0D28, 0x0204, OTHER_MICROBIT_V1_ID)
        assert evolith.flash(counter, "microbit", drive=second).port == url
        assert evolith.flash(counter, "microbit", port=url).drive == second
    assert not (first / "firmware.hex").exists()


def test_find_port_matches_usb_id(usb):
    usb.add_port("built in", None, None)
    usb.add_port("modem", 0x1199, 0x9071)
    assert discovery.find_port("uno") is None
    usb.add_port("COM7", 0x1A86, 0x7523)
    assert discovery.find_port("uno") == "COM7"
    usb.add_port("COM8", 0x2341, 0x0043)
    with pytest.raises(InputError, match="COM7 or COM8; choose with `port`"):
        discovery.find_port("uno")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (build_daplink_files(MICROBIT_V2_ID), "micro:bit v2"),
        (build_daplink_files(MICROBIT_V1_ID, "Bootloader"), "maintenance mode"),
        (build_stlink_files("0720"), "code 0720"),
        (build_uf2_files("RP2350"), "Pico 2"),
        ({"notes.txt": "mine"}, "no board's drive"),
    ],
)
def test_drive_of_another_board_is_rejected(files, cause, usb):
    drive = usb.mount_drive(files)
    for board in DRIVE_FILES:
        assert discovery.find_drive(board, None) is None
        with pytest.raises(InputError, match=cause):
            discovery.require_drive(board, drive)


def test_missing_board_raises_unless_it_appears_before_timeout(usb, counter):
    usb.mount_drive(build_uf2_files("RP2350"))
    with pytest.raises(InputError, match=r"hold BOOTSEL.*is a Pico 2"):
        evolith.flash(counter, "pico")
    threading.Timer(2, usb.mount_drive, [DRIVE_FILES["pico"]]).start()
    assert evolith.flash(counter, "pico", wait=60).port is None


def test_only_new_failure_report_raises(usb, counter, monkeypatch):
    monkeypatch.setattr(drives, "ACCEPT_TIMEOUT_SECONDS", 30)
    drive = usb.mount_drive(build_daplink_files(MICROBIT_V1_ID))
    with run_interface_chip(drive, "error: The transfer timed out.\r\n"):
        with pytest.raises(EvolithError, match=r"FAIL\.TXT says: error: The transfer timed out"):
            evolith.flash(counter, "microbit")
    with run_interface_chip(drive):
        assert evolith.flash(counter, "microbit").drive == drive


def test_hash_mismatch_after_flash_raises_link_error(usb, counter, table_model):
    usb.mount_drive(build_daplink_files(MICROBIT_V1_ID))
    with evolith.emulate(counter, "microbit") as url:
        with pytest.raises(LinkError, match=r"was written, but .*another model"):
            evolith.flash(table_model, "microbit", port=url)


def test_write_error_is_ignored_only_if_pico_restarted(usb, tmp_path, monkeypatch):
    path = usb.mount_drive(DRIVE_FILES["pico"])
    drive, restarts = discovery.identify_drive(path), False
    (image := tmp_path / "firmware.uf2").write_text("UF2")

    def raise_io_error(_):
        for file in path.iterdir() if restarts else ():
            file.unlink()
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", raise_io_error)
    with pytest.raises(EvolithError, match="cannot write"):
        drives.copy_to_drive(drive, image, remounts=False)
    restarts = True
    assert drives.copy_to_drive(drive, image, remounts=False)


def test_doctor_lists_boards_missing_tools_and_inaccessible_ports(usb, tmp_path, monkeypatch):
    usb.mount_drive(build_daplink_files(MICROBIT_V2_ID))
    (device := tmp_path / "ttyACM0").touch()
    usb.add_port(str(device), 0x2341, 0x0043)
    monkeypatch.setenv("PATH", str(tmp_path))
    # File modes would not stop root.
    monkeypatch.setattr(os, "access", lambda path, mode: path != str(device))
    result = evolith.doctor()
    [port], [drive] = result["ports"], result["drives"]
    assert (port["board"], drive["board"], drive["problem"]) == ("uno", "micro:bit v2", None)
    assert "permission denied" in port["problem"]
    assert {tool["name"] for tool in result["tools"] if not tool["found"]} == {"iverilog", "openFPGALoader"}
