"""Matching a column name that a user typed against the names in a table or a model."""

import unicodedata
from collections.abc import Sequence


def match_name(name: str, names: Sequence[str]) -> str | None:
    """Return `name` if it is in `names`, else the only entry that differs just in case and whitespace."""
    if name in names:
        return name
    matches = [other for other in names if _normalize_name(other) == _normalize_name(name)]
    return matches[0] if len(matches) == 1 else None


def _normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
