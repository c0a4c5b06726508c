"""The commands' results as lines of text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from evolith.report import assessment, formatting

if TYPE_CHECKING:
    from evolith.api.demo import DemoResult
    from evolith.link.verification import VerificationResult
    from evolith.summaries import MachineSummary, ModelSummary, ScoreSummary

_MAX_LISTED_INPUTS = 12


def _format_table(rows: formatting.TableRows) -> Iterator[str]:
    cells = [list(map(formatting.format_cell, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def format_model(summary: ModelSummary, *, list_inputs: bool = True) -> Iterator[str]:
    """Yield the warnings, structure, cost, errors and Pareto front in `summary`.

    With `list_inputs`, the inputs' training ranges are included.
    """
    if summary["warnings"]:
        yield from (f"WARNING: {warning}." for warning in summary["warnings"])
        yield ""
    size = f"{summary['hidden_units']} hidden units, {summary['multiplies']} multiplies"
    yield f"{summary['kind']} model {summary['hash']}: {size}"
    if summary["linear"]:
        yield f"  {assessment.describe_linear_model(summary)}"
    if machine := summary["machine"]:
        yield from _format_machine(machine)
    for number, module in enumerate(summary["modules"], 1):
        name, inputs = module["computes"] or f"module {number}", formatting.format_module_inputs(module)
        yield f"  {name} reads {inputs}: {formatting.format_unit_counts(module['units'])}"
    if summary["combiner"] is not None:
        yield f"  combiner: {formatting.format_unit_counts(summary['combiner'])}"
    if "board" in summary:
        units = formatting.get_cost_units(summary)
        yield (
            f"  on the {summary['board']}: at most {summary['instructions']:,} {units.time} a prediction, "
            f"{summary['flash_bytes']:,} bytes of {units.memory}"
        )
    if timing := summary.get("timing"):
        board = "emulated board" if timing["emulated"] else "board"
        source = f"at the clock of the {board}" if summary["fpga"] else f"by the timer of the {board}"
        yield f"  {timing['step_seconds'] * 1e6:.1f} microseconds a step, {source}"
    yield from (f"  {assessment.describe_monotonicity(proof)}" for proof in summary["monotonicity"])
    if summary.get("accuracy"):
        yield ""
        yield from _format_accuracy(summary)
    if not summary["machine"] and (lines := list(_format_training(summary, list_inputs))):
        yield ""
        yield from lines
    if len(summary["front"]) > 1:
        yield ""
        yield "Pareto front (* is this model; `evolith pick MODEL POINT -o FILE` saves another):"
        yield from _format_table(formatting.build_pareto_table(summary))


def _format_accuracy(summary: ModelSummary) -> Iterator[str]:
    yield f"RMSE on {assessment.describe_held_out_rows(summary)}:"
    yield from _format_table(assessment.build_accuracy_table(summary))
    if file_table := assessment.build_file_table(summary):
        yield ""
        yield from _format_table(file_table)
    if summary["refitted"]:
        yield "  The weights were then refitted with those rows included."


def _format_training(summary: ModelSummary, list_inputs: bool) -> Iterator[str]:
    if sentence := assessment.describe_training_data(summary):
        yield sentence
    if list_inputs and (inputs := [column for column in summary["inputs"] if column["training_range"]]):
        yield from _format_table(formatting.build_training_range_table(inputs[:_MAX_LISTED_INPUTS]))
        if len(inputs) > _MAX_LISTED_INPUTS:
            yield f"  `evolith inspect` lists all {len(inputs):,} inputs."
    yield from assessment.describe_glitches(summary)
    yield from assessment.describe_retention(summary)
    yield from assessment.describe_largest_steps(summary)


def _format_machine(machine: MachineSummary) -> Iterator[str]:
    yield f"  {machine['states']:,} states, starting in {machine['reset_state']}"
    if machine["proved"]:
        yield f"  proved exact on all {machine['transitions']:,} specified transitions"
    else:
        yield f"  THE PROOF FAILS: {machine['counterexample']}"
    unspecified_count, policy = formatting.format_unspecified_count(machine), machine["unspecified"]
    yield f"  unspecified pairs of a state and an input: {unspecified_count} (policy: {policy})"
    yield f"  unused state codes: {machine['unused_state_codes']:,}"


def format_columns(summary: ModelSummary) -> Iterator[str]:
    """Yield a table of the inputs and outputs in `summary`."""
    if formatting.has_only_categorical_columns(summary):
        yield "Ports:"
    else:
        formula = "value = integer * scale + offset"
        if any(column["logarithmic"] for column in summary["inputs"]):
            formula += ", or 2 to that power if logarithmic"
        yield f"Columns ({formula}; values beyond the range are clamped):"
    yield from _format_table(formatting.build_column_table(summary))


def format_score(score: ScoreSummary) -> Iterator[str]:
    """Yield the errors in `score`, and its counts of unspecified and clamped rows."""
    if score["mode"]:
        yield f"Errors{formatting.format_mode_suffix(score['mode'])}:"
    yield from _format_table(formatting.build_score_table(score))
    if file_table := formatting.build_file_score_table(score):
        yield ""
        yield from _format_table(file_table)
    yield from formatting.describe_unspecified(score["unspecified_transitions"])
    yield from formatting.describe_clamping(score["clamped_inputs"], score["clamped_outputs"])


def serialize_verification(result: VerificationResult) -> dict[str, Any]:
    """Return `result` as the object that `--json` prints."""
    mismatch = result.first_mismatch
    return {
        "vectors": result.vectors,
        "mismatches": result.mismatches,
        "first_mismatch": mismatch
        and {
            "vector": mismatch.vector,
            "inputs": mismatch.inputs,
            "host": mismatch.host._asdict(),
            "device": mismatch.device._asdict(),
        },
    }


def format_verification(device_name: str, result: VerificationResult) -> Iterator[str]:
    """Yield the counts in `result` for `device_name`, and any first mismatch."""
    yield f"{device_name}: {result.vectors:,} vectors, {result.mismatches:,} mismatches"
    if result.first_mismatch:
        yield from str(result.first_mismatch).splitlines()


def format_demo(result: DemoResult) -> Iterator[str]:
    """Yield the two models in `result`, and each device's outputs."""
    evaluation = result.regression.evaluation
    yield f"counter3: {result.counter.design.hidden_units} hidden units"
    if evaluation:
        errors = evaluation.accuracy[0]
        cost = f"{evaluation.cost.instructions} Cortex-M0 instructions"
        yield f"mglo-product: {result.regression.program.multiply_count} multiplies, {cost}"
        yield f"  test NRMSE {errors.nrmse:.3g}: RMSE {errors.rmse:.3g}, in floats {errors.float_rmse:.3g}"
    for device_result in result.device_results:
        yield ""
        yield f"Read back from the {device_result.device}:"
        counts = ["".join(map(str, reply.outputs)) for reply in device_result.counter.replies]
        reset_state = "".join(str(register.initial) for register in result.counter.program.registers)
        yield "  " + " → ".join([reset_state, *counts])
        yield from format_verification("  counter3", device_result.counter)
        yield f"  {' '.join(f'{value:.4f}' for value in device_result.predictions[:6])} ..."
        yield from format_verification("  mglo-product", device_result.regression)
    for device_name, cause in result.not_run.items():
        yield ""
        yield f"NOT RUN: the {device_name}. {cause}"
    yield ""
    yield f"saved {', '.join(map(str, result.files))}"
