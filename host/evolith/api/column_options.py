"""The options of `evolve` that name a column, checked against the dataset."""

from collections.abc import Sequence
from typing import Any

import msgspec

from evolith.data.dataset import Dataset
from evolith.errors import InputError
from evolith.model import Model, Provenance
from evolith.model.column_names import match_name


def resolve_column_options(provenance: Provenance, dataset: Dataset, previous: Model | None) -> Provenance:
    """Return `provenance` with its column names spelt as in `dataset`.

    A constraint that is not given is taken from `previous`, the model that is being adapted.
    """
    inherited = previous.origin if previous else provenance

    def resolve_settings(option: str, names: Sequence[str]) -> Any:
        settings = getattr(provenance, option) or getattr(inherited, option)
        return tuple((_resolve_name(option, name, names), *setting) for name, *setting in settings)

    return msgspec.structs.replace(
        provenance,
        group=dataset.group,
        monotonic=resolve_settings("monotonic", dataset.input_names),
        output_range=resolve_settings("output_range", dataset.target_names),
        integer=tuple(_resolve_name("integer", name, dataset.input_names) for name in provenance.integer),
    )


def _resolve_name(option: str, name: str, names: Sequence[str]) -> str:
    if (match := match_name(name, names)) is None:
        raise InputError(f"`{option}` must name one of {', '.join(map(repr, names))}, got {name!r}")
    return match
