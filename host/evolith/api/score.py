"""`score`: a model's errors on data that has the targets."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack, cast

import numpy as np

from evolith.api.predict import Predictions, predict_rows
from evolith.api.sources import PathName, ReadKeywords, bind_data, create_read_options, resolve_model
from evolith.arrays import Floats
from evolith.converters import convert_option, convert_tables
from evolith.errors import InputError
from evolith.metrics import compute_metrics
from evolith.model import Model
from evolith.model.dynamics import PredictionMode
from evolith.model.sources import name_sources
from evolith.summaries import CategoricalScore, FileScore, NumericScore, ScoreSummary


def score(
    model: Model | PathName,
    data: Any,
    *,
    horizon: int | None = None,
    free_run: bool | None = None,
    mapping: Mapping[str, str] | None = None,
    **read_options: Unpack[ReadKeywords],
) -> ScoreSummary:
    """Return the errors of `model` on `data`, in each target's own units.

    `data` is a table or a list of tables, each of which restarts a series or a state machine. `horizon`,
    `free_run`, `mapping` and `read_options` are as for `predict`.
    """
    model, sources = resolve_model(model), convert_option("data", data, convert_tables)
    mode, options = model.resolve_mode(horizon, free_run), create_read_options(**read_options)
    predictions = (predict_rows(model, bind_data(model, s, mapping, options), mode) for s in sources)
    return score_predictions(model, name_sources(sources), predictions, mode)


def score_predictions(
    model: Model, names: Sequence[str], predictions: Iterable[Predictions], mode: PredictionMode
) -> ScoreSummary:
    """Return the errors of the `predictions` that `model` made in `mode` for each of the tables `names`."""
    parts: list[Predictions] = []
    files: list[FileScore] = []
    iterator = iter(predictions)
    for name in names:
        try:
            parts.append(part := next(iterator))
            targets = _score_targets(model, part.values, part.measured)
        except InputError as error:
            if len(names) == 1 or name in str(error):
                raise
            raise InputError(f"{name}: {error}") from None
        files.append(
            {"file": name, "targets": targets, "outside_training_range": part.outside_training_range}
        )
    if len(parts) > 1:
        targets = _score_targets(
            model, np.concatenate([p.values for p in parts]), np.concatenate([p.measured for p in parts])
        )
    return {
        "targets": targets,
        "files": files,
        "clamped_inputs": dict(sum((Counter(part.clamped_inputs) for part in parts), Counter())),
        "clamped_outputs": sum(part.clamped_outputs for part in parts),
        "outside_training_range": sum(part.outside_training_range for part in parts),
        "outside_inputs": dict(sum((Counter(part.outside_inputs) for part in parts), Counter())),
        "unspecified_transitions": sum(part.unspecified_transitions for part in parts),
        "mode": {"horizon": mode.horizon, "free_run": mode.free_run} if model.program.observed else None,
    }


def _score_targets(
    model: Model, values: Floats, measurements: Floats
) -> list[NumericScore | CategoricalScore]:
    targets = []
    for column, predicted, measured in zip(model.outputs, values.T, measurements.T, strict=True):
        if np.isnan(measured).all():
            raise InputError(
                f"the data has no values of {column.name!r} to score against; name its column with `mapping`"
            )
        metrics = compute_metrics(column, predicted, measured)
        targets.append(cast(NumericScore | CategoricalScore, {"target": column.name, **metrics._asdict()}))
    return targets
