"""Applying `mapping`, the data's names for a model's columns."""

from collections.abc import Mapping, Sequence

from evolith.data.columns import format_names
from evolith.errors import InputError
from evolith.model.column_names import match_name


def validate_mapping(mapping: Mapping[str, str], model_names: Sequence[str]) -> None:
    """Raise `InputError` if a key of `mapping` matches none of `model_names`."""
    if unknown := [key for key in mapping if match_name(key, model_names) is None]:
        raise InputError(
            f"`mapping`: the model has no column {format_names(unknown)}; "
            f"its columns are {format_names(model_names)}"
        )


def resolve_mapping(mapping: Mapping[str, str], model_names: Sequence[str]) -> dict[str, str]:
    """Return the entries of `mapping` whose key matches one of `model_names`, keyed by that name."""
    matches = ((match_name(key, model_names), data_name) for key, data_name in mapping.items())
    return {name: data_name for name, data_name in matches if name is not None}
