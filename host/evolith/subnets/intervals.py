"""Interval arithmetic on a state machine's program, for the proof."""

from typing import assert_never

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from evolith.errors import InputError
from evolith.model import Clamp, Distance, LookupTable, Program, Relu, Stage, Sum, Threshold

Boxes = NDArray[np.int64]


class IntervalArithmetic:
    """Computes bounds that are valid for every point of a box, and exact if the box is one point."""

    def __init__(self, program: Program) -> None:
        """Build a sparse weight matrix for each sum stage of `program`."""
        self._program = program
        self._weights = {
            first_slot: self._build_weight_matrix(s, first_slot)
            for first_slot, s in program.enumerate_stages()
            if isinstance(s, Sum)
        }

    @staticmethod
    def _build_weight_matrix(stage: Sum, column_count: int) -> csr_array:
        terms = [
            (i, slot, w)
            for i, row in enumerate(stage.rows)
            for slot, w in zip(row.inputs, row.weights, strict=True)
        ]
        row, slot, weight = np.array(terms, np.int64).reshape(-1, 3).T
        return csr_array((weight, (row, slot)), (len(stage), column_count))

    def compute_bounds(
        self, box_low: Boxes, box_high: Boxes, zero_slots: NDArray[np.bool_] | None = None
    ) -> tuple[Boxes, Boxes]:
        """Return the lower and upper bounds [slot, box] for the boxes from `box_low` to `box_high`.

        Both are [box, input or register]. The slots set in `zero_slots` are assumed to be 0.
        """
        low, high = np.zeros((2, self._program.slot_count, len(box_low)), np.int64)
        low[: box_low.shape[1]], high[: box_low.shape[1]] = box_low.T, box_high.T
        for first_slot, stage in self._program.enumerate_stages():
            low[first_slot : first_slot + len(stage)], high[first_slot : first_slot + len(stage)] = (
                self._compute_stage_bounds(first_slot, stage, low, high)
            )
            if zero_slots is not None:
                slots = first_slot + np.flatnonzero(zero_slots[first_slot : first_slot + len(stage)])
                low[slots] = high[slots] = 0
        return low, high

    def _compute_stage_bounds(
        self, first_slot: int, stage: Stage, low: Boxes, high: Boxes
    ) -> tuple[Boxes, Boxes]:
        match stage:
            case Sum():
                weights = self._weights[first_slot]
                bias, shift = np.array([(row.bias, row.shift) for row in stage.rows]).T[:, :, None]
                # Midpoint-radius form, doubled to stay integral: W (high + low) and |W| (high - low).
                midpoint = weights @ (high[:first_slot] + low[:first_slot])
                radius = abs(weights) @ (high[:first_slot] - low[:first_slot])
                return ((midpoint - radius) // 2 + bias) >> shift, ((midpoint + radius) // 2 + bias) >> shift
            case Threshold():
                slots = list(stage.inputs)
                return (low[slots] >= 0).astype(np.int64), (high[slots] >= 0).astype(np.int64)
            case Clamp():
                slots, limits = list(stage.inputs), np.array(stage.limits).T[:, :, None]
                return np.clip(low[slots], *limits), np.clip(high[slots], *limits)
            case LookupTable():
                if stage.interpolate:
                    raise _build_unsupported_error(stage, "an interpolated lookup table")
                start, end = (
                    np.clip(bound[list(stage.inputs)], *stage.domain) >> stage.shift for bound in (low, high)
                )
                entries, is_single_entry = np.array(stage.entries), start == end
                return (
                    np.where(is_single_entry, entries[start], entries.min()),
                    np.where(is_single_entry, entries[start], entries.max()),
                )
            case Distance():
                raise _build_unsupported_error(stage, "a distance")
            case Relu():
                raise _build_unsupported_error(stage, "a ReLU")
            case _:
                assert_never(stage)


def _build_unsupported_error(stage: Stage, description: str) -> InputError:
    return InputError(
        f"stage {stage.name!r} is {description}, which no state machine has; the proof supports sums, "
        "thresholds, clamps and lookup tables without interpolation"
    )
