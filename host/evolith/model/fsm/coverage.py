"""The pairs of a state and an input that a machine leaves unspecified."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache

from evolith.model.fsm.machine import Machine
from evolith.model.fsm.transitions import ANY, Transition

Cube = tuple[tuple[int, int], ...]
"""The ports that a transition fixes, with their values."""

# Counting a union of overlapping cubes can take exponential time. This limits it to about two seconds.
_MAX_WORK = 8_000_000
_MAX_SPLITS_PER_LITERAL = 2
_MAX_WORK_PER_SPLIT = 32


class _WorkLimitError(Exception):
    pass


def get_cubes(transitions: Sequence[Transition]) -> frozenset[Cube]:
    """Return the input cubes of `transitions`."""
    return frozenset(tuple(pair for pair in enumerate(t.inputs) if pair[1] != ANY) for t in transitions)


def _group_by_value(cubes: frozenset[Cube], port: int) -> dict[int, list[Cube]]:
    """Return `cubes` without `port`, grouped by their value for it, or under ANY if they have none."""
    groups: defaultdict[int, list[Cube]] = defaultdict(list)
    for cube in cubes:
        groups[dict(cube).get(port, ANY)].append(tuple(pair for pair in cube if pair[0] != port))
    return groups


def iterate_unspecified(machine: Machine, state: int) -> Iterator[Cube | None]:
    """Yield disjoint cubes of the inputs that no transition of `machine` matches in `state`.

    There may be exponentially many, so the work is limited in proportion to the transitions' size. A final
    None means that the limit was reached and the result is incomplete.
    """
    specified = get_cubes(machine.outgoing_transitions[state])
    max_split_count = _MAX_SPLITS_PER_LITERAL * (sum(map(len, specified)) + 1)
    pending: list[tuple[Cube, frozenset[Cube]]] = [((), specified)]
    split_count = work = 0
    while pending:
        prefix, cubes = pending.pop()
        if not cubes:
            yield prefix
        elif () not in cubes:
            port_counts = Counter(port for cube in cubes for port, _ in cube)
            port = max(sorted(port_counts), key=port_counts.__getitem__)
            groups = _group_by_value(cubes, port)
            shared = frozenset(groups.pop(ANY, ()))
            split_count, work = split_count + 1, work + port_counts.total() + len(groups) * len(shared)
            if split_count > max_split_count or work > _MAX_WORK_PER_SPLIT * max_split_count:
                yield None
                return
            # Values that no cube fixes are popped first: they are the most likely to be unmatched.
            pending += [((*prefix, (port, v)), shared.union(group)) for v, group in sorted(groups.items())]
            free_values = (
                value for value in reversed(range(machine.inputs[port].value_count)) if value not in groups
            )
            pending += [((*prefix, (port, value)), shared) for value in free_values]


def count_unspecified(machine: Machine) -> int | None:
    """Return the number of unspecified pairs of `machine`, or None if counting exceeds the work limit."""
    sizes = [port.value_count for port in machine.inputs]
    work = 0

    @cache
    def compute_uncovered_fraction(cubes: frozenset[Cube]) -> Fraction:
        """Split only on ports that one of `cubes` fixes, so that wide machines are not enumerated."""
        nonlocal work
        if not cubes or () in cubes:
            return Fraction(not cubes)
        if len(cubes) == 1:
            return 1 - Fraction(1, math.prod(sizes[port] for cube in cubes for port, _ in cube))
        port_counts = Counter(port for cube in cubes for port, _ in cube)
        work += port_counts.total() + 50
        if work > _MAX_WORK:
            raise _WorkLimitError
        split_port = max(sorted(port_counts), key=port_counts.__getitem__)
        groups = _group_by_value(cubes, split_port)
        shared = frozenset(groups.pop(ANY, ()))
        free_value_count = sizes[split_port] - len(groups)
        fixed_total = sum(compute_uncovered_fraction(shared.union(group)) for group in groups.values())
        return Fraction(
            fixed_total + (free_value_count and free_value_count * compute_uncovered_fraction(shared)),
            sizes[split_port],
        )

    states = map(get_cubes, machine.outgoing_transitions)
    try:
        return int(sum(map(compute_uncovered_fraction, states)) * math.prod(sizes))
    except _WorkLimitError:
        return None
