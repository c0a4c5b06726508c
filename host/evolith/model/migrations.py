"""Upgrades of a model file's JSON, one function for each format version."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from evolith.model.metadata import Histogram

type Json = dict[str, Any]


def _migrate_version_1(model: Json) -> None:
    """Allow several missing codes, and reduce the stored held-out rows to residual histograms."""
    origin = model.get("origin", {})
    missing = origin.get("missing")
    origin["missing"] = [] if missing is None else [missing]
    for owner in (model, *model.get("front", ())):
        evaluation = owner.get("evaluation") or {}
        if scatter := evaluation.pop("scatter", None):
            residuals = np.array(scatter["predicted"], float) - np.array(scatter["measured"], float)
            evaluation["residuals"] = [
                msgspec.to_builtins(Histogram.from_values(codes * column["scale"]))
                for column, codes in zip(model["outputs"], residuals, strict=True)
            ]


_MIGRATIONS: dict[int, Callable[[Json], None]] = {1: _migrate_version_1}
"""For each earlier version, the in-place upgrade to the next."""

VERSION = max(_MIGRATIONS) + 1


def migrate_model(model: Json, version: int) -> None:
    """Upgrade `model`, the `model` object of a file of format `version`, to `VERSION` in place."""
    try:
        for current in range(version, VERSION):
            _MIGRATIONS[current](model)
    except (AttributeError, LookupError, TypeError, OverflowError) as error:
        raise ValueError(f"it does not have the structure of format version {version}: {error!r}") from error
