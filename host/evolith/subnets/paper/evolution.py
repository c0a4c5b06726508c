"""Evolves and proves a counter or a small machine with the paper's genetic algorithm: `method="paper"`."""

import itertools

import numpy as np
from scipy.linalg import block_diag

from evolith.arrays import Floats, Integers
from evolith.errors import EvolithError, InputError
from evolith.execution import RunOptions
from evolith.model import Model, Provenance
from evolith.model.fsm.machine import Machine
from evolith.subnets.counter import chain_flip_flops
from evolith.subnets.encoding import Cubes, encode_signed_bits
from evolith.subnets.evolution import prove_model
from evolith.subnets.lowering import lower_layers
from evolith.subnets.paper.genetic import GeneticSettings, Patterns, run_genetic_algorithm

MAX_SUBNETS = 8
MAX_VARIABLES = 6
# The limit on (generations of all runs) * subnets * patterns, at an effort of 1.
_EVALUATION_BUDGET = 6_000_000
_MAX_GENERATIONS = 3_200
_SCALES = (*range(1, 16), *(2**power for power in range(4, 9)))


def evolve_by_paper_method(source: int | Machine, provenance: Provenance, run_options: RunOptions) -> Model:
    """Return a proved model of `source`, which is a machine or the bit count of a counter.

    `provenance` gives the seed and effort, and `run_options` the time limit. Raise `EvolithError` if no run
    is exact.
    """
    if isinstance(source, int):
        if not 1 <= source <= MAX_SUBNETS:
            raise InputError(f"`method='paper'` takes a counter of 1 to {MAX_SUBNETS} bits, got {source}")
        return chain_flip_flops(
            _evolve_exact_subnets(build_counter_patterns(source), provenance, run_options), provenance
        )
    cubes = Cubes(source)
    codes = np.arange(cubes.state_count)
    subnets = _evolve_exact_subnets(_build_machine_patterns(cubes, codes), provenance, run_options)
    outputs = np.array([output[0, -1] for _, output in subnets])
    gates = np.c_[block_diag(*(output[:, :-1] for _, output in subnets)), outputs]
    weights = np.vstack([hidden for hidden, _ in subnets])
    return prove_model(lower_layers(source, codes, weights, gates, cubes.state_bits), provenance)


def build_counter_patterns(bit_count: int) -> Patterns:
    """Return the truth table from (toggle, Q) to (next Q, carry) for each of `bit_count` flip-flops."""
    pairs = list(itertools.product((0, 1), repeat=2))
    return Patterns(np.array(pairs, float), np.array([[(t ^ q, t & q) for t, q in pairs]] * bit_count, float))


def _build_machine_patterns(cubes: Cubes, codes: Integers) -> Patterns:
    """Return one subnet's patterns for each next-state and output bit, on every specified input and state."""
    variables, functions = cubes.encode_variables(codes), cubes.encode_functions(codes)
    if len(variables) > MAX_VARIABLES or len(functions) > MAX_SUBNETS:
        raise InputError(
            f"`method='paper'` takes at most {MAX_VARIABLES} bits of input and state and {MAX_SUBNETS} of "
            f"state and output, got {len(variables)} and {len(functions)}; use the default method"
        )
    points = encode_signed_bits(np.arange(1 << len(variables)), len(variables)).T
    is_contained = points @ variables == np.abs(variables).sum(axis=0)
    signed_counts = functions.astype(np.int64) @ is_contained.T
    specified = is_contained.any(axis=1)
    targets = np.where(signed_counts == 0, np.nan, signed_counts > 0)[:, specified, None]
    return Patterns(np.ascontiguousarray(points[specified] > 0, float), np.ascontiguousarray(targets))


def convert_to_threshold_units(
    subnets: list[tuple[Floats, Floats]], patterns: Patterns
) -> list[tuple[Integers, Integers]] | None:
    """Replace the sigmoids of `subnets` with thresholds, and round the weights to integers.

    Each subnet uses the smallest scale at which it is exact on `patterns`. Return None if one has no such
    scale.
    """

    def evaluate_layer(inputs: Floats, units: Integers) -> Floats:
        return np.heaviside(inputs @ units[:, :-1].T + units[:, -1], 1.0)

    exact = []
    for layers, targets in zip(subnets, patterns.targets, strict=True):
        for scale in _SCALES:
            hidden, output = (np.round(layer * scale).astype(np.int64) for layer in layers)
            if not (evaluate_layer(evaluate_layer(patterns.inputs, hidden), output) == 1 - targets).any():
                exact.append((hidden, output))
                break
        else:
            return None
    return exact


def _evolve_exact_subnets(
    patterns: Patterns, provenance: Provenance, run_options: RunOptions
) -> list[tuple[Integers, Integers]]:
    """Run the published algorithm, and restart it with twice the generations until a run is exact."""
    rng, settings, generation_count = np.random.default_rng(provenance.seed), GeneticSettings(), 0
    generation_budget, time_limit = (
        _EVALUATION_BUDGET * provenance.effort / patterns.targets[:, :, 0].size,
        run_options.get_remaining_seconds(),
    )
    with run_options.progress.create_bar("evolving", 1.0) as bar:
        completed_fraction = 0.0
        while completed_fraction < 1 and not run_options.stop.is_set():
            subnets = run_genetic_algorithm(patterns, settings, int(rng.integers(2**63))).subnets
            if exact := convert_to_threshold_units(subnets, patterns):
                return exact
            generation_count, remaining_seconds = (
                generation_count + settings.generations,
                run_options.get_remaining_seconds(),
            )
            settings = settings._replace(generations=min(2 * settings.generations, _MAX_GENERATIONS))
            completed_fraction = (
                generation_count / generation_budget
                if remaining_seconds is None
                else 1 - remaining_seconds / (time_limit or 1)
            )
            bar.update(0.999 * min(completed_fraction, 1) - bar.n)
    raise EvolithError(
        f"the paper's genetic algorithm reached no exact network in {generation_count:,} generations; "
        "try a higher `effort`, or the default method, which is always exact"
    )
