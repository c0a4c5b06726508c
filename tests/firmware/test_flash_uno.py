import json

import pytest

import evolith
from evolith.errors import InputError, LinkError
from evolith.progress import SILENT
from evolith_firmware.flashing import stk500
from support.cli import run_cli
from support.simavr import start_simavr_uno


def test_models_flashed_through_optiboot_match_interpreter(counter, table_model, series_model, tmp_path):
    with start_simavr_uno(tmp_path) as port:
        for model in (counter, table_model, series_model):
            model.save(path := tmp_path / "model.json")
            summary = json.loads(run_cli("flash", path, "--board", "uno", "--port", port, "--json").stdout)
            assert (summary["hash_checked"], summary["model_hash"]) == (True, model.hash)
            result = evolith.verify(model, port=port, vectors=200)
            assert (result.mismatches, result.vectors >= 200) == (0, True)


def test_flash_falls_back_to_57600_baud(counter, tmp_path):
    counter.save(path := tmp_path / "model.json")
    with start_simavr_uno(tmp_path, baud=57_600) as port:
        process = run_cli("flash", path, "--board", "uno", "--port", port)
    assert "57,600 baud" in process.stderr
    assert f"holds model {counter.hash}" in process.stdout


def test_stuck_flash_byte_fails_read_back(tmp_path):
    with start_simavr_uno(tmp_path, stuck_address=200) as port:
        with pytest.raises(LinkError, match="read-back failed at address 0x00c8: wrote 0xc8 and read 0x00"):
            stk500.upload_image(port, bytes(range(256)), SILENT)


def test_wrong_signature_raises_input_error(tmp_path):
    with (
        start_simavr_uno(tmp_path, signature=0x94) as port,
        pytest.raises(InputError, match="signature 1e940f"),
    ):
        stk500.upload_image(port, bytes(2), SILENT)


def test_missing_bootloader_raises_link_error():
    with pytest.raises(LinkError, match="no bootloader answers on loop://"):
        stk500.upload_image("loop://", bytes(2), SILENT)
