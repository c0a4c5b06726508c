"""A transition tour: requests that cover a machine's reachable transitions and unspecified inputs."""

import itertools
import random
from collections import deque
from collections.abc import Iterator

from evolith.model.fsm.coverage import iterate_unspecified
from evolith.model.fsm.machine import Machine
from evolith.model.fsm.transitions import ANY, MAX_TRANSITIONS, Transition
from evolith.model.interpreter import RESET, Operation, Request
from evolith.model.model import Model


def generate_transition_tour(model: Model) -> Iterator[Request]:
    """Yield a tour of the machine of `model`, starting with a reset. `ANY` inputs are drawn at random."""
    if model.dynamics.machine is None:
        return
    machine, rng = model.dynamics.machine.specification, random.Random(0)
    unvisited = [
        [*group, *_list_holds(machine, state)] for state, group in enumerate(machine.outgoing_transitions)
    ]
    adjacency = [{t.next: t for t in group if t.next != ANY} for group in machine.outgoing_transitions]
    current_state = 0
    yield RESET
    while (
        path := [unvisited[current_state].pop()]
        if unvisited[current_state]
        else _find_shortest_path(current_state, adjacency, unvisited)
    ):
        for transition in path:
            if transition:
                yield Request(Operation.STEP, _draw_inputs(machine, transition, rng))
            current_state = transition.next if transition else ANY
            if current_state == ANY:
                current_state = 0
                yield RESET


def _list_holds(machine: Machine, state: int) -> list[Transition]:
    """Return a self-loop for each unspecified cube of `state`, up to its fraction of `MAX_TRANSITIONS`."""
    if machine.unspecified != "hold":
        return []
    cubes = itertools.islice(iterate_unspecified(machine, state), MAX_TRANSITIONS // len(machine.states))
    ports = range(len(machine.inputs))
    return [
        Transition(state, tuple(values.get(port, ANY) for port in ports), state, ())
        for values in (dict(cube) for cube in cubes if cube is not None)
    ]


def _draw_inputs(machine: Machine, transition: Transition, rng: random.Random) -> tuple[int, ...]:
    pairs = zip(machine.inputs, transition.inputs, strict=True)
    return tuple(rng.randrange(port.value_count) if value == ANY else value for port, value in pairs)


def _find_shortest_path(
    start: int, adjacency: list[dict[int, Transition]], unvisited: list[list[Transition]]
) -> list[Transition | None]:
    """Return the shortest path from `start` to a state with `unvisited` transitions. None is a reset.

    The path is empty if no such state is reachable.
    """
    predecessors: dict[int, tuple[int, Transition | None]] = {start: (start, None)}
    queue = deque([start])
    while queue:
        state = queue.popleft()
        if unvisited[state]:
            path = []
            while state != start:
                state, transition = predecessors[state]
                path.append(transition)
            return path[::-1]
        for neighbour, edge in [*adjacency[state].items(), (0, None)]:
            if neighbour not in predecessors:
                predecessors[neighbour] = (state, edge)
                queue.append(neighbour)
    return []
