"""Threshold units evaluated on cubes, with incremental counts of the rows that they cover.

Each function (a next-state or output bit, or its inverse) is an OR of literals: units or their complements. A
cover is exact when each on-set row is contained in one of the function's literals, and no literal overlaps an
off-set row. The minimum and maximum of a unit's sum over a cube decide both, with no enumeration of inputs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evolith.arrays import Integers
from evolith.jit import subroutine, to_int64

Int16Array = NDArray[np.int16]
BitsetArray = NDArray[np.uint64]

MAX_WEIGHT = 7
Int16 = np.int16


class Cover(NamedTuple):
    """The rows to cover, the units, and the coverage counts. The kernels update its arrays in place."""

    cube_min: Int16Array
    """[variable, row]: 1 if the cube fixes the variable at 1, else 0."""
    cube_max: Int16Array
    """[variable, row]: 0 if the cube fixes the variable at 0, else 1."""
    targets: Int16Array
    """[function, row]: 1 in the on-set, -1 in the off-set, and 0 for a don't-care."""
    on_set: BitsetArray
    off_set: BitsetArray
    """`targets` as bitsets of rows."""
    weights: Int16Array
    """[unit, variable], and then the bias. A unit fires when its sum is at least 0."""
    links: Int16Array
    """[unit, function]: 1 if the function reads the unit, -1 its complement. All 0 for an unused unit."""
    contained: BitsetArray
    """[unit, side]: the bitset of rows contained in the unit (side 0) or its complement (side 1)."""
    cover_counts: Int16Array
    """[function, row]: how many of the function's literals contain the on-set row."""
    uncovered: BitsetArray
    """[function]: the bitset of on-set rows that no literal contains (false negatives)."""
    false_positive_counts: Integers
    """[unit]: how many off-set rows it overlaps, summed over the functions that read it."""
    penalty: Int16Array
    """[function, row]: the weight of an error there. It is incremented at local minima (breakout method)."""
    low: Int16Array
    high: Int16Array
    """Scratch: one unit's minimum and maximum sum on each row."""


def pack_row_bitsets(flags: NDArray[np.bool_]) -> BitsetArray:
    """Pack the last axis of the 2-D array `flags` into 64-bit words, least significant bit first."""
    padded = np.pad(flags, ((0, 0), (0, -flags.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view("<u8")


def create_empty_cover(variables: Int16Array, targets: Int16Array, capacity: int) -> Cover:
    """Return a cover with `capacity` unused units.

    `variables` is [variable, row] and `targets` is [function, row]. Both are 1, -1, or 0 for a don't-care.
    """
    on_set, row_count = pack_row_bitsets(targets > 0), targets.shape[1]
    return Cover(
        np.ascontiguousarray(variables > 0, Int16),
        np.ascontiguousarray(variables >= 0, Int16),
        np.ascontiguousarray(targets, Int16),
        on_set,
        pack_row_bitsets(targets < 0),
        weights=np.zeros((capacity, len(variables) + 1), Int16),
        links=np.zeros((capacity, len(targets)), Int16),
        contained=np.zeros((capacity, 2, on_set.shape[1]), np.uint64),
        cover_counts=np.zeros(targets.shape, Int16),
        uncovered=on_set.copy(),
        false_positive_counts=np.zeros(capacity, np.int64),
        penalty=np.ones(targets.shape, Int16),
        low=np.zeros(row_count, Int16),
        high=np.zeros(row_count, Int16),
    )


@subroutine
def count_set_bits(word: np.uint64) -> int:
    """Return the population count of `word`. LLVM compiles this loop to one instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count


@subroutine
def find_lowest_set_bit(word: np.uint64) -> int:
    """Return the index of the least significant set bit of `word`."""
    return count_set_bits(~word & (word - np.uint64(1)))


@subroutine
def contains_row(rows: BitsetArray, row: int) -> bool:
    """Return whether the bitset `rows` contains `row`."""
    return bool((rows[row >> 6] >> np.uint64(row & 63)) & np.uint64(1))


@subroutine
def get_link_side(link: int) -> int:
    """Return the side of `Cover.contained` for `link`: 0 for the unit, 1 for its complement."""
    return 1 if link < 0 else 0


@subroutine
def compute_sum_bounds(
    cube_min: Int16Array, cube_max: Int16Array, weights: Int16Array, low: Int16Array, high: Int16Array
) -> None:
    """Write to `low` and `high` the bounds of `weights` . (x, 1) for x from `cube_min` to `cube_max`."""
    for row in range(len(low)):
        low[row] = high[row] = weights[-1]
    for variable in range(len(cube_min)):
        weight = weights[variable]
        if weight > 0:
            for row in range(len(low)):
                low[row] += Int16(weight * cube_min[variable, row])
                high[row] += Int16(weight * cube_max[variable, row])
        elif weight < 0:
            for row in range(len(low)):
                low[row] += Int16(weight * cube_max[variable, row])
                high[row] += Int16(weight * cube_min[variable, row])


@subroutine
def update_coverage(cover: Cover, unit: int) -> None:
    """Recompute which rows of `cover` are contained in `unit` and in its complement."""
    low, high, contained = cover.low, cover.high, cover.contained
    compute_sum_bounds(cover.cube_min, cover.cube_max, cover.weights[unit], low, high)
    for word in range(contained.shape[2]):
        unit_rows = complement_rows = np.uint64(0)
        for bit in range(min(64, len(low) - 64 * word)):
            unit_rows |= np.uint64(low[64 * word + bit] >= 0) << np.uint64(bit)
            complement_rows |= np.uint64(high[64 * word + bit] < 0) << np.uint64(bit)
        contained[unit, 0, word], contained[unit, 1, word] = unit_rows, complement_rows


@subroutine
def count_false_positives(
    contained: BitsetArray, off_set: BitsetArray, unit: int, side: int, function: int, max_count: int
) -> int:
    """Count the rows in the `off_set` of `function` that the literal (`unit`, `side`) overlaps.

    `contained` is `Cover.contained`. Counting stops as soon as the count exceeds `max_count`.
    """
    total = 0
    for word in range(off_set.shape[1]):
        total += count_set_bits(off_set[function, word] & ~contained[unit, 1 - side, word])
        if total > max_count:
            break
    return total


@subroutine
def set_link(cover: Cover, unit: int, function: int, link: int) -> None:
    """Set the `link` (1, -1 or 0) from `unit` to `function`, and update the counts of `cover`."""
    contained, on_set, cover_counts, uncovered = (
        cover.contained,
        cover.on_set,
        cover.cover_counts,
        cover.uncovered,
    )
    for change, literal in ((-1, to_int64(cover.links[unit, function])), (1, link)):
        if literal:
            side = get_link_side(literal)
            cover.false_positive_counts[unit] += change * count_false_positives(
                contained, cover.off_set, unit, side, function, len(cover.low)
            )
            for word in range(on_set.shape[1]):
                rows = contained[unit, side, word] & on_set[function, word]
                while rows:
                    bit = find_lowest_set_bit(rows)
                    mask = np.uint64(1) << np.uint64(bit)
                    rows ^= mask
                    cover_counts[function, 64 * word + bit] += change
                    if cover_counts[function, 64 * word + bit] == (change > 0):
                        uncovered[function, word] ^= mask
    cover.links[unit, function] = link


@subroutine
def set_unit(cover: Cover, unit: int, weights: Int16Array, links: Int16Array) -> None:
    """Replace the `weights` and `links` of `unit`. `links` must not be a view of `cover.links`."""
    for function in range(len(links)):
        if cover.links[unit, function]:
            set_link(cover, unit, function, to_int64(0))
    for variable in range(len(weights)):
        cover.weights[unit, variable] = weights[variable]
    update_coverage(cover, unit)
    for function in range(len(links)):
        if links[function]:
            set_link(cover, unit, function, to_int64(links[function]))


@subroutine
def compute_on_set_penalty(cover: Cover, unit: int, side: int, function: int, cover_count: int) -> int:
    """Sum the penalties of the on-set rows of `function` that the literal (`unit`, `side`) contains.

    Only rows that exactly `cover_count` literals of `cover` contain are included.
    """
    total, on_set, contained = 0, cover.on_set, cover.contained
    for word in range(on_set.shape[1]):
        rows = contained[unit, side, word] & on_set[function, word]
        while rows:
            row = 64 * word + find_lowest_set_bit(rows)
            rows &= rows - np.uint64(1)
            if cover.cover_counts[function, row] == cover_count:
                total += cover.penalty[function, row]
    return total


@subroutine
def compute_off_set_penalty(cover: Cover, unit: int, side: int, function: int) -> int:
    """Sum the penalties in `cover` of the off-set rows of `function` that (`unit`, `side`) overlaps."""
    total, off_set, contained = 0, cover.off_set, cover.contained
    for word in range(off_set.shape[1]):
        rows = off_set[function, word] & ~contained[unit, 1 - side, word]
        while rows:
            total += cover.penalty[function, 64 * word + find_lowest_set_bit(rows)]
            rows &= rows - np.uint64(1)
    return total


@subroutine
def remove_redundant_links(cover: Cover, unit: int) -> int:
    """Remove the redundant links of `unit` in `cover`, and return the penalty of the rows that need it."""
    total = 0
    for function in range(cover.links.shape[1]):
        if cover.links[unit, function]:
            on_set_penalty = compute_on_set_penalty(
                cover, unit, get_link_side(cover.links[unit, function]), function, to_int64(1)
            )
            if not on_set_penalty:
                set_link(cover, unit, function, to_int64(0))
            total += on_set_penalty
    return total
