"""The checks that run on a command's output paths before it does any work."""

import os
import stat
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from evolith.errors import InputError
from evolith.files import is_writable_directory
from evolith.outputs.kinds import OutputKind

type Recognizer = Callable[[Path], bool]
"""Returns whether a non-empty regular file is Evolith's unedited output of one kind."""


def validate_output_path(
    path: Path, kind: OutputKind, *, force: bool = False, input_paths: Iterable[object] = ()
) -> None:
    """Raise `InputError` if `path` is a directory, is not writable, or is one of `input_paths`.

    Unless `force`, also raise it if `path` exists and is not Evolith's earlier output of this `kind`.
    Items of `input_paths` that are not paths are ignored.
    """
    validate_output_paths({path: kind}, kind.value, force=force, input_paths=input_paths)


def validate_output_paths(
    recognizers: Mapping[Path, Recognizer],
    description: str,
    *,
    force: bool = False,
    input_paths: Iterable[object] = (),
) -> None:
    """Apply `validate_output_path`, with `force` and `input_paths`, to each key of `recognizers`.

    One error names every file that needs `force`, and calls the expected output `description`.
    """
    inputs = [item for item in input_paths if isinstance(item, str | os.PathLike) and Path(item).is_file()]
    paths_by_target: dict[Path, Path] = {}
    for path in recognizers:
        if path.is_file() and any(path.samefile(item) for item in inputs):
            raise InputError(f"the output would overwrite its own source, {path}")
        _validate_writable(path)
        other_path = paths_by_target.setdefault(path.resolve(), path)
        if other_path != path and not path.is_char_device():
            raise InputError(f"cannot write both {other_path} and {path}: they link to the same file")
    if not force:
        reject_foreign_files(recognizers, description)


def reject_foreign_files(recognizers: Mapping[Path, Recognizer], description: str) -> None:
    """Raise `InputError`, naming every existing file that its entry in `recognizers` rejects or cannot read.

    `description` names the expected output in the message.
    """
    if paths := [str(path) for path, recognize in recognizers.items() if _is_foreign(path, recognize)]:
        raise InputError(
            f"refusing to replace {', '.join(paths)}: not Evolith's {description}, or edited since it was "
            "generated; choose another output path, or pass `force=True` to replace it"
        )


def _is_foreign(path: Path, recognize: Recognizer) -> bool:
    try:
        return path.is_file() and path.stat().st_size > 0 and not recognize(path)
    except OSError:
        return True


def _validate_writable(path: Path) -> None:
    try:
        mode = path.stat().st_mode
    except FileNotFoundError, NotADirectoryError:
        pass
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    else:
        if stat.S_ISDIR(mode):
            raise InputError(f"cannot write {path}: it is a directory; give a file name")
        if not os.access(path, os.W_OK):
            raise InputError(f"cannot write {path}: the file is read-only")
        if not stat.S_ISREG(mode):
            return
    # The write follows symbolic links, and creates missing directories.
    ancestor = next(filter(os.path.lexists, path.resolve().parents), path.parent)
    if not is_writable_directory(ancestor):
        raise InputError(f"cannot write {path}: {ancestor} is not a writable directory")
