"""The boards that tests refer to by name."""

from evolith_firmware.architectures import CPUS
from evolith_firmware.boards import BOARDS

MICROBIT, NUCLEO_F411RE, UNO, PICO = (BOARDS[name] for name in ("microbit", "nucleo-f411re", "uno", "pico"))


def is_avr(board):
    return CPUS[board.cpu].architecture == "avr"
