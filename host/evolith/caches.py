"""A private cache directory for the compilers, for users whose own cache directory is not writable."""

import atexit
import os
import shutil
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from evolith.files import is_writable_directory

# Each tool's environment variable, and its subdirectory. wasmtime, which runs Amaranth's Yosys, has only
# XDG_CACHE_HOME.
_CACHE_VARIABLES = {
    "XDG_CACHE_HOME": "",
    "MPLCONFIGDIR": "matplotlib",
    "YOWASP_CACHE_DIR": "YoWASP",
    "ZIG_GLOBAL_CACHE_DIR": "zig",
}


@cache
def configure_caches() -> Path:
    """Return Evolith's cache directory. If the user's is not writable, redirect every tool's cache first.

    The redirection sets environment variables, so that it also applies to subprocesses.
    """
    from platformdirs import user_cache_path

    # RuntimeError means that the user has no home directory.
    with suppress(RuntimeError):
        root = user_cache_path()
        if _create_writable_directory(root):
            return user_cache_path("evolith", appauthor=False)
    root = get_private_cache_directory()
    for variable, subdirectory in _CACHE_VARIABLES.items():
        if not _create_writable_directory(Path(os.environ.get(variable, ""))):
            os.environ[variable] = str(root / subdirectory)
    return root / "evolith"


@cache
def get_private_cache_directory() -> Path:
    """Return a temporary directory that only this user can access, the same one in every run if possible."""
    if hasattr(os, "getuid"):
        directory = Path(tempfile.gettempdir(), f"evolith-cache-{os.getuid()}")
        with suppress(OSError):
            directory.mkdir(mode=0o700, exist_ok=True)
            # Caches hold executable code, so a symbolic link or another user's directory is never used.
            status = directory.lstat()
            if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077:
                return directory
    directory = Path(tempfile.mkdtemp(prefix="evolith-cache-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


def _create_writable_directory(directory: Path) -> bool:
    """Create `directory` if it is absolute, and return whether it is writable."""
    if not directory.is_absolute():
        return False
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
    return is_writable_directory(directory)
