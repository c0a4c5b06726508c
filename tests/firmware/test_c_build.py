import pytest
from msgspec.structs import replace

from evolith.errors import InputError
from evolith_firmware.build import build_firmware
from evolith_firmware.toolchain import DoesNotFitError
from support.boards import MICROBIT, UNO
from support.c_networks import generate_network


def test_100_multiplies_fit_4_kb_of_flash_and_512_bytes_of_ram(tmp_path):
    model = generate_network(4, 22, ["tanh"])
    assert model.program.multiply_count >= 100
    firmware = build_firmware(model, MICROBIT, tmp_path)
    assert firmware.flash_bytes <= 4096
    assert firmware.ram_bytes <= 512


def test_build_falls_back_to_size_mode(tmp_path):
    model = generate_network(1, 100, ["square"])
    size_firmware = build_firmware(model, MICROBIT, tmp_path, "size")
    small_board = replace(MICROBIT, flash_bytes=size_firmware.flash_bytes)
    assert build_firmware(model, small_board, tmp_path) == size_firmware
    with pytest.raises(InputError, match=f"needs .* bytes of flash .* has {size_firmware.flash_bytes:,}"):
        build_firmware(model, small_board, tmp_path, "speed")


def test_build_rejects_stack_larger_than_ram(tmp_path):
    model = generate_network(1, 150, ["gaussian"])
    with pytest.raises(InputError, match="of RAM"):
        build_firmware(model, replace(MICROBIT, ram_bytes=2 * model.program.slot_count), tmp_path, "size")
    assert not list(tmp_path.iterdir())


def test_oversized_model_error_gives_required_and_available_sizes(tmp_path):
    with pytest.raises(InputError, match=r"needs [\d,]+ bytes of flash .* uno has 30,720 and 2,048"):
        build_firmware(generate_network(1, 250, ["gaussian"]), UNO, tmp_path, "speed")


def test_avr_address_overflow_raises_does_not_fit_error(tmp_path):
    with pytest.raises(DoesNotFitError, match="over 65,536 bytes"):
        build_firmware(generate_network(1, 700, ["gaussian"]), UNO, tmp_path, "speed")
