"""The dictionaries that `inspect` and `score` return. Their keys are the keys of `--json`."""

from typing import Any, TypedDict


class ColumnSummary(TypedDict):
    """A column, in [`low`, `high`]. `code * scale + offset` is its value, or its log2 if `logarithmic`."""

    name: str
    scale: float
    offset: float
    low: float
    high: float
    categorical: bool
    symbols: list[str]
    logarithmic: bool
    training_range: list[float] | None
    """The lowest and highest value that was trained on, if the model records them."""


class ModeSummary(TypedDict):
    """The mode in which a series is predicted."""

    horizon: int
    free_run: bool


class SeriesSummary(ModeSummary):
    """Autoregressive dynamics, with the mode that the search optimised."""

    lags: int
    period_seconds: float | None


class MachineSummary(TypedDict):
    """A state machine's specification, and the result of proving the program against it."""

    states: int
    reset_state: str
    transitions: int
    unspecified: str
    unspecified_transitions: int | None
    """None if the transitions overlap in too many ways to count."""
    unused_state_codes: int
    codes: dict[str, str]
    proved: bool
    counterexample: str | None


class ModuleSummary(TypedDict):
    """The fields of `evolith.model.Module`."""

    inputs: list[str]
    units: dict[str, int]
    lags: dict[str, list[int]] | None
    computes: str | None


class MonotonicitySummary(TypedDict):
    """The result of proving that the outputs follow one input in one direction."""

    input: str
    direction: str
    proved: bool
    failure: str | None
    """A counterexample, or the reason why there is no proof."""


class StepSummary(TypedDict):
    """The largest change of a target, in its own units, between neighbouring codes of an input."""

    input: str
    target: str
    step: float
    at: float
    """The value of the input at that step."""


class FileAccuracySummary(TypedDict):
    """The fields of `evolith.model.metadata.FileAccuracy`."""

    file: str
    rows: int
    rmse: float
    max_error: float


class RetentionSummary(TypedDict):
    """The fields of `evolith.model.metadata.Retention`."""

    target: str
    points: int
    rms_change: float
    max_change: float


class AccuracySummary(TypedDict):
    """The fields of `evolith.model.Accuracy`."""

    target: str
    rows: int
    rmse: float
    nrmse: float | None
    float_rmse: float | None
    linear_rmse: float | None
    persistence_rmse: float | None
    previous_rmse: float | None
    mean_rmse: float | None
    max_error: float | None
    rmse_interval: list[float] | None
    files: list[FileAccuracySummary]


class TimingSummary(TypedDict):
    """The fields of `evolith.model.Timing`."""

    step_seconds: float
    emulated: bool


class EvaluationSummary(TypedDict, total=False):
    """A network's cost and held-out errors. An evaluated network has every key, and any other has none."""

    board: str
    optimize: str
    instructions: int
    flash_bytes: int
    fpga: bool
    held_out: str | None
    held_out_units: int
    folds: int
    training_rows: int
    glitch_rows: int
    interval_coverage: float
    """The probability of each `rmse_interval`."""
    accuracy: list[AccuracySummary]
    retention: list[RetentionSummary]
    refitted: bool
    timing: TimingSummary | None


class NetworkSummary(EvaluationSummary):
    """A network's size and structure."""

    linear: bool
    hidden_units: int
    multiplies: int
    modules: list[ModuleSummary]
    combiner: dict[str, int] | None


class ParetoPointSummary(NetworkSummary):
    """A network on the Pareto front."""

    point: int
    """The argument of `Model.pick`, counted from 1."""
    saved: bool
    """Whether this network is the model's own."""


class ModelSummary(NetworkSummary):
    """The result of `inspect`."""

    warnings: list[str]
    """A sentence for each target that was not learned, or on which a baseline wins."""
    kind: str
    hash: str
    inputs: list[ColumnSummary]
    outputs: list[ColumnSummary]
    series: SeriesSummary | None
    machine: MachineSummary | None
    monotonicity: list[MonotonicitySummary]
    largest_steps: list[StepSummary]
    registers: int
    origin: dict[str, Any]
    """The model's provenance, with the keys that its file has."""
    front: list[ParetoPointSummary]


class NumericScore(TypedDict):
    """The errors for a numeric target, in its own units."""

    target: str
    rows: int
    rmse: float
    nrmse: float | None
    mae: float
    max_error: float


class CategoricalScore(TypedDict):
    """The errors for a categorical target."""

    target: str
    rows: int
    errors: int
    error_rate: float


class FileScore(TypedDict):
    """The errors on one of the tables that were scored."""

    file: str
    targets: list[NumericScore | CategoricalScore]
    outside_training_range: int


class ScoreSummary(TypedDict):
    """The result of `score`. Everything but `files` is pooled over all tables."""

    targets: list[NumericScore | CategoricalScore]
    files: list[FileScore]
    clamped_inputs: dict[str, int]
    clamped_outputs: int
    outside_training_range: int
    """The number of rows with the status `OUTSIDE_TRAINING_RANGE`."""
    outside_inputs: dict[str, int]
    """For each input that was outside its training range, the number of such rows."""
    unspecified_transitions: int
    mode: ModeSummary | None
    """None unless the program observes measured targets."""
