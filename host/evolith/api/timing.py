"""Hardware-in-the-loop timing: a search's candidate is flashed, verified and timed on a board."""

from contextlib import nullcontext

from evolith.api.emulate import emulate
from evolith.api.flash import flash
from evolith.api.targets import get_target
from evolith.errors import EvolithError
from evolith.link.client import connect
from evolith.link.verification import compare_replies
from evolith.model import RESET, Model, Operation, OptimizeMode, Timing
from evolith.model.stimulus import generate_stress_requests

_TIMED_STEP_COUNT = 12
# A Pico accepts new firmware only after the user has restarted it with BOOTSEL held.
_BOARD_TIMEOUT_SECONDS = 60


def flash_candidate(
    model: Model, board: str, port: str, optimize: OptimizeMode | None, progress: bool = False
) -> str:
    """Flash `model` in mode `optimize` to the `board` at `port`, and return the port that it replies on.

    With `progress`, messages are printed to standard error.
    """
    result = flash(model, board, port=port, wait=_BOARD_TIMEOUT_SECONDS, optimize=optimize, progress=progress)
    return result.port or port


def measure_board_timing(
    model: Model, board: str, port: str | None, optimize: OptimizeMode, progress: bool = False
) -> Timing:
    """Verify `model` in mode `optimize` on `board`, and return the maximum time of some typical steps.

    If `port` is None, the board is emulated. With `progress`, flashing prints messages.
    """
    requests = [RESET, *(vector.request for vector in model.vectors), *generate_stress_requests(model, 50)]
    running_board = (
        nullcontext(flash_candidate(model, board, port, optimize, progress))
        if port
        else emulate(model, board, optimize=optimize)
    )
    with running_board as url, connect(url, model) as client:
        result = compare_replies(model.program, requests, client.send_requests(requests))
        if not result.passed:
            raise EvolithError(f"the {board} does not match the host's outputs: {result.first_mismatch}")
        steps = [request for request in requests if request.operation == Operation.STEP][:_TIMED_STEP_COUNT]
        seconds = get_target(board).measure_step_time(model, optimize, client, steps)
    return Timing(seconds, emulated=port is None)
