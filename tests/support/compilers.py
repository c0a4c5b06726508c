"""The gcc command for a board, and the instruction counts of a compiled model."""

from evolith_firmware.harness import CompiledModel
from support.boards import is_avr


def get_gcc_command(board, level="-Os"):
    if is_avr(board):
        return ["avr-gcc", f"-mmcu={board.cpu}", level]
    return ["arm-none-eabi-gcc", "-mthumb", f"-mcpu={board.cpu}", level]


def count_instructions(model, board, optimize, requests):
    return CompiledModel(model, board, optimize).count_instructions(requests)
