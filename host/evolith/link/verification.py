"""Comparing a device's replies with the interpreter's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from evolith.model import Interpreter, Operation, Program, Reply, Request
from evolith.progress import SILENT, Progress


@dataclass(frozen=True)
class Mismatch:
    """A step on which the device's reply differs from the host's."""

    vector: int
    """The 0-based index of the step."""
    inputs: tuple[int, ...]
    host: Reply
    device: Reply

    def __str__(self) -> str:
        """Return the inputs and both replies, on three lines."""

        def format_reply(reply: Reply) -> str:
            state = f", state {list(reply.state)}" if reply.state else ""
            return f"outputs {list(reply.outputs)}, status {reply.status}{state}"

        return (
            f"first mismatch at vector {self.vector}, inputs {list(self.inputs)}\n"
            f"  host:   {format_reply(self.host)}\n"
            f"  device: {format_reply(self.device)}"
        )


@dataclass(frozen=True)
class VerificationResult:
    """The result of comparing a device with the interpreter."""

    mismatches: int
    first_mismatch: Mismatch | None
    replies: tuple[Reply, ...]
    """The device's reply to each step."""

    @property
    def vectors(self) -> int:
        """The number of steps compared."""
        return len(self.replies)

    @property
    def passed(self) -> bool:
        """Whether there was no mismatch."""
        return self.mismatches == 0


def compare_replies(
    program: Program, requests: Sequence[Request], replies: Iterable[Reply], progress: Progress = SILENT
) -> VerificationResult:
    """Compare a device's `replies` to `requests` with those of `program`, and report to `progress`.

    `requests` must start from the reset state.
    """
    interpreter = Interpreter(program)
    steps: list[Reply] = []
    mismatch_count, first_mismatch = 0, None
    with progress.create_bar("comparing", len(requests)) as bar:
        for request, reply in zip(requests, replies, strict=True):
            expected = interpreter.handle_request(request)
            if reply != expected:
                mismatch_count += 1
                first_mismatch = first_mismatch or Mismatch(len(steps), request.values, expected, reply)
            if request.operation == Operation.STEP:
                steps.append(reply)
            bar.update()
    return VerificationResult(mismatch_count, first_mismatch, tuple(steps))
