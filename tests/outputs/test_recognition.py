import json
import os
import shutil
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

import evolith
from evolith.errors import InputError
from evolith.outputs import OutputKind, validate_output_path
from evolith.reproduction.output_files import get_paper_recognizers
from evolith_firmware.artifacts import encode_artifact, read_artifact
from evolith_firmware.boards import BOARDS
from evolith_firmware.fingerprints import is_evolith_firmware
from evolith_hdl.fpga.bitstream_files import remove_own_bitstream, validate_bitstream_path, write_bitstream
from support.outputs import ICE40_HEADER, MACHINE, SERIES, assert_refused, read_tree


def test_model_is_recognised_when_reformatted_or_truncated(tmp_path):
    model, path = json.loads(MACHINE.read_text()), tmp_path / "m.json"
    for text, expected in (
        (json.dumps(model, indent=2)[:80], True),
        (json.dumps(dict(reversed(model.items()))), True),
        (json.dumps({"models": [model]}), False),
        (json.dumps([model]), False),
        ("format,evolith-model\n", False),
    ):
        path.write_text(text)
        assert OutputKind.MODEL(path) == expected, text[:40]


def test_output_of_one_kind_is_foreign_to_every_other(released):
    paths = {
        OutputKind.MODEL: MACHINE,
        OutputKind.JUNIT: released / "junit.xml",
        OutputKind.WAVEFORM: released / "waves.vcd",
        OutputKind.PLOT: released / "counter/figure7.png",
    }
    for expected, path in paths.items():
        assert [kind for kind in OutputKind if kind(path)] == [expected]


def test_empty_files_devices_and_pipes_are_written(tmp_path):
    (tmp_path / "empty").touch()
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "empty", tmp_path / "pipe", Path(os.devnull), tmp_path / "new/directory/m.json"):
        validate_output_path(path, OutputKind.MODEL, input_paths=[None, {}, "counter3"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "pipe"]


@pytest.mark.parametrize("paper", ["counter", "modular-rbf"])
def test_released_reproduction_is_recognised(paper, released):
    recognizers = get_paper_recognizers(paper, released / paper)
    assert {path for path, recognize in recognizers.items() if recognize(path)} == set(
        read_tree(released / paper)
    )


def test_annotated_claims_and_a_users_plot_are_protected(released):
    claims, plot = released / "counter/claims.md", released / "counter/figure7.png"
    claims.write_text(claims.read_text() + "\nMy conclusions.\n")
    Figure(figsize=(10, 3.8)).savefig(plot, dpi=100)
    assert_refused(partial(evolith.reproduce, "counter", released / "counter"), released, claims, plot)


@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_firmware_is_recognised_by_its_code(board, released):
    directory = released / board.name
    image, elf = directory / f"firmware.{board.image_format}", directory / "firmware.elf"
    released_image = image.read_bytes()
    evolith.build(SERIES, board.name, directory)
    assert image.read_bytes() != released_image
    assert is_evolith_firmware(image) and is_evolith_firmware(elf)

    # A well-formed image and ELF file of another program.
    image.write_bytes(encode_artifact(read_artifact(image, board)[:512], board))
    elf.write_bytes(elf.read_bytes().replace(b"boot2_end", b"other_end"))
    assert_refused(partial(evolith.build, SERIES, board.name, directory), directory, image, elf)
    for content in (b"\xff" * 512, b":00000001FF\n", b":zz\n", b"\n"):
        image.write_bytes(content)
        assert not is_evolith_firmware(image)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("icebreaker.bin", ICE40_HEADER),
        ("ulx3s.bit", b"\xff\x00Part: LFE5U-85F-6CABGA381\x00\xff\xff\xff\xbd\xb3"),
        ("tang-nano-9k.fs", b"1" * 160 + b"\n" + b"1" * 16 + b"\n1010010111000011\n"),
    ],
    ids=["ice40", "ecp5", "gowin"],
)
def test_bitstream_without_checksum_file_is_backed_up_once(name, header, tmp_path):
    (path := tmp_path / name).write_bytes(header + b"old")
    (earlier_backup := tmp_path / f"{name}.1.bak").write_text("older")
    backups = []
    for content in (header + b"first", header + b"second"):
        validate_bitstream_path(path, force=False)
        remove_own_bitstream(path)
        backups.append(write_bitstream(path, content, force=False))
    assert backups == [tmp_path / f"{name}.2.bak", None]
    assert (earlier_backup.read_text(), backups[0].read_bytes()) == ("older", header + b"old")

    path.write_bytes(header + b"another design")
    assert_refused(partial(validate_bitstream_path, path, force=False), tmp_path, path)


def test_junit_report_never_replaces_the_model(tmp_path):
    model = Path(shutil.copy(MACHINE, tmp_path))
    assert_refused(partial(evolith.verify, MACHINE, emulate="uno", junit=model), tmp_path, model)
    with pytest.raises(InputError, match="its own source"):
        evolith.verify(model, emulate="uno", junit=model, force=True)
    assert model.read_bytes() == MACHINE.read_bytes()


def test_junit_report_names_the_model_and_records_an_early_error(released):
    with pytest.raises(InputError, match="cannot read"):
        evolith.verify(released / "absent.json", emulate="uno", junit=released / "junit.xml")
    case = ElementTree.parse(released / "junit.xml").find(".//testcase")
    assert "absent.json on emulated uno" in case.get("name")
    assert "cannot read" in case.find("error").get("message")
