"""Completes a cover by adding units, and reduces the magnitude of its weights."""

import numpy as np

from evolith.arrays import Integers
from evolith.jit import kernel, subroutine, to_int64
from evolith.subnets.cover import (
    BitsetArray,
    Cover,
    Int16Array,
    contains_row,
    count_false_positives,
    find_lowest_set_bit,
    get_link_side,
    remove_redundant_links,
    set_link,
    set_unit,
    update_coverage,
)

# Greater than 1, so that a later step of ±1 is a small change to the unit's hyperplane.
_INITIAL_WEIGHT = 2


@kernel
def inherit_units(cover: Cover, weights: Int16Array, links: Int16Array) -> None:
    """Copy a parent's `weights` and `links` into `cover`, except links that cause a false positive."""
    for unit in range(len(weights)):
        set_unit(cover, unit, weights[unit], links[unit])
        for function in range(links.shape[1]):
            link = links[unit, function]
            if link and count_false_positives(
                cover.contained, cover.off_set, unit, get_link_side(link), function, to_int64(0)
            ):
                set_link(cover, unit, function, to_int64(0))


@subroutine
def _link_existing_unit(cover: Cover, unit_count: int, function: int, row: int) -> bool:
    """Link a literal that contains `row` and has no false positive. Return whether one exists."""
    contained, off_set = cover.contained, cover.off_set
    word, mask = row >> 6, np.uint64(1) << np.uint64(row & 63)
    for unit in range(unit_count):
        for side in range(2):
            is_candidate = contained[unit, side, word] & mask and not cover.links[unit, function]
            if is_candidate and not count_false_positives(
                contained, off_set, unit, side, function, to_int64(0)
            ):
                set_link(cover, unit, function, 1 - 2 * side)
                return True
    return False


@subroutine
def _expand_cube(cover: Cover, unit: int, row: int, selected_functions: Int16Array) -> None:
    """Set `unit` to the cube of `row`, and drop literals while it avoids the off-sets (espresso's EXPAND)."""
    cube_min, cube_max, weights = cover.cube_min, cover.cube_max, cover.weights[unit]
    # For each row, the number of variables in which it conflicts with the cube, and whether it is off-set.
    distances, is_off_row = cover.low, cover.high
    for other_row in range(len(distances)):
        distances[other_row] = is_off_row[other_row] = 0
    for function in range(len(selected_functions)):
        if selected_functions[function]:
            for other_row in range(len(distances)):
                is_off_row[other_row] |= cover.targets[function, other_row] < 0
    for variable in range(len(cube_min)):
        for other_row in range(len(distances)):
            distances[other_row] += (cube_min[variable, other_row] > cube_max[variable, row]) | (
                cube_max[variable, other_row] < cube_min[variable, row]
            )
    weights[-1] = _INITIAL_WEIGHT // 2
    first_variable, is_reversed = np.random.randint(len(cube_min)), np.random.random() < 0.5
    for offset in range(len(cube_min)):
        variable = (first_variable + (-offset if is_reversed else offset)) % len(cube_min)
        row_min, row_max = cube_min[variable, row], cube_max[variable, row]
        is_required = 0
        for other_row in range(len(distances)):
            differs = (cube_min[variable, other_row] > row_max) | (cube_max[variable, other_row] < row_min)
            is_required |= differs & (distances[other_row] == 1) & is_off_row[other_row]
        weights[variable] = is_required * _INITIAL_WEIGHT * (2 * row_min - 1)
        weights[-1] -= is_required * _INITIAL_WEIGHT * row_min
        if not is_required:
            for other_row in range(len(distances)):
                distances[other_row] -= (cube_min[variable, other_row] > row_max) | (
                    cube_max[variable, other_row] < row_min
                )
    update_coverage(cover, unit)


@kernel
def complete_cover(
    cover: Cover,
    unit_count: int,
    row_order: Integers,
    share_units: bool,
    selected_functions: Int16Array,
    seed: int,
) -> int:
    """Cover each uncovered row in `row_order`, and return the new `unit_count` of `cover`.

    An existing literal is reused if possible. With `share_units`, one new unit covers all functions of a row,
    so at most one unit is added per row. `selected_functions` is scratch, and `seed` seeds the generator.
    """
    np.random.seed(seed)
    for row in row_order:
        for first_function in range(len(selected_functions)):
            if not contains_row(cover.uncovered[first_function], row) or _link_existing_unit(
                cover, unit_count, first_function, row
            ):
                continue
            for function in range(len(selected_functions)):
                selected_functions[function] = function == first_function or (
                    share_units and contains_row(cover.uncovered[function], row)
                )
            _expand_cube(cover, unit_count, row, selected_functions)
            for function in range(len(selected_functions)):
                if selected_functions[function]:
                    set_link(cover, unit_count, function, to_int64(1))
            unit_count += 1
    return unit_count


@subroutine
def _is_exact(cover: Cover, unit: int, required_rows: BitsetArray) -> bool:
    """Return whether each side of `unit` contains its `required_rows`. Call `update_coverage` first."""
    for side in range(2):
        for word in range(required_rows.shape[1]):
            if required_rows[side, word] & ~cover.contained[unit, side, word]:
                return False
    return True


@subroutine
def _compute_required_rows(cover: Cover, unit: int, required_rows: BitsetArray) -> None:
    """Write to `required_rows` the rows that `unit` and its complement must continue to contain."""
    for word in range(required_rows.shape[1]):
        required_rows[0, word] = required_rows[1, word] = 0
    for function in range(len(cover.targets)):
        side = get_link_side(cover.links[unit, function])
        for word in range(required_rows.shape[1] if cover.links[unit, function] else 0):
            required_rows[1 - side, word] |= cover.off_set[function, word]
            rows = cover.contained[unit, side, word] & cover.on_set[function, word]
            while rows:
                bit = find_lowest_set_bit(rows)
                rows &= rows - np.uint64(1)
                required_rows[side, word] |= np.uint64(
                    cover.cover_counts[function, 64 * word + bit] == 1
                ) << np.uint64(bit)


@kernel
def reduce_weights(cover: Cover, links: Int16Array, required_rows: BitsetArray) -> None:
    """Step each weight towards zero while `cover` stays exact, because a zero weight generates no code.

    `links` and `required_rows` are scratch.
    """
    for unit in range(len(cover.weights)):
        if not remove_redundant_links(cover, unit):
            continue
        _compute_required_rows(cover, unit, required_rows)
        for function in range(len(links)):
            links[function] = cover.links[unit, function]
            set_link(cover, unit, function, to_int64(0))
        weights, has_changed = cover.weights[unit], True
        while has_changed:
            has_changed = False
            for attempt in range(2 * (len(weights) - 1)):
                variable, step = attempt >> 1, -np.sign(weights[attempt >> 1])
                if not step:
                    continue
                # Odd attempts also move the bias, so that the sum changes where the variable is 0.
                weights[variable] += step
                weights[-1] -= step * (attempt & 1)
                update_coverage(cover, unit)
                if _is_exact(cover, unit, required_rows):
                    has_changed = True
                else:
                    weights[variable] -= step
                    weights[-1] += step * (attempt & 1)
        set_unit(cover, unit, weights, links)
