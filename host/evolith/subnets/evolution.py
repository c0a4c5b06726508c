"""Evolves, lowers and proves the model of a state machine."""

import itertools

import msgspec

from evolith.errors import EvolithError
from evolith.execution import RunOptions
from evolith.model import Model, Provenance
from evolith.model.fsm.machine import Machine
from evolith.model.fsm.tour import generate_transition_tour
from evolith.subnets.encoding import Cubes
from evolith.subnets.lowering import lower_subnets
from evolith.subnets.proof import find_counterexample
from evolith.subnets.search import search_subnets

_MAX_REPLAYED_TERMS = 500_000


def evolve_machine(machine: Machine, provenance: Provenance, run_options: RunOptions) -> Model:
    """Return a proved model of `machine`, with the seed and effort of `provenance`, under `run_options`."""
    cubes = Cubes(machine)
    return prove_model(
        lower_subnets(machine, search_subnets(cubes, provenance, run_options), cubes.state_bits), provenance
    )


def prove_model(model: Model, provenance: Provenance) -> Model:
    """Return `model` with `provenance`, and with the start of a transition tour as its test vectors.

    Raise `EvolithError` if the proof finds a counterexample.
    """
    if counterexample := find_counterexample(model):
        raise EvolithError(f"the evolved network fails its proof: {counterexample}")
    # Loading replays the vectors, so a larger program stores fewer.
    step_count = max(min(_MAX_REPLAYED_TERMS // (10 * model.program.slot_count), 64), 4)
    return msgspec.structs.replace(model, origin=provenance).with_vectors(
        itertools.islice(generate_transition_tour(model), step_count)
    )
