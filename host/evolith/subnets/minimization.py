"""Local search for a smaller cover: delete a unit, then repair the errors by unit steps in other weights."""

from typing import NamedTuple

import numpy as np

from evolith.arrays import Integers
from evolith.jit import inlined, kernel, subroutine, to_int64
from evolith.subnets.cover import (
    MAX_WEIGHT,
    BitsetArray,
    Cover,
    Int16,
    Int16Array,
    compute_off_set_penalty,
    compute_on_set_penalty,
    compute_sum_bounds,
    count_false_positives,
    find_lowest_set_bit,
    get_link_side,
    remove_redundant_links,
    set_link,
    set_unit,
)

_CANDIDATE_COUNT = 3
_MAX_DESCENT_STEPS = 6
_MAX_PENALTY = 200
_PENALTY_DECAY_INTERVAL = 500
_NO_MOVE = 1 << 30


class Workspace(NamedTuple):
    """The scratch arrays of `minimize_cover`, because compiled code cannot allocate."""

    miss_penalties: Int16Array
    """[row]: the penalty if the literal being refitted does not contain the row."""
    overlap_penalties: Int16Array
    """[row]: the penalty if it overlaps the row."""
    trial_weights: Int16Array
    best_weights: Int16Array
    links: Int16Array
    saved_weights: Int16Array
    saved_links: Int16Array
    """The last exact cover."""
    is_changed: Int16Array
    """[unit]: whether it may differ from the last exact cover."""
    deletion_counts: Integers
    candidates: Integers
    """[rank]: the distance and the index of the literals nearest to an uncovered row."""


def create_workspace(cover: Cover) -> Workspace:
    """Allocate the scratch arrays for `cover`, with `cover` as the last exact cover."""
    return Workspace(
        miss_penalties=np.zeros_like(cover.low),
        overlap_penalties=np.zeros_like(cover.low),
        trial_weights=np.zeros_like(cover.weights[0]),
        best_weights=np.zeros_like(cover.weights[0]),
        links=np.zeros_like(cover.links[0]),
        saved_weights=cover.weights.copy(),
        saved_links=cover.links.copy(),
        is_changed=np.zeros(len(cover.weights), Int16),
        deletion_counts=np.zeros(len(cover.weights), np.int64),
        candidates=np.zeros((_CANDIDATE_COUNT, 2), np.int64),
    )


@subroutine
def _sample_row(rows: BitsetArray, excluded: BitsetArray) -> int:
    """Return a uniformly random member of `rows` that is not in `excluded` (reservoir sampling), or -1."""
    selected, seen_count = -1, 0
    for word in range(len(rows)):
        remaining = rows[word] & ~excluded[word]
        while remaining:
            seen_count += 1
            if np.random.random() * seen_count < 1:
                selected = 64 * word + find_lowest_set_bit(remaining)
            remaining &= remaining - np.uint64(1)
    return selected


@subroutine
def _step_weight(cover: Cover, workspace: Workspace, row: int, is_raising: int, cost: int) -> int:
    """Apply the best step of ±1 to the trial weights, and return the new cost.

    With `is_raising`, the step adds 1 to the minimum sum on `row`. Otherwise it subtracts 1 on some other
    rows, and is applied only if it reduces `cost`.
    """
    cube_min, cube_max, low, high = cover.cube_min, cover.cube_max, cover.low, cover.high
    miss_penalties, overlap_penalties, weights = (
        workspace.miss_penalties,
        workspace.overlap_penalties,
        workspace.trial_weights,
    )
    best, choice = (_NO_MOVE if is_raising else 64 * cost), (-1, 0, 0)
    for variable in range(len(cube_min)):
        weight = weights[variable]
        if cube_min[variable, row] != cube_max[variable, row] and (not weight or not is_raising):
            continue
        step = 1 if cube_min[variable, row] or (cube_max[variable, row] and weight < 0) else -1
        bias_shift = Int16((step < 0) if is_raising else -(step > 0))
        if abs(weight + step) > MAX_WEIGHT:
            continue
        low_factors, high_factors = (
            (cube_min[variable], cube_max[variable])
            if 2 * weight + step > 0
            else (cube_max[variable], cube_min[variable])
        )
        total, weight_step = np.int32(0), Int16(step)
        for other_row in range(len(low)):
            miss_cost = miss_penalties[other_row] * (
                Int16(low[other_row] + weight_step * low_factors[other_row] + bias_shift) < 0
            )
            overlap_cost = overlap_penalties[other_row] * (
                Int16(high[other_row] + weight_step * high_factors[other_row] + bias_shift) >= 0
            )
            total = np.int32(total + Int16(miss_cost + overlap_cost))
        # Ties in cost are broken at random, with a bias towards steps that reduce |weight|.
        score = 64 * total + np.random.randint(48) + 16 * (weight * step >= 0)
        if score < best:
            best, choice = score, (variable, step, int(bias_shift))
    if best == _NO_MOVE:
        weights[-1] += 1
        for other_row in range(len(low)):
            low[other_row] += 1
            high[other_row] += 1
        return _compute_cost(low, high, miss_penalties, overlap_penalties)
    variable, step, bias_step = choice
    if variable < 0:
        return cost
    low_factors, high_factors = (
        (cube_min[variable], cube_max[variable])
        if 2 * weights[variable] + step > 0
        else (cube_max[variable], cube_min[variable])
    )
    for other_row in range(len(low)):
        low[other_row] += Int16(step * low_factors[other_row] + bias_step)
        high[other_row] += Int16(step * high_factors[other_row] + bias_step)
    weights[variable] += step
    weights[-1] += bias_step
    return int(best // 64)


@subroutine
def _compute_cost(
    low: Int16Array, high: Int16Array, miss_penalties: Int16Array, overlap_penalties: Int16Array
) -> int:
    total = np.int32(0)
    for row in range(len(low)):
        total = np.int32(
            total + Int16(miss_penalties[row] * (low[row] < 0) + overlap_penalties[row] * (high[row] >= 0))
        )
    return to_int64(total)


@subroutine
def _copy_signed_weights(source: Int16Array, sign: int, result: Int16Array) -> None:
    """Copy `source` to `result`. A `sign` of -1 gives the complement: not (s >= 0) is -s - 1 >= 0."""
    for index in range(len(source)):
        result[index] = sign * source[index]
    result[-1] -= sign < 0


@subroutine
def _refit_literal(cover: Cover, workspace: Workspace, unit: int, sign: int, row: int) -> int:
    """Adjust `unit` (`sign` 1) or its complement (-1) to contain `row`, and return the change in cost.

    The result is in `workspace.trial_weights`; the cover's units do not change.
    """
    low, high, miss_penalties, overlap_penalties = (
        cover.low,
        cover.high,
        workspace.miss_penalties,
        workspace.overlap_penalties,
    )
    targets, cover_counts, penalty = cover.targets, cover.cover_counts, cover.penalty
    _copy_signed_weights(cover.weights[unit], sign, workspace.trial_weights)
    compute_sum_bounds(cover.cube_min, cover.cube_max, workspace.trial_weights, low, high)
    for other_row in range(len(low)):
        miss_penalties[other_row] = overlap_penalties[other_row] = 0
    for function in range(len(targets)):
        link = cover.links[unit, function] * sign
        if link > 0:
            for other_row in range(len(low)):
                is_sole_literal = (targets[function, other_row] > 0) & (
                    cover_counts[function, other_row] == (low[other_row] >= 0)
                )
                miss_penalties[other_row] += Int16(penalty[function, other_row] * is_sole_literal)
                overlap_penalties[other_row] += Int16(
                    penalty[function, other_row] * (targets[function, other_row] < 0)
                )
        elif link < 0:
            for other_row in range(len(low)):
                is_sole_literal = (targets[function, other_row] > 0) & (
                    cover_counts[function, other_row] == (high[other_row] < 0)
                )
                overlap_penalties[other_row] += Int16(penalty[function, other_row] * is_sole_literal)
                miss_penalties[other_row] += Int16(
                    penalty[function, other_row] * (targets[function, other_row] < 0)
                )
    initial_cost = cost = _compute_cost(low, high, miss_penalties, overlap_penalties)
    while low[row] < 0:
        cost = _step_weight(cover, workspace, row, to_int64(1), cost)
    for _ in range(_MAX_DESCENT_STEPS):
        previous, cost = cost, _step_weight(cover, workspace, row, to_int64(0), cost)
        if cost == previous or not cost:
            break
    _copy_signed_weights(workspace.trial_weights, sign, workspace.trial_weights)
    return cost - initial_cost


@inlined
def _apply_weights(cover: Cover, workspace: Workspace, unit: int, weights: Int16Array) -> None:
    for function in range(len(workspace.links)):
        workspace.links[function] = cover.links[unit, function]
    set_unit(cover, unit, weights, workspace.links)
    workspace.is_changed[unit] = 1


@inlined
def _repair_false_positive(cover: Cover, workspace: Workspace, unit: int) -> None:
    """Unlink or refit `unit` for one off-set row that it overlaps, or else raise that row's penalty."""
    function_count = len(cover.targets)
    function = np.random.randint(function_count)
    while not cover.links[unit, function] or not count_false_positives(
        cover.contained,
        cover.off_set,
        unit,
        get_link_side(cover.links[unit, function]),
        function,
        to_int64(0),
    ):
        function = (function + 1) % function_count
    link = to_int64(cover.links[unit, function])
    side = get_link_side(link)
    row = _sample_row(cover.off_set[function], cover.contained[unit, 1 - side])
    unlink_cost = compute_on_set_penalty(cover, unit, side, function, to_int64(1)) - compute_off_set_penalty(
        cover, unit, side, function
    )
    refit_cost = _refit_literal(cover, workspace, unit, -link, row)
    if min(unlink_cost, refit_cost) >= 0:
        cover.penalty[function, row] += cover.penalty[function, row] < _MAX_PENALTY
    elif unlink_cost < refit_cost:
        set_link(cover, unit, function, to_int64(0))
        workspace.is_changed[unit] = 1
    else:
        _apply_weights(cover, workspace, unit, workspace.trial_weights)


@inlined
def _repair_false_negative(
    cover: Cover, workspace: Workspace, unit_count: int, function: int, row: int
) -> None:
    """Refit a literal of `function` that nearly contains `row`, or link another that contains it."""
    weights, links, contained, candidates = cover.weights, cover.links, cover.contained, workspace.candidates
    cube_min, cube_max, off_set = cover.cube_min, cover.cube_max, cover.off_set
    word, mask = row >> 6, np.uint64(1) << np.uint64(row & 63)
    for rank in range(_CANDIDATE_COUNT):
        candidates[rank, 0] = _NO_MOVE
    best, selected, new_link = 0, to_int64(-1), to_int64(0)
    max_false_positives = to_int64(cover.penalty[function, row])
    for unit in range(unit_count):
        link = links[unit, function]
        if link:
            min_sum = link * weights[unit, -1] - (link < 0)
            for variable in range(len(cube_min)):
                weight = link * weights[unit, variable]
                min_sum += weight * (cube_min[variable, row] if weight > 0 else cube_max[variable, row])
            distance, candidate = -16 * min_sum + np.random.randint(64), unit
            for rank in range(_CANDIDATE_COUNT):
                if distance < candidates[rank, 0]:
                    candidates[rank, 0], distance = distance, candidates[rank, 0]
                    candidates[rank, 1], candidate = candidate, candidates[rank, 1]
        elif (contained[unit, 0, word] | contained[unit, 1, word]) & mask:
            side = 0 if contained[unit, 0, word] & mask else 1
            if (
                count_false_positives(contained, off_set, unit, side, function, max_false_positives)
                <= max_false_positives
            ):
                cost_delta = compute_off_set_penalty(cover, unit, side, function) - compute_on_set_penalty(
                    cover, unit, side, function, to_int64(0)
                )
                if cost_delta < best:
                    best, selected, new_link = cost_delta, unit, 1 - 2 * side
    for rank in range(_CANDIDATE_COUNT):
        if candidates[rank, 0] < _NO_MOVE:
            unit = candidates[rank, 1]
            cost_delta = _refit_literal(cover, workspace, unit, to_int64(links[unit, function]), row)
            if cost_delta < best:
                best, selected, new_link = cost_delta, unit, 0
                _copy_signed_weights(workspace.trial_weights, to_int64(1), workspace.best_weights)
    if selected < 0:
        cover.penalty[function, row] += cover.penalty[function, row] < _MAX_PENALTY
    elif new_link:
        set_link(cover, selected, function, new_link)
        workspace.is_changed[selected] = 1
    else:
        _apply_weights(cover, workspace, selected, workspace.best_weights)


@inlined
def _repair_random_error(cover: Cover, workspace: Workspace, unit_count: int) -> bool:
    """Try to repair one randomly selected error. Return False if the cover is exact."""
    false_positive_unit, function, seen_count = to_int64(-1), to_int64(-1), 0
    for unit in range(unit_count):
        if cover.false_positive_counts[unit]:
            seen_count += 1
            if np.random.random() * seen_count < 1:
                false_positive_unit = unit
    uncovered = cover.uncovered
    for candidate in range(len(uncovered)):
        rows = np.uint64(0)
        for word in range(uncovered.shape[1]):
            rows |= uncovered[candidate, word]
        if rows:
            seen_count += 1
            if np.random.random() * seen_count < 1:
                function = candidate
    if function >= 0:
        _repair_false_negative(
            cover, workspace, unit_count, function, _sample_row(uncovered[function], cover.off_set[function])
        )
    elif false_positive_unit >= 0:
        _repair_false_positive(cover, workspace, false_positive_unit)
    return seen_count > 0


@subroutine
def _delete_unit(cover: Cover, unit: int) -> None:
    """Mark `unit` as unused. It then contains no row, so no function links to it again."""
    for function in range(len(cover.targets)):
        set_link(cover, unit, function, to_int64(0))
    for word in range(cover.contained.shape[2]):
        cover.contained[unit, 0, word] = cover.contained[unit, 1, word] = 0


@kernel
def minimize_cover(
    cover: Cover, workspace: Workspace, unit_count: int, step_count: int, max_repair_steps: int, seed: int
) -> None:
    """Delete units from the first `unit_count` of the exact `cover`, which is exact again on return.

    The search takes about `step_count` steps, with the random `seed`. A deletion is reverted if
    `max_repair_steps` steps do not repair it. `workspace` comes from `create_workspace`.
    """
    np.random.seed(seed)
    while step_count > 0:
        deleted_unit, min_score = to_int64(-1), np.inf
        # Score at most 64 units, because scoring all of a large cover would cost more than the repair.
        for draw in range(min(unit_count, 64)):
            unit = np.random.randint(unit_count) if unit_count > 64 else draw
            on_set_penalty = remove_redundant_links(cover, unit)
            if not on_set_penalty:
                _delete_unit(cover, unit)
            for function in range(len(cover.targets)):
                workspace.saved_links[unit, function] = cover.links[unit, function]
            score = on_set_penalty * (1 + workspace.deletion_counts[unit]) * (1 + np.random.random())
            if 0 < score < min_score:
                deleted_unit, min_score = unit, score
        step_count -= 4
        if deleted_unit < 0:
            continue
        _delete_unit(cover, deleted_unit)
        workspace.is_changed[deleted_unit] = 1
        repair_steps = 0
        has_errors = True
        while has_errors and repair_steps < max_repair_steps:
            has_errors = _repair_random_error(cover, workspace, unit_count)
            repair_steps += 1
            if repair_steps % _PENALTY_DECAY_INTERVAL == 0:
                _decay_penalties(cover.penalty, to_int64(2))
        step_count -= repair_steps
        workspace.deletion_counts[deleted_unit] += 1
        for unit in range(unit_count):
            if workspace.is_changed[unit] and has_errors:
                set_unit(cover, unit, workspace.saved_weights[unit], workspace.saved_links[unit])
            elif workspace.is_changed[unit]:
                _copy_signed_weights(cover.weights[unit], to_int64(1), workspace.saved_weights[unit])
                for function in range(len(cover.targets)):
                    workspace.saved_links[unit, function] = cover.links[unit, function]
            workspace.is_changed[unit] = 0
        _decay_penalties(cover.penalty, to_int64(0))


@subroutine
def _decay_penalties(penalty: Int16Array, shift: int) -> None:
    """Apply p -= (p - 1) >> `shift` to each penalty p. A `shift` of 0 resets it to 1."""
    for function in range(len(penalty)):
        for row in range(penalty.shape[1]):
            penalty[function, row] -= (penalty[function, row] - 1) >> shift
