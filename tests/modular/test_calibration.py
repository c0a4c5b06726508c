"""`monotonic` and `metric="max-error"`, from the training step to compiled C."""

import threading

import msgspec
import numpy as np
import pytest

import evolith
from evolith.errors import InputError
from evolith.model import Sum
from evolith.model.interpreter import Operation, Request, interpret_requests
from evolith.model.monotonicity import prove_monotonicity
from evolith.model.sweeps import evaluate_slots
from evolith.modular.minimax import minimize_largest_error
from evolith.modular.monotonic import WeightConstraints, is_feasible
from evolith.modular.samples import ForwardPass, Objective, Samples
from evolith.modular.training import Hyperparameters, Trainer
from evolith.network.graph import CONSTANT_SIGNAL, CURVE, KNOT, LINEAR, RAMP, Network
from support.c_devices import run_host_c
from support.logs import generate_tank_log

DIRECTIONS = {"a": "increasing", "d": "decreasing"}


def evolve_table(table, **options):
    """Test rows replace cross-validation, which would repeat the search for each fold."""
    test = {name: (values[:10] + values[1:11]) / 2 for name, values in table.items()}
    return evolith.evolve(table, target="y", test=test, **{"workers": 1, "seed": 1, "effort": 0.04} | options)


def generate_table(row_count, seed, noise=0.05):
    """The target is flat in half the range of `a`, where an unconstrained fit has reversals."""
    rng = np.random.default_rng(seed)
    a, b, c, d = rng.uniform(-1, 1, (4, row_count))
    y = np.maximum(a, 0) ** 2 * (1.5 + b) + np.sin(3 * c) / 2 - np.tanh(3 * d + c) / 2
    return {"a": a, "b": b, "c": c, "d": d, "y": y + rng.normal(0, noise, row_count)}


def count_reversals(model):
    rng, count = np.random.default_rng(0), 0
    for index, sign in ((0, 1), (3, -1)):
        inputs = [rng.integers(*column.limits, 8) for column in model.inputs]
        inputs[index] = np.arange(-(2**15), 2**15)[:, None]
        outputs = evaluate_slots(model.program, inputs)[model.program.outputs[0]] + 0 * inputs[index]
        count += np.count_nonzero(sign * np.diff(outputs, axis=0) < 0)
    return count


def assert_front_is_proved(model):
    for point in range(len(model.front)):
        failures = [result.failure for result in prove_monotonicity(model.pick(point + 1))]
        assert failures == [None] * len(model.origin.monotonic) != []


def compute_fresh_rmse(model):
    fresh = generate_table(2_000, seed=9, noise=0)
    return np.sqrt(np.mean((model.predict(fresh) - fresh["y"]) ** 2))


@pytest.fixture(scope="module")
def unconstrained_model():
    return evolve_table(generate_table(400, seed=0))


def test_table_with_four_inputs_is_monotonic_and_accurate(unconstrained_model):
    model = evolve_table(generate_table(400, seed=0), monotonic=DIRECTIONS)
    assert_front_is_proved(model)
    assert count_reversals(model) == 0 < count_reversals(unconstrained_model)
    assert compute_fresh_rmse(model) < 0.05


@pytest.mark.parametrize("row_count", [30, 400])
def test_adapting_unconstrained_model_makes_it_monotonic(unconstrained_model, row_count):
    model = evolve_table(generate_table(row_count, seed=1), monotonic=DIRECTIONS, adapt=unconstrained_model)
    assert_front_is_proved(model)
    assert count_reversals(model) == 0
    assert compute_fresh_rmse(model) < 0.3


@pytest.mark.parametrize("is_stopped", [False, True])
def test_direction_holds_against_the_data(is_stopped):
    stop, x = threading.Event(), np.random.default_rng(0).uniform(0, 1, 100)
    if is_stopped:
        stop.set()
    model = evolve_table({"x": x, "y": 3 * x}, monotonic={"x": "decreasing"}, stop=stop)
    assert_front_is_proved(model)
    assert np.ptp(model.predict(x)) < 0.01


def test_candidates_that_fail_the_proof_are_dropped(monkeypatch):
    monkeypatch.setattr(WeightConstraints, "is_satisfied", lambda *_: True)
    x = np.random.default_rng(0).uniform(0, 1, 100)
    assert_front_is_proved(evolve_table({"x": x, "y": np.sin(5 * x)}, monotonic={"x": "increasing"}))


def test_series_is_refused():
    log = generate_tank_log(200)
    *inputs, target = log
    with pytest.raises(InputError, match=r"`monotonic` is proved only for a table.*`lags=2`"):
        evolith.evolve(log, target=target, lags=2, monotonic={inputs[-1]: "increasing"})


def compute_resistance(celsius):
    return 10_000 * np.exp(3_950 * (1 / (celsius + 273.15) - 1 / 298.15))


@pytest.fixture(scope="module")
def thermistor_model():
    celsius = np.arange(-30.0, 121, 5)
    table = {"x": compute_resistance(celsius), "y": celsius}
    return evolve_table(table, monotonic={"x": "decreasing"}, effort=0.5, max_instructions=150)


def test_monotonic_thermistor_is_accurate(thermistor_model):
    celsius = np.linspace(-30, 120, 2_000)
    assert np.abs(thermistor_model.predict(compute_resistance(celsius)) - celsius).max() < 0.1


def test_sweep_of_all_codes_has_no_reversal_in_interpreter_and_c(thermistor_model, tmp_path):
    requests = [Request(Operation.STEP, (code,)) for code in range(-(2**15), 2**15)]
    replies = interpret_requests(thermistor_model.program, requests)
    assert run_host_c(thermistor_model, requests, "speed", tmp_path) == replies
    steps = np.diff([reply.outputs[0] for reply in replies])
    assert steps.min() < steps.max() == 0


def test_negated_weight_fails_the_proof(thermistor_model):
    replace, stages = msgspec.structs.replace, list(thermistor_model.program.stages)
    index = max(index for index, stage in enumerate(stages) if isinstance(stage, Sum))
    (row,) = stages[index].rows
    negated = replace(row, weights=tuple(-weight for weight in row.weights), bias=-row.bias)
    stages[index] = replace(stages[index], rows=(negated,))
    changed = replace(thermistor_model, program=replace(thermistor_model.program, stages=tuple(stages)))
    assert "'y' rises from" in prove_monotonicity(changed)[0].failure


def build_samples(features, targets, **options):
    return Samples(np.float32([np.ones_like(targets), *features]), np.float32([targets]), **options)


def test_curve_may_have_negative_ramp_but_no_negative_slope():
    x, directions = np.linspace(-2, 2, 200), np.array([0, 1])
    network = Network.create_constant(1, 1)
    outputs = network.outputs
    network, (knot,) = network.with_nodes(KNOT, RAMP)
    network, (curve,) = network.with_nodes(CURVE, LINEAR)
    network = network.with_edges([1, CONSTANT_SIGNAL], knot, [2.0, 0.0]).with_edges(
        [1, knot], curve, [1.0, 0.0]
    )
    network = network.with_edges(curve, outputs, 1.0).canonicalize_graph()

    def fit_curve(inner_slope, objective):
        samples = build_samples([x], x + (inner_slope - 1) * np.clip(x, -0.5, 0.5), objective=objective)
        fit = Trainer(samples).train_with_evidence_updates(network, Hyperparameters.create_default(), 3)
        predictions = fit.forward_pass.predictions[0]
        return is_feasible(fit.network, directions), (predictions[110] - predictions[90]) / (x[110] - x[90])

    assert fit_curve(0.2, Objective(directions=directions)) == (True, pytest.approx(0.2, abs=0.01))
    assert fit_curve(-0.3, Objective(directions=directions)) == (True, pytest.approx(0, abs=0.001))
    assert fit_curve(-0.3, Objective()) == (False, pytest.approx(-0.3, abs=0.01))


def fit_lines(x, y):
    """Return the predictions of the least-squares line and of the line for the largest error."""
    samples, network = build_samples([x], y), Network.create_constant(1, 1)
    network = network.with_edges(1, network.outputs, 0.0).canonicalize_graph()
    fit = Trainer(samples).train_with_evidence_updates(network, Hyperparameters.create_default(), 2)
    refitted = minimize_largest_error(fit.network, fit.hyperparameters, samples)
    return fit.forward_pass.predictions[0], ForwardPass(refitted, samples).predictions[0]


def test_line_through_parabola_approaches_chebyshev_error():
    x = np.linspace(-1, 1, 400)
    errors = [np.abs(predictions - x**2).max() for predictions in fit_lines(x, x**2)]
    assert errors == [pytest.approx(2 / 3, abs=0.01), pytest.approx(0.5, abs=0.04)]


@pytest.mark.parametrize("copy_count", [1, 3])
def test_largest_error_fit_does_not_follow_noise(copy_count, rng):
    x = np.tile(rng.uniform(-1, 1, 500), copy_count)
    noise = np.tile(np.append(rng.normal(0, 0.1, 499), 1.0), copy_count)
    # An exact minimax line would move about 0.35 towards the last row.
    assert np.abs(fit_lines(x, x + noise)[1] - x).max() < 0.05


def test_max_error_metric_lowers_worst_fresh_error(rng):
    x = rng.uniform(0, 1, 400)
    table, fresh = {"x": x, "y": np.exp(x) + rng.normal(0, 1e-4, 400)}, np.linspace(x.min(), x.max(), 2_000)
    rmse_error, max_error = (
        np.abs(evolve_table(table, metric=metric, max_instructions=45).predict(fresh) - np.exp(fresh)).max()
        for metric in ("rmse", "max-error")
    )
    assert max_error < 0.8 * rmse_error
