"""Atomic file writes: a crash or a full disk leaves the previous content intact."""

import itertools
import os
import stat
from collections.abc import Mapping
from pathlib import Path


def _generate_temporary_name() -> str:
    # Every command imports this module, so it avoids `secrets` and `shutil`, which are slow to import.
    return f".{os.urandom(8).hex()}.part"


def write_atomically(path: Path, content: bytes | str) -> None:
    """Write `content` to a temporary file and rename it to `path`, creating any missing directories."""
    data = content.encode() if isinstance(content, str) else content
    if path.exists() and not path.is_file():
        # Renaming onto a device or a pipe would replace it.
        path.write_bytes(data)
        return
    destination = path.resolve()
    destination.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = destination.with_name(_generate_temporary_name())
    try:
        with temporary_path.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if destination.exists():
            temporary_path.chmod(stat.S_IMODE(destination.stat().st_mode))
        temporary_path.replace(destination)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def write_tree(directory: Path, files: Mapping[str, bytes | str]) -> list[Path]:
    """Write `files`, keyed by relative path, under `directory`, and return their paths. Other files stay."""
    for name, content in files.items():
        write_atomically(directory / name, content)
    return [directory / name for name in files]


def create_backup(path: Path) -> Path:
    """Copy `path` to the first unused name of `NAME.1.bak`, `NAME.2.bak` and so on, and return that."""
    candidates = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
    backup = next(candidate for candidate in candidates if not os.path.lexists(candidate))
    write_atomically(backup, path.read_bytes())
    return backup


def is_writable_directory(directory: Path) -> bool:
    """Return whether a file can be created in `directory`.

    `os.access` is unreliable for root and on Windows, so this creates and deletes one.
    """
    probe = directory / _generate_temporary_name()
    try:
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError:
        return False
    return True
