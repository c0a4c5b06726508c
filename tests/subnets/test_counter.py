"""The evolved counter's final integer program, against counter arithmetic that shares no code with it.

The search stops only when its own fitness is perfect, so these tests never assert that fitness.
"""

import random

import msgspec
import numpy as np
import pytest

import evolith
from evolith.model import Interpreter, Sum, Threshold
from evolith.subnets import counter as counter_module
from evolith.subnets.flip_flops import evolve_flip_flops
from evolith.subnets.proof import find_counterexample

replace = msgspec.structs.replace


def encode_count(count, bit_count):
    return tuple(count >> bit & 1 for bit in reversed(range(bit_count)))


def list_mismatches(program, counts):
    """Return each (count, pulse) whose outputs or next state are not (count + pulse) mod 2**bit_count."""
    interpreter, bit_count, mismatches = Interpreter(program), len(program.registers), []
    for count in counts:
        for pulse in (0, 1):
            interpreter.state = list(encode_count(count, bit_count))
            reply = interpreter.step([pulse])
            expected = encode_count((count + pulse) % 2**bit_count, bit_count)
            if (reply.outputs, tuple(interpreter.state), reply.status) != (expected, expected, 0):
                mismatches.append((count, pulse))
    return mismatches


def list_sum_rows(program):
    return [row for stage in program.stages if isinstance(stage, Sum) for row in stage.rows]


def iterate_corrupted_programs(program):
    """Yield a copy of `program` for each weight, with that weight negated."""
    for stage_index, stage in enumerate(program.stages):
        for row_index, row in enumerate(stage.rows if isinstance(stage, Sum) else ()):
            for weight_index in range(len(row.weights)):
                weights, rows, stages = list(row.weights), list(stage.rows), list(program.stages)
                weights[weight_index] *= -1
                rows[row_index] = replace(row, weights=tuple(weights))
                stages[stage_index] = replace(stage, rows=tuple(rows))
                yield stage.name, replace(program, stages=tuple(stages))


@pytest.mark.parametrize(("bit_count", "seed"), [(1, 0), (3, 0), (3, 1), (3, 2), (8, 3)])
def test_saved_program_matches_counter_arithmetic_in_every_state(bit_count, seed, tmp_path):
    evolith.evolve(f"counter{bit_count}", seed=seed, output=tmp_path / "counter.json")
    model = evolith.load(tmp_path / "counter.json")
    assert len(model.program.registers) == bit_count
    assert list_mismatches(model.program, range(2**bit_count)) == []
    pulses = np.tile([0, 1], 2**bit_count)
    counts = model.predict(pulses).reshape(len(pulses), bit_count) @ 2 ** np.arange(bit_count)[::-1]
    np.testing.assert_array_equal(counts, np.cumsum(pulses) % 2**bit_count)


def test_counter_too_wide_for_the_proof_propagates_each_carry():
    model, rng = evolith.evolve("counter40"), random.Random(0)
    assert model.dynamics.machine is None
    counts = [2**length - 1 for length in range(41)] + [rng.getrandbits(40) for _ in range(50)]
    assert list_mismatches(model.program, counts) == []


@pytest.mark.parametrize("seed", range(5))
def test_program_has_two_hidden_units_per_bit_and_weights_within_two(seed):
    model = evolith.evolve("counter3", seed=seed)
    layers = [stage for stage in model.program.stages if isinstance(stage, Threshold)]
    assert [len(layer) for layer in layers if "hidden" in layer.name] == [2, 2, 2]
    assert model.design.hidden_units == 6
    assert all(abs(value) <= 2 for row in list_sum_rows(model.program) for value in (*row.weights, row.bias))


def test_weights_depend_on_the_seed():
    rows = [tuple(list_sum_rows(evolith.evolve("counter3", seed=seed).program)) for seed in (0, 0, 1, 2, 3)]
    assert rows[0] == rows[1]
    assert len(set(rows)) == 4


def test_program_has_the_weights_that_the_genetic_algorithm_returned():
    layers = [layer.tolist() for subnet in evolve_flip_flops(3, 7) for layer in subnet]
    del layers[-1][1]  # The highest bit has no carry.
    expected = [(tuple(filter(None, unit[:-1])), unit[-1]) for layer in layers for unit in layer]
    actual = [(row.weights, row.bias) for row in list_sum_rows(evolith.evolve("counter3", seed=7).program)]
    assert actual == expected


def test_arithmetic_check_and_proof_detect_a_corrupted_weight(counter):
    failing_stages = set()
    for stage_name, program in iterate_corrupted_programs(counter.program):
        has_mismatch = bool(list_mismatches(program, range(8)))
        assert has_mismatch == (find_counterexample(replace(counter, program=program)) is not None)
        if has_mismatch:
            failing_stages.add(stage_name)
    assert failing_stages == {stage.name for stage in counter.program.stages if isinstance(stage, Sum)}


def test_evolve_raises_if_the_search_returns_an_incorrect_subnet(monkeypatch):
    subnets = evolve_flip_flops(3, 0)
    subnets[1][1][0, :-1] *= -1
    monkeypatch.setattr(counter_module, "evolve_flip_flops", lambda *_: subnets)
    with pytest.raises(evolith.EvolithError, match="fails its proof"):
        evolith.evolve("counter3")
