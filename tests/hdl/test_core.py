"""`Core` as an Amaranth component. The benches in tests/sim check its results in bulk."""

import pytest
from amaranth import ClockDomain, Module
from amaranth.sim import Simulator

from evolith.errors import InputError
from evolith.model import Interpreter, Operation, interpret_requests
from evolith.model.stimulus import generate_stress_requests
from evolith_hdl import Core, cost
from support.hdl_models import UNITS, build_moving_average, build_small_threshold_machine, layered_model

INPUTS = [1200, -3400]


def run_testbench(core, testbench):
    m = Module()
    m.domains.sync = domain = ClockDomain()
    m.submodules.core = core

    async def run_with_reset(context):
        await testbench(context, domain.rst)

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(run_with_reset)
    simulator.run()


def offer_step(context, core):
    context.set(core.request.payload, {"operation": Operation.STEP, "values": {"inputs": INPUTS}})
    context.set(core.request.valid, 1)


@pytest.mark.parametrize("optimize", ["size", "speed"])
def test_stated_latency_matches_simulation(optimize):
    model = layered_model("gaussian", 2, 2, inputs=2)
    core = Core(model, optimize)
    assert cost.measure(model, optimize).instructions == core.latency

    async def testbench(context, _):
        offer_step(context, core)
        await context.tick().repeat(core.latency - 1)
        assert not context.get(core.reply.valid)
        await context.tick()
        assert context.get(core.reply.valid)
        assert (
            context.get(core.reply.payload.outputs[0]) == Interpreter(model.program).step(INPUTS).outputs[0]
        )

    run_testbench(core, testbench)


async def exchange_one_clock(context, core, steps):
    """Run one clock with the first of `steps` valid. Return the accepted reply, if any."""
    context.set(core.request.valid, bool(steps))
    if steps:
        context.set(
            core.request.payload, {"operation": Operation.STEP, "values": {"inputs": steps[0].values}}
        )
    sampled = core.request.ready, core.reply.valid & core.reply.ready, core.reply.payload
    *_, taken, replied, reply = await context.tick().sample(*sampled)
    del steps[:taken]
    return replied and (tuple(reply.outputs), reply.status, tuple(reply.state))


def measure_reply_clocks(model, optimize):
    """Send steps back to back, check each reply, and return the clock of each."""
    core, clocks = Core(model, optimize), []
    steps = [
        request for request in generate_stress_requests(model, 12) if request.operation == Operation.STEP
    ]
    expected = interpret_requests(model.program, steps)

    async def testbench(context, _):
        context.set(core.reply.ready, 1)
        # The small core first writes its initial state.
        await context.tick().repeat(core.max_request_clocks)
        for clock in range(len(steps) * core.interval + core.latency):
            if reply := await exchange_one_clock(context, core, steps):
                assert reply == expected[len(clocks)]
                clocks.append(clock)

    run_testbench(core, testbench)
    assert clocks == [core.latency + step * core.interval for step in range(len(expected))]
    return clocks


@pytest.mark.parametrize(
    "model", [layered_model("mixed", 3, 1, inputs=2), build_moving_average()], ids=["table", "lags"]
)
def test_fast_core_without_feedback_accepts_one_step_per_clock(model):
    clocks = measure_reply_clocks(model, "speed")
    assert clocks[-1] - clocks[0] == len(clocks) - 1


@pytest.mark.parametrize("optimize", ["size", "speed"])
def test_core_with_feedback_accepts_steps_at_stated_interval(optimize):
    clocks = measure_reply_clocks(layered_model("relu", 1, 2, inputs=2, lags=2, fan_in=4), optimize)
    assert clocks[1] - clocks[0] > 1


@pytest.mark.parametrize("optimize", ["size", "speed"])
def test_state_machine_accepts_one_transition_per_clock(vending, optimize):
    assert measure_reply_clocks(vending, optimize) == list(range(1, 13))


@pytest.mark.parametrize(
    "model", [build_moving_average(), build_small_threshold_machine()], ids=["fast", "machine"]
)
def test_back_pressure_blocks_requests_without_losing_replies(model):
    core, replies = Core(model, "speed"), []
    steps = [
        request for request in generate_stress_requests(model, 40) if request.operation == Operation.STEP
    ]
    expected = [reply.outputs for reply in interpret_requests(model.program, steps)]

    async def testbench(context, _):
        for clock in range(120):
            context.set(core.reply.ready, clock >= 60)
            if reply := await exchange_one_clock(context, core, steps):
                replies.append(reply[0])
            assert steps or clock > 60

    run_testbench(core, testbench)
    assert replies == expected


def test_invalid_optimize_mode_raises_input_error():
    with pytest.raises(InputError, match="size or speed"):
        cost.measure(build_moving_average(), "fast")


@pytest.mark.parametrize("optimize", ["size", "speed"])
def test_one_clock_reset_restores_initial_state(optimize):
    model = layered_model("relu", 1, 8, inputs=2, lags=2, fan_in=4)
    core, expected = Core(model, optimize), Interpreter(model.program).step(INPUTS)

    async def testbench(context, reset):
        offer_step(context, core)
        context.set(core.reply.ready, 1)
        for clocks in range(1, core.latency, 3):
            await context.tick().repeat(clocks)
            context.set(reset, 1)
            await context.tick()
            context.set(reset, 0)
            [reply] = await context.tick().sample(core.reply.payload).until(core.reply.valid)
            assert (tuple(reply.outputs), reply.status) == expected[:2]

    run_testbench(core, testbench)


@pytest.mark.parametrize("unit", [*UNITS, "mixed"])
@pytest.mark.parametrize(
    ("modules", "units", "fan_in", "lags"), [(1, 1, 1, 0), (3, 4, 3, 0), (4, 8, 3, 24), (8, 24, 1, 0)]
)
def test_small_core_latency_is_bounded_by_multiply_count(unit, modules, units, fan_in, lags):
    model = layered_model(unit, modules, units, fan_in=fan_in, lags=lags)
    assert cost.measure(model, "size").instructions <= 1.3 * model.program.multiply_count + 60
