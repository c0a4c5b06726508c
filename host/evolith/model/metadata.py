"""The metadata that a model file stores with the integer program."""

from typing import Any, Literal

import numpy as np

from evolith.arrays import Floats
from evolith.errors import require
from evolith.model.costs import Cost
from evolith.model.program import Program
from evolith.model.records import Record
from evolith.model.sources import MissingCodes, ReadOptions, SourceFile

_BIN_COUNT = 25
INTERVAL_COVERAGE = 0.9

OptimizeMode = Literal["speed", "size"]
SearchMethod = Literal["default", "paper"]
Metric = Literal["rmse", "max-error"]
Direction = Literal["increasing", "decreasing"]
HoldoutMethod = Literal["test", "files", "groups", "duplicates", "latest", "blocks", "random"]
"""What is held out as a whole. "blocks" are stretches of time, and "duplicates" sets of nearly equal rows."""
SearchHistory = tuple[tuple[float, float], ...]
"""Pairs of the fraction of a search completed and the lowest estimated NRMSE at that time."""


class Module(Record, frozen=True):
    """A summary of one module of the evolved network."""

    inputs: tuple[str, ...]
    units: dict[str, int]
    """The number of hidden units of each kind."""
    lags: dict[str, tuple[int, ...]] | None = None
    computes: str | None = None
    """For a state machine's subnet, the name of the bit that it computes."""


class Design(Record, frozen=True):
    """The evolved network that the program was lowered from."""

    modules: tuple[Module, ...] = ()
    combiner: dict[str, int] | None = None
    """Its hidden units by kind. A linear combiner has none."""
    genome: dict[str, Any] | None = None
    """The float network, in a format private to the search that wrote it."""

    @property
    def hidden_units(self) -> int:
        """The number of hidden units in all modules and the combiner."""
        return sum(sum(module.units.values()) for module in self.modules) + sum(
            (self.combiner or {}).values()
        )


class FileAccuracy(Record, frozen=True):
    """The errors for one target on the held-out rows of one file."""

    file: str
    rows: int
    rmse: float
    max_error: float


class Retention(Record, frozen=True):
    """How far an adapted model's output is from the old model's, on the old range where no new row is."""

    target: str
    points: int
    rms_change: float
    max_change: float


class Accuracy(Record, frozen=True):
    """Root-mean-square errors for one target, in its own units, all on the same rows."""

    target: str
    rows: int
    rmse: float
    nrmse: float | None
    """`rmse` over the target's standard deviation, if it varies."""
    float_rmse: float | None = None
    linear_rmse: float | None = None
    persistence_rmse: float | None = None
    previous_rmse: float | None = None
    """The RMSE of the model that this one was adapted from."""
    mean_rmse: float | None = None
    """The RMSE of always predicting the training rows' mean."""
    max_error: float | None = None
    rmse_interval: tuple[float, float] | None = None
    """The range in which the RMSE on new data of the same kind lies, with probability `INTERVAL_COVERAGE`."""
    files: tuple[FileAccuracy, ...] = ()


class Histogram(Record, frozen=True):
    """Counts in bins of equal width from `-limit` to `limit`."""

    limit: float
    counts: tuple[int, ...]

    def __post_init__(self) -> None:
        require(0 < self.limit < 1e100, f"a histogram's limit must be in (0, 1e100), got {self.limit}")
        require(
            0 < len(self.counts) <= 1_000 and all(0 <= count < 2**63 for count in self.counts),
            f"a histogram needs 1 to 1,000 non-negative counts, got {self.counts[:8]}",
        )

    @staticmethod
    def from_values(values: Floats) -> Histogram:
        """Count `values` in bins that are symmetric about zero."""
        limit = float(np.abs(values).max()) or 1.0
        return Histogram(limit, tuple(np.histogram(values, _BIN_COUNT, (-limit, limit))[0].tolist()))


class Timing(Record, frozen=True):
    """The duration of one step on a board or its emulator."""

    step_seconds: float
    """Measured by the firmware's timer."""
    emulated: bool


class Evaluation(Record, frozen=True):
    """A model's cost on a board, and its errors on held-out rows."""

    board: str
    optimize: OptimizeMode
    cost: Cost
    accuracy: tuple[Accuracy, ...] = ()
    """For each target, the errors on the held-out rows."""
    held_out: HoldoutMethod | None = None
    """How the held-out rows were selected."""
    refitted: bool = False
    """Whether the weights were then refitted with the held-out rows included."""
    timing: Timing | None = None
    residuals: tuple[Histogram, ...] = ()
    """For each target, the distribution of prediction minus measurement on the held-out rows."""
    folds: int = 0
    """The number of folds, if the errors come from cross-validation."""
    held_out_units: int = 0
    """How many files, groups or sets of duplicates were held out, over all folds."""
    training_rows: int = 0
    glitch_rows: int = 0
    """The rows with an isolated extreme value, which set no scale and were not fitted."""
    retention: tuple[Retention, ...] = ()


class ParetoPoint(Record, frozen=True):
    """A point of the Pareto front of error against cost."""

    hash: str
    program: Program
    design: Design
    evaluation: Evaluation


class Provenance(Record, frozen=True):
    """The search options and the training data that determine a model."""

    seed: int = 0
    method: SearchMethod = "default"
    missing: MissingCodes = ()
    max_instructions: int | None = None
    max_flash: int | None = None
    effort: float = 1.0
    adapted_from: str | None = None
    """The hash of the model that this one was adapted from."""
    units: tuple[tuple[str, str], ...] = ()
    """Each column whose unit the training data stated, with that unit."""
    read_options: ReadOptions = ReadOptions()
    training_files: tuple[SourceFile, ...] = ()
    """Empty unless all of the training data came from regular files."""
    test_files: tuple[SourceFile, ...] = ()
    group: str | None = None
    metric: Metric = "rmse"
    monotonic: tuple[tuple[str, Direction], ...] = ()
    output_range: tuple[tuple[str, float, float], ...] = ()
    integer: tuple[str, ...] = ()
    rehearse: bool = True
    task: str | None = None
    """The built-in task that supplied the training data."""

    @property
    def missing_codes(self) -> tuple[float, ...]:
        """The numbers that mark a missing reading."""
        return tuple(code for code in self.missing if code != "none")
