"""How data files are read, and how a model file identifies the files that it was trained on."""

from collections import Counter
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

from evolith.model.records import Record
from evolith.progress import escape_unprintable

type MissingCodes = tuple[float | Literal["none"], ...]
"""Numbers that mark a missing reading. "none" states that every other extreme value is real."""


class ReadOptions(Record, frozen=True, omit_defaults=True):
    """Overrides for what the readers otherwise infer from a file. None means infer."""

    delimiter: str | None = None
    """One character. A space stands for any run of spaces and tabs."""
    header_line: int | None = None
    """The 1-based line that names the columns, or 0 if the file has no header."""
    time_column: str | None = None
    """The name of the clock column, or "none" if the table has no clock."""
    sheet: str | None = None
    encoding: str | None = None


class SourceFile(Record, frozen=True):
    """A training file, identified without its directory or its rows."""

    name: str
    sha256: str


def name_sources(sources: Sequence[object]) -> tuple[str, ...]:
    """Return a unique name for each of `sources`: the base name of a path, or else "the data"."""
    names = [
        escape_unprintable(Path(s).name) if isinstance(s, str | PathLike) else "the data" for s in sources
    ]
    counts = Counter(names)
    return tuple(f"{name} ({i})" if counts[name] > 1 else name for i, name in enumerate(names, 1))
