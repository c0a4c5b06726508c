import re

import pytest
import serial

import evolith
from evolith.errors import EvolithError, InputError
from evolith.link import protocol
from evolith.link.protocol import Frame, FrameReader, PayloadCodec
from evolith.link.verification import compare_replies
from evolith.model import Operation, ProgramBuilder, Request, Sum, SumRow, interpret_requests
from evolith.model.stimulus import generate_stress_requests
from evolith_firmware.artifacts import BOOT2_BYTES
from evolith_firmware.boards import BOARDS
from evolith_firmware.build import build_firmware, compile_firmware, generate_firmware_sources
from evolith_sim.bridge import serve_device
from evolith_sim.emulator import boot_firmware, serve_firmware
from support.boards import MICROBIT, NUCLEO_F411RE, PICO, UNO, is_avr
from support.c_boot_rom import BootRomPico
from support.c_devices import exchange_requests
from support.c_networks import generate_network
from support.compilers import count_instructions, get_gcc_command
from support.protocol_transcripts import check_protocol_transcript
from support.qemu import start_qemu_microbit, start_qemu_nucleo
from support.random_models import MODEL_KINDS, generate_random_model, wrap_program

on_every_board = pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
on_every_device = pytest.mark.parametrize(
    ("board", "start"),
    [
        *(
            pytest.param(b, lambda artifact, b=b: serve_firmware(artifact, b), id=name)
            for name, b in BOARDS.items()
        ),
        pytest.param(MICROBIT, start_qemu_microbit, id="QEMU microbit"),
        pytest.param(NUCLEO_F411RE, start_qemu_nucleo, id="QEMU STM32"),
        pytest.param(PICO, lambda artifact: serve_device(BootRomPico(artifact).exchange), id="boot ROM"),
    ],
)
HELLO = Frame(protocol.HELLO, 255).encode()


@pytest.fixture(scope="module")
def build_cached(tmp_path_factory):
    firmwares = {}

    def build(model, board):
        if (model.hash, board) not in firmwares:
            firmwares[model.hash, board] = build_firmware(model, board, tmp_path_factory.mktemp("firmware"))
        return firmwares[model.hash, board]

    return build


def build_patched_firmware(model, board, file, pattern, replacement, directory):
    sources = generate_firmware_sources(model, board, "speed")
    sources[file], count = re.subn(pattern, replacement, sources[file], count=1)
    assert count == 1
    return compile_firmware(sources, board, directory).artifact


def encode_frames(model, requests):
    encode = PayloadCodec(model.program).encode_request
    return b"".join(Frame(r.operation, i % 256, encode(r)).encode() for i, r in enumerate(requests))


def run_at_line_rate(chip, model, requests):
    """Return the replies to `requests`, with six requests in flight."""
    codec, frames = PayloadCodec(model.program), []
    for start in range(0, len(requests), 6):
        frames += FrameReader().feed(
            chip.exchange(HELLO + encode_frames(model, requests[start : start + 6]))
        )[1:]
    return [codec.decode_reply(frame.payload) for frame in frames if frame.code != protocol.REJECT]


@on_every_device
@pytest.mark.parametrize("fixture", ["counter", "table_model", "series_model"])
def test_evolved_models_match_interpreter(fixture, board, start, build_cached, request):
    model = request.getfixturevalue(fixture)
    requests = generate_stress_requests(model, 100)
    with start(build_cached(model, board).artifact) as url:
        assert exchange_requests(url, model, requests) == interpret_requests(model.program, requests)


@on_every_device
@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_link_matches_protocol_transcript(kind, board, start, build_cached):
    model = generate_random_model(2, kind)
    with start(build_cached(model, board).artifact) as url, serial.serial_for_url(url, timeout=20) as port:
        check_protocol_transcript(port, model)


def test_long_verification_runs_emulator_in_subprocess(counter, monkeypatch):
    monkeypatch.delattr("evolith_sim.emulator.serve_firmware")
    assert evolith.verify(counter, emulate="microbit", vectors=5000).passed


def test_emulator_serves_sequential_clients(build_cached):
    model = generate_random_model(2, "series")
    requests = generate_stress_requests(model, 40)
    with serve_firmware(build_cached(model, MICROBIT).artifact, MICROBIT) as url:
        for _ in range(2):
            assert exchange_requests(url, model, requests) == interpret_requests(model.program, requests)


@pytest.mark.parametrize("optimize", ["speed", "size"])
@pytest.mark.parametrize("level", [None, "-O0", "-Os", "-O2"])
@pytest.mark.parametrize("board", [MICROBIT, NUCLEO_F411RE, UNO], ids=lambda board: board.name)
def test_firmware_matches_interpreter_with_every_compiler(board, level, optimize, tmp_path):
    for model in (generate_network(4, 8, lags=4), generate_random_model(3, "table")):
        requests = generate_stress_requests(model, 60)
        sources = generate_firmware_sources(model, board, optimize)
        chip = boot_firmware(
            compile_firmware(sources, board, tmp_path, level and get_gcc_command(board, level)).artifact,
            board,
        )
        assert run_at_line_rate(chip, model, requests) == interpret_requests(model.program, requests)


@pytest.mark.parametrize("level", [None, "-Os"])
def test_every_shift_is_exact_on_avr(level, tmp_path):
    builder = ProgramBuilder(2, "int16", [])
    rows = tuple(SumRow(tuple(builder.inputs), (32767, -32001), 12345, shift) for shift in range(31))
    model = wrap_program(builder.build(builder.add(Sum("shifted", rows))), "table")
    requests = generate_stress_requests(model, 60)
    sources = generate_firmware_sources(model, UNO, "speed")
    chip = boot_firmware(
        compile_firmware(sources, UNO, tmp_path, level and get_gcc_command(UNO, level)).artifact, UNO
    )
    assert run_at_line_rate(chip, model, requests) == interpret_requests(model.program, requests)


@on_every_board
def test_reported_ram_bounds_measured_use(board, table_model, build_cached):
    firmware = build_cached(table_model, board)
    chip = boot_firmware(firmware.artifact, board)
    run_at_line_rate(chip, table_model, generate_stress_requests(table_model, 200))
    addresses = range(board.ram_start, board.ram_start + board.ram_bytes, 4)
    words = (
        chip.core.data[board.ram_start :].view("<u4")
        if is_avr(board)
        else map(chip.core.read_word, addresses)
    )
    used_bytes = 4 * sum(word != 0xA5A5A5A5 for word in words)
    # The ROM's copy of boot2 is no longer in use when the stack grows over it.
    boot2_bytes = BOOT2_BYTES if board is PICO else 0
    assert used_bytes - boot2_bytes <= firmware.ram_bytes <= used_bytes + 160


def test_verification_detects_one_changed_weight(tmp_path):
    model = generate_network(1, 8, ["relu"])
    requests = generate_stress_requests(model, 200)
    artifact = build_patched_firmware(
        model, MICROBIT, "model.c", r"(ADD\(s\d+, v\d+, -?\d+)", r"\1 + 1", tmp_path
    )
    with serve_firmware(artifact, MICROBIT) as url:
        result = compare_replies(model.program, requests, exchange_requests(url, model, requests))
    assert result.mismatches > 0
    assert "first mismatch at vector" in str(result.first_mismatch)


@pytest.mark.parametrize(
    ("name", "pattern", "replacement", "message"),
    [
        ("microbit", "0x01D7E000", "0x00275000", "baud"),
        ("microbit", "TX_PIN = 24", "TX_PIN = 9", "P0.24"),
        ("microbit", "CLOCK_TASKS_HFCLKSTART = 1;", "", "start the crystal"),
        ("microbit", "CLOCK_TASKS_HFCLKSTART = 1;", "REGISTER(0x30000000) = 1;", "crashed"),
        ("microbit", "UART_INTENSET = RXDRDY_INTERRUPT;", "", "asleep with .* unread bytes"),
        ("nucleo-f411re", "BAUD 115200", "BAUD 110000", "baud"),
        ("nucleo-f411re", "AF_USART2 = 7", "AF_USART2 = 8", "PA2"),
        ("nucleo-f411re", "USART2EN = 1 << 17", "USART2EN = 1 << 18", "turn on the clocks"),
        ("uno", "UCSR0A = U2X;", "", "baud"),
        ("uno", "TXEN = 1 << 3", "TXEN = 0", "D0 and D1"),
        ("uno", "UBRR0H = 0;", "REGISTER(0x61) = 1;", "16 MHz clock"),
        ("pico", "UART_LCR_H = FIFOS_8N1;", "UART_LCR_H = 0x50;", "baud"),
        ("pico", "TX_PIN = 0", "TX_PIN = 12", "GP0"),
        ("pico", "CLK_PERI_CTRL = CLOCK_ENABLE;", "", "peripherals' clock"),
        ("pico", r"\| UART0;", ";", "out of reset"),
        ("pico", "SSI_SSIENR = 1;", "", "map the flash"),
    ],
)
def test_misconfigured_port_raises_error_with_cause(name, pattern, replacement, message, tmp_path):
    artifact = build_patched_firmware(
        generate_random_model(0), BOARDS[name], "port.c", pattern, replacement, tmp_path
    )
    with pytest.raises(EvolithError, match=message):
        boot_firmware(artifact, BOARDS[name]).exchange(HELLO)


@on_every_board
def test_masked_interrupts_cause_uart_overruns(board, build_cached, tmp_path):
    model = generate_network(1, 8, ["relu"])
    requests = generate_stress_requests(model, 12)
    off, on = ("cli", "sei") if is_avr(board) else ("cpsid i", "cpsie i")
    delay = "if (byte == 0x7E) for (volatile unsigned i = 0; i < 12000; i++) {}"
    for masked in (False, True):
        patch = f'__asm__ volatile("{off}"); {delay} __asm__ volatile("{on}");' if masked else delay
        chip = boot_firmware(
            build_patched_firmware(model, board, "main.c", r"(?=link_receive\(byte)", patch, tmp_path), board
        )
        is_exact = run_at_line_rate(chip, model, requests) == interpret_requests(model.program, requests)
        assert (is_exact, chip.uart.overrun_count > 0) == (not masked, masked)


@on_every_board
def test_firmware_reports_last_step_time(board, table_model, build_cached):
    step = Request(Operation.STEP, (0,) * len(table_model.inputs))
    timings = []
    for _ in range(2):
        chip = boot_firmware(build_cached(table_model, board).artifact, board)
        chip.exchange(HELLO + encode_frames(table_model, [step]))
        chip.run_for(0.1)
        timings += FrameReader().feed(chip.exchange(2 * Frame(protocol.TIME, 1).encode()))
    assert timings == [timings[0]] * 4
    ticks, hertz = protocol.TIME_REPLY_STRUCT.unpack(timings[0].payload)
    [instructions] = count_instructions(table_model, board, "speed", [step])
    max_cycles = (2 if is_avr(board) else 1) * instructions + 60
    assert instructions <= ticks * board.clock_hertz / hertz <= max_cycles


def press_button(chip):
    """Press and release the button of `chip`, with contact bounce on both edges."""
    for final_level in (True, False):
        for level in (final_level, not final_level) * 3:
            chip.is_button_pressed = level
            chip.run_for(0.005)
        chip.is_button_pressed = final_level
        chip.run_for(0.1)


def read_displayed_count(chip):
    return int("".join(str(int(is_on)) for is_on in chip.read_output_pins()[:3]), 2)


@on_every_board
def test_button_steps_counter_once_per_press(board, counter, build_cached):
    chip = boot_firmware(build_cached(counter, board).artifact, board)
    for press_count in range(10):
        assert read_displayed_count(chip) == press_count % 8
        press_button(chip)


@on_every_board
def test_button_is_ignored_until_host_timeout(board, counter, build_cached):
    chip = boot_firmware(build_cached(counter, board).artifact, board)
    chip.exchange(HELLO + encode_frames(counter, [Request(Operation.STEP, (1,))] * 3))
    press_button(chip)
    assert read_displayed_count(chip) == 3
    chip.run_for(5.5)
    press_button(chip)
    assert read_displayed_count(chip) == 4
    [reply] = FrameReader().feed(chip.exchange(Frame(Operation.STEP, 3, b"\x01").encode()))
    assert reply == Frame(protocol.REJECT, 3, bytes([protocol.RejectReason.NOT_OPEN]))


def test_emulator_and_boot_rom_reject_wrong_boot2_checksum(counter, build_cached, tmp_path):
    image = bytearray(build_cached(counter, PICO).artifact.read_bytes())
    image[32 + 255] ^= 1
    (tmp_path / "bad.uf2").write_bytes(image)
    assert not BootRomPico(tmp_path / "bad.uf2").runs_from_flash
    with pytest.raises(EvolithError, match="checksum"):
        boot_firmware(tmp_path / "bad.uf2", PICO)


@pytest.mark.parametrize(
    ("board", "content"),
    [
        *((board, "") for board in BOARDS.values()),
        (MICROBIT, "not hex\n"),
        (PICO, "short"),
        (PICO, "x" * 512),
    ],
)
def test_corrupt_image_raises_input_error(board, content, tmp_path):
    (tmp_path / "bad").write_text(content)
    with pytest.raises(InputError):
        serve_firmware(tmp_path / "bad", board)
