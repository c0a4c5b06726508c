"""`inspect`: a model's description as plain data."""

from typing import Any

import msgspec
import numpy as np

from evolith.api.sources import PathName, resolve_model
from evolith.model import Column, Design, Evaluation, Model, Program
from evolith.model.fsm.coverage import count_unspecified
from evolith.model.metadata import INTERVAL_COVERAGE
from evolith.model.monotonicity import prove_monotonicity
from evolith.model.sweeps import compute_largest_steps
from evolith.report.assessment import build_warnings
from evolith.summaries import (
    ColumnSummary,
    EvaluationSummary,
    MachineSummary,
    ModelSummary,
    MonotonicitySummary,
    NetworkSummary,
    ParetoPointSummary,
)
from evolith_firmware.boards import BOARDS


def inspect(model: Model | PathName) -> ModelSummary:
    """Return the columns, structure, errors and cost of `model`. Its proofs are repeated."""
    model = resolve_model(model)
    missing = list(model.origin.missing)
    pareto_front: list[ParetoPointSummary] = [
        {
            "point": number,
            "saved": point.hash == model.hash,
            **_summarize_network(point.program, point.design, point.evaluation),
        }
        for number, point in enumerate(model.front, 1)
    ]
    summary: ModelSummary = {
        "warnings": [],
        "kind": model.kind,
        "hash": model.hash,
        "inputs": [_summarize_column(column) for column in model.inputs],
        "outputs": [_summarize_column(column) for column in model.outputs],
        "series": _convert_to_json_types(model.dynamics) if model.dynamics.lags else None,
        "machine": _summarize_machine(model),
        "monotonicity": _summarize_monotonicity(model),
        "largest_steps": [
            {"input": step.input_name, "target": step.output_name, "step": step.size, "at": step.input_value}
            for step in compute_largest_steps(model)
        ],
        "registers": len(model.program.registers),
        **_summarize_network(model.program, model.design, model.evaluation),
        "origin": _convert_to_json_types(model.origin)
        | {"missing": missing if len(missing) > 1 else next(iter(missing), None)},
        "front": pareto_front,
    }
    summary["warnings"] = build_warnings(summary)
    return summary


def _convert_to_json_types(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def _summarize_machine(model: Model) -> MachineSummary | None:
    if model.dynamics.machine is None:
        return None
    from evolith.subnets.proof import find_counterexample

    specification, bit_count = model.dynamics.machine.specification, len(model.program.registers)
    counterexample = find_counterexample(model)
    return {
        "states": len(specification.states),
        "reset_state": specification.states[0],
        "transitions": len(specification.transitions),
        "unspecified": specification.unspecified,
        "unspecified_transitions": count_unspecified(specification),
        "unused_state_codes": 2**bit_count - len(specification.states),
        "codes": {
            name: f"{code:0{bit_count}b}"
            for name, code in zip(specification.states, model.dynamics.machine.codes, strict=True)
        },
        "proved": counterexample is None,
        "counterexample": None if counterexample is None else str(counterexample),
    }


def _summarize_monotonicity(model: Model) -> list[MonotonicitySummary]:
    return [
        {
            "input": result.input_name,
            "direction": result.direction,
            "proved": result.failure is None,
            "failure": result.failure,
        }
        for result in prove_monotonicity(model)
    ]


def _summarize_column(column: Column) -> ColumnSummary:
    low, high = column.decode_codes(np.array(column.limits)).tolist()
    return {
        "name": column.name,
        "scale": column.scale,
        "offset": column.offset,
        "low": low,
        "high": high,
        "categorical": column.is_categorical,
        "symbols": list(column.symbols),
        "logarithmic": column.is_logarithmic,
        "training_range": column.decode_codes(np.array(codes)).tolist()
        if (codes := column.training_range)
        else None,
    }


def _summarize_network(program: Program, design: Design, evaluation: Evaluation | None) -> NetworkSummary:
    return {
        "linear": not (design.hidden_units or program.shows_state) and design.genome is not None,
        "hidden_units": design.hidden_units,
        "multiplies": program.multiply_count,
        "modules": _convert_to_json_types(design.modules),
        "combiner": design.combiner,
        **_summarize_evaluation(evaluation),
    }


def _summarize_evaluation(evaluation: Evaluation | None) -> EvaluationSummary:
    if evaluation is None:
        return {}
    return {
        "board": evaluation.board,
        "optimize": evaluation.optimize,
        "instructions": evaluation.cost.instructions,
        "flash_bytes": evaluation.cost.flash_bytes,
        "fpga": evaluation.board not in BOARDS,
        "held_out": evaluation.held_out,
        "held_out_units": evaluation.held_out_units,
        "folds": evaluation.folds,
        "training_rows": evaluation.training_rows,
        "glitch_rows": evaluation.glitch_rows,
        "interval_coverage": INTERVAL_COVERAGE,
        "accuracy": _convert_to_json_types(evaluation.accuracy),
        "retention": _convert_to_json_types(evaluation.retention),
        "refitted": evaluation.refitted,
        "timing": _convert_to_json_types(evaluation.timing),
    }
