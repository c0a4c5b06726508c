"""`verify`: compares a board's outputs with the interpreter's, bit for bit."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Unpack

from evolith.api.sources import PathName, ReadKeywords, create_read_options, resolve_model
from evolith.api.vectors import build_verification_requests
from evolith.errors import EvolithError, require
from evolith.files import write_atomically
from evolith.link.client import DEFAULT_TIMEOUT_SECONDS, connect
from evolith.link.junit import format_junit_xml
from evolith.link.protocol import BAUD
from evolith.link.verification import VerificationResult, compare_replies
from evolith.model import Model, OptimizeMode, Request
from evolith.outputs import OutputKind, validate_output_path
from evolith.progress import Progress

# Above this request count, running the emulator on a second CPU core outweighs its start-up time.
_SUBPROCESS_REQUEST_THRESHOLD = 4_000


def verify(
    model: Model | PathName,
    *,
    port: str | None = None,
    baud: int = BAUD,
    emulate: str | None = None,
    data: Any = None,
    vectors: int = 1_000,
    junit: PathName | None = None,
    optimize: OptimizeMode | None = None,
    force: bool = False,
    progress: bool = False,
    **read_options: Unpack[ReadKeywords],
) -> VerificationResult:
    """Compare `model` on the board at `port` and `baud`, or on the emulated board `emulate`, with the host.

    At least `vectors` steps are sent, starting with the rows of `data`, which is read with `read_options`.
    `optimize` is the emulated board's build mode. A JUnit report of any outcome is written to `junit`;
    replacing another kind of file there requires `force`. With `progress`, a progress bar is shown.
    """
    device_name = f"emulated {emulate}" if emulate else str(port)
    model_labels = [] if isinstance(model, Model) else [str(model)]

    def write_junit(summary: str, **outcome: str | None) -> None:
        if junit:
            case_name = f"model {' '.join(model_labels)} on {device_name}"
            write_atomically(Path(junit), format_junit_xml(case_name, summary, **outcome))

    if junit:
        validate_output_path(Path(junit), OutputKind.JUNIT, force=force, input_paths=[model, data])
        if Path(junit).is_file():
            # An earlier passing report must not survive a crash or a kill.
            write_junit("no result", error="the verification did not finish")
    try:
        model = resolve_model(model)
        model_labels.append(model.hash)
        require(
            (port is None) != (emulate is None),
            f"give either `port` or `emulate`, got {'neither' if port is None else 'both'}",
        )
        requests = build_verification_requests(model, data, vectors, create_read_options(**read_options))
        reporter, in_subprocess = Progress(progress), len(requests) > _SUBPROCESS_REQUEST_THRESHOLD
        board: AbstractContextManager[str] = nullcontext(device_name)
        if emulate:
            from evolith.api.targets import get_target

            board = get_target(emulate).start_emulator(model, optimize, reporter, in_subprocess=in_subprocess)
        with board as url:
            result = verify_port(model, url, requests, reporter, baud=baud)
    except (EvolithError, OSError) as error:
        write_junit("no result", error=str(error))
        raise
    summary = f"model {model.hash}: {result.vectors} vectors, {result.mismatches} mismatches"
    write_junit(summary, failure=None if result.passed else str(result.first_mismatch))
    return result


def verify_port(
    model: Model,
    url: str,
    requests: Sequence[Request],
    progress: Progress,
    *,
    baud: int = BAUD,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
) -> VerificationResult:
    """Send `requests` to the device at `url` and `baud`, and compare its replies with those of `model`.

    `timeout` is the maximum time in seconds without a reply. `progress` counts the replies.
    """
    with connect(url, model, baud=baud, timeout=timeout) as client:
        return compare_replies(model.program, requests, client.send_requests(requests), progress)
