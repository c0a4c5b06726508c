"""Batches of steps as arrays, and their execution."""

import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from evolith.arrays import Codes, Flags
from evolith.model.interpreter import RESET, Operation, Reply, Request, interpret_requests
from evolith.model.program import Program

# Loading the compiled kernel takes about as long as interpreting this many terms.
_MAX_INTERPRETED_TERMS = 6_000_000
_interpreted_terms = 0


class Batch(NamedTuple):
    """For each step, in this order: an optional reset, the step, and an optional observe."""

    resets: Flags
    inputs: Codes
    """[input, step]."""
    observes: Flags
    measured: Codes
    """[output, step]."""

    def iterate_requests(self) -> Iterator[Request]:
        """Yield the batch as individual requests."""
        for reset, inputs, observe, measured in zip(*(part.T.tolist() for part in self), strict=True):
            if reset:
                yield RESET
            yield Request(Operation.STEP, tuple(inputs))
            if observe:
                yield Request(Operation.OBSERVE, tuple(measured))


class BatchResult(NamedTuple):
    """The outputs and the status of each step of a batch."""

    outputs: Codes
    """[output, step]."""
    status: Codes


def collect_results(program: Program, replies: Iterable[Reply]) -> BatchResult:
    """Gather the `replies` to the steps of `program` into arrays."""
    steps = [reply for reply in replies if reply.outputs]
    outputs = np.array([reply.outputs for reply in steps], np.int32).reshape(-1, len(program.outputs))
    return BatchResult(outputs.T, np.array([reply.status for reply in steps], np.int32))


def run_interpreted(program: Program, batch: Batch) -> BatchResult:
    """Run `batch` on `program` from reset, with the reference interpreter."""
    return collect_results(program, interpret_requests(program, batch.iterate_requests()))


def run_batch(program: Program, batch: Batch) -> BatchResult:
    """Run `batch` on `program` from reset.

    Small batches are interpreted, until their total time exceeds that of loading numba.
    """
    global _interpreted_terms
    _interpreted_terms += len(batch.resets) * (program.multiply_count + 4 * program.slot_count)
    if _interpreted_terms < _MAX_INTERPRETED_TERMS and "numba" not in sys.modules:
        return run_interpreted(program, batch)
    from evolith.model.compiled import run_compiled

    return BatchResult(*run_compiled(program, *batch))
