"""What the held-out errors of a model mean, in the text that the command line and the report share."""

import math
from typing import TYPE_CHECKING

from evolith.report.formatting import TableRows, format_count, format_mode_suffix, join_names

if TYPE_CHECKING:
    from evolith.summaries import AccuracySummary, ModelSummary, MonotonicitySummary

_BASELINE_TITLES = {
    "mean_rmse": "the mean",
    "previous_rmse": "old model",
    "linear_rmse": "linear model",
    "persistence_rmse": "persistence",
}
_BASELINE_DESCRIPTIONS = {
    "mean_rmse": "predicting the mean",
    "previous_rmse": "the old model",
    "linear_rmse": "a linear model",
    "persistence_rmse": "persistence (the last measurement)",
}
# The bounds on the fraction of the mean's squared error that a model must remove to have learned something.
_MIN_REQUIRED_GAIN, _MAX_REQUIRED_GAIN = 0.04, 0.5
# A saved linear model differs from the linear baseline by pruning and rounding, within these tolerances.
_LINEAR_RMSE_TOLERANCE, _LINEAR_CODE_TOLERANCE = 0.05, 4


def build_warnings(summary: ModelSummary) -> list[str]:
    """Return a sentence for each target in `summary` that was not learned, or on which a baseline wins."""
    unlearned, outperformed = [], []
    for accuracy, output in zip(summary.get("accuracy", []), summary["outputs"], strict=False):
        target, rmse, baselines = accuracy["target"], accuracy["rmse"], get_baselines(accuracy)
        mean_rmse = baselines.pop("mean_rmse", math.inf)
        if rmse**2 >= (1 - _compute_required_gain(accuracy)) * mean_rmse**2:
            unlearned.append(
                f"nothing was learned about {target}: within its uncertainty, the RMSE of {rmse:.4g} is no "
                f"better than the {mean_rmse:.4g} of predicting the mean"
            )
            # A baseline that is itself no better than the mean is no alternative.
            baselines = {key: value for key, value in baselines.items() if value < 0.9 * mean_rmse}
        tolerance = max(_LINEAR_RMSE_TOLERANCE * rmse, _LINEAR_CODE_TOLERANCE * output["scale"])
        if summary["linear"] and rmse - baselines.get("linear_rmse", rmse) <= tolerance:
            baselines.pop("linear_rmse", None)
        if winners := [
            f"{_BASELINE_DESCRIPTIONS[key]} has {value:.4g}"
            for key, value in baselines.items()
            if value < rmse
        ]:
            outperformed.append(
                f"a baseline wins on {target}: this model has an RMSE of {rmse:.4g}, "
                f"and {' and '.join(winners)}"
            )
    return unlearned + outperformed


def _compute_required_gain(accuracy: AccuracySummary) -> float:
    """Return the fraction of the mean's squared error that a model with `accuracy` may remove by chance.

    On n independent rows, predictions that are unrelated to the target remove at most z**2 / n, at z
    standard errors. The relative half-width of the RMSE's interval is about 1.645 / sqrt(n), which gives
    the effective n of correlated rows, so three times its square corresponds to z = 2.85.
    """
    low, high = accuracy["rmse_interval"] or (0, 0)
    half_width = (high - low) / (high + low) if high else 1.645 / math.sqrt(max(accuracy["rows"], 1))
    return min(max(3 * half_width**2, _MIN_REQUIRED_GAIN), _MAX_REQUIRED_GAIN)


def get_baselines(accuracy: AccuracySummary) -> dict[str, float]:
    """Return the RMSE of each baseline in `accuracy`, by its key."""
    baselines = {
        key: value for key in _BASELINE_TITLES if isinstance(value := accuracy.get(key), float | int)
    }
    if "mean_rmse" not in baselines and accuracy["nrmse"]:
        # A version 1 file has only the standard deviation of the held-out targets.
        return {"mean_rmse": accuracy["rmse"] / accuracy["nrmse"], **baselines}
    return baselines


def describe_best_baseline(accuracy: AccuracySummary) -> str:
    """Return the baseline in `accuracy` with the lowest RMSE as a clause, or "" if there is none."""
    if not (baselines := get_baselines(accuracy)):
        return ""
    key = min(baselines, key=baselines.__getitem__)
    return f"{_BASELINE_DESCRIPTIONS[key]} has {baselines[key]:.4g}"


def describe_linear_model(summary: ModelSummary) -> str:
    """Return a sentence that says that the model in `summary` is the linear one."""
    has_logarithm = any(column["logarithmic"] for column in summary["inputs"])
    return f"the saved model is the linear one{', after the logarithmic codes' * has_logarithm}"


def describe_held_out_rows(summary: ModelSummary) -> str:
    """Return the number and the selection of the rows on which the errors in `summary` were measured."""
    unit_count, origin = summary["held_out_units"], summary["origin"]
    test_names = [file["name"] for file in origin["test_files"]]
    selection = {
        "test": f"the test set{f', {join_names(test_names)}' if test_names else ''}",
        "files": format_count(unit_count, "whole file"),
        "groups": f"{format_count(unit_count, 'whole group')} of {origin['group']}",
        "duplicates": f"{format_count(unit_count, 'whole set')} of duplicate or nearly equal rows",
        "latest": "the latest",
        "blocks": "in blocks of consecutive rows",
        "random": "drawn at random",
    }[str(summary["held_out"])]
    if summary["folds"]:
        selection += f"; cross-validation in {summary['folds']} folds"
    rows = format_count(summary["accuracy"][0]["rows"], "held-out row")
    return f"{rows} ({selection}){format_mode_suffix(summary['series'])}"


def format_interval(accuracy: AccuracySummary) -> str | None:
    """Return the RMSE's interval in `accuracy`, or None if it has none."""
    return "{:.4g} to {:.4g}".format(*interval) if (interval := accuracy["rmse_interval"]) else None


def build_accuracy_table(summary: ModelSummary) -> TableRows:
    """Return each target's held-out errors in `summary`, beside the RMSEs of the baselines."""
    rows = [
        {
            "target": accuracy["target"],
            "this model": accuracy["rmse"],
            f"{summary['interval_coverage']:.0%} interval": format_interval(accuracy),
            "worst error": accuracy["max_error"],
            "(NRMSE)": accuracy["nrmse"],
            **{title: accuracy.get(key) for key, title in _BASELINE_TITLES.items()},
            "before rounding": accuracy["float_rmse"],
        }
        for accuracy in summary["accuracy"]
    ]
    titles = [title for title in rows[0] if any(row[title] is not None for row in rows)]
    return [[*titles], *([row[title] for title in titles] for row in rows)]


def build_file_table(summary: ModelSummary) -> TableRows:
    """Return the held-out errors in `summary` for each file and target, or no rows if it has none."""
    rows: TableRows = [
        [file["file"], accuracy["target"], file["rows"], file["rmse"], file["max_error"]]
        for accuracy in summary["accuracy"]
        for file in accuracy["files"]
    ]
    return [["file", "target", "rows", "RMSE", "worst error"], *rows] if rows else []


def describe_training_data(summary: ModelSummary) -> str:
    """Return a sentence with the row count and the sources in `summary`, or "" if it records neither."""
    origin, row_count = summary["origin"], summary.get("training_rows")
    source = origin["task"] or join_names([file["name"] for file in origin["training_files"]])
    parts = [format_count(row_count, "row") if row_count else "", source]
    return f"Trained on {' of '.join(filter(None, parts))}." if any(parts) else ""


def describe_glitches(summary: ModelSummary) -> list[str]:
    """Return a line with the glitch count in `summary`, or no line if it is zero."""
    if not (row_count := summary.get("glitch_rows")):
        return []
    return [f"Glitches: {format_count(row_count, 'row')} with an isolated extreme value, not fitted."]


def describe_retention(summary: ModelSummary) -> list[str]:
    """Return a line for each target in `summary` with what adapting changed on the old model's range."""
    return [
        f"On the old model's range, where no new row is, {retention['target']} differs from the old model "
        f"by {retention['rms_change']:.4g} RMS and {retention['max_change']:.4g} at worst."
        for retention in summary.get("retention", [])
    ]


def describe_monotonicity(proof: MonotonicitySummary) -> str:
    """Return the result of `proof` as a line."""
    claim = f"monotonically {proof['direction']} in {proof['input']}"
    if proof["proved"]:
        return f"proved {claim}, over its whole range"
    return f"THE PROOF FAILS: not proved {claim}: {proof['failure']}"


def describe_largest_steps(summary: ModelSummary) -> list[str]:
    """Return a line for each input and target in `summary` that has a largest step."""
    return [
        f"Largest step of {step['target']} between neighbouring codes of {step['input']}: "
        f"{step['step']:.4g}, at {step['at']:.6g}."
        for step in summary["largest_steps"]
    ]
