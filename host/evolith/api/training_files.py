"""Identifying a model's training files by base name and SHA-256, and finding them again."""

import contextlib
import hashlib
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from evolith.model.sources import SourceFile
from evolith.progress import escape_unprintable


def identify_files(sources: Sequence[object]) -> tuple[SourceFile, ...]:
    """Return the name and SHA-256 of each of `sources`, or an empty tuple unless all are regular files."""
    paths = [Path(source) for source in sources if isinstance(source, str | PathLike)]
    if len(paths) < len(sources) or not all(path.is_file() for path in paths):
        return ()
    return tuple(SourceFile(escape_unprintable(path.name), _compute_sha256(path)) for path in paths)


def find_training_files(files: Sequence[SourceFile], directories: Iterable[Path]) -> list[Path]:
    """Return the path of each of `files` in `directories` or one level below, or [] unless all match."""
    candidates = []
    for directory in directories:
        with contextlib.suppress(OSError):
            candidates += [directory, *sorted(filter(Path.is_dir, directory.iterdir()))]
    paths = []
    for file in files:
        # The name comes from a model file, which must not be able to select a file in another directory.
        named_paths = (directory / Path(file.name).name for directory in candidates)
        if (path := next((path for path in named_paths if _has_digest(path, file.sha256)), None)) is None:
            return []
        paths.append(path)
    return paths


def _has_digest(path: Path, sha256: str) -> bool:
    try:
        return path.is_file() and _compute_sha256(path) == sha256
    except OSError:
        return False


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
