import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from evolith.caches import get_private_cache_directory
from support.outputs import MACHINE

# Without the in-tree locator, numba acts as it does for a read-only installation.
NUMBA_LOCATORS = "UserProvidedCacheLocator,UserWideCacheLocator"
SCRIPT = f"""
import evolith, evolith.api.report
assert evolith.verify({str(MACHINE)!r}, emulate="microbit", vectors=1).passed
import matplotlib, wasmtime
# This is the step at which Amaranth's Yosys needs a cache. Compiling Yosys itself would take too long.
wasmtime.Config().cache = True
print(matplotlib.get_configdir())
"""


def test_commands_work_with_an_unwritable_home_and_installation(tmp_path):
    (tmp_path / "file").touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "MPL"))}
    environment |= {
        "HOME": str(tmp_path / "file/home"),
        "TMPDIR": str(tmp_path),
        "NUMBA_CACHE_DIR": "",
        "NUMBA_CACHE_LOCATOR_CLASSES": NUMBA_LOCATORS,
    }
    command = [sys.executable, "-c", SCRIPT]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    cache = tmp_path / f"evolith-cache-{os.getuid()}"
    assert Path(result.stdout.strip()).is_relative_to(cache)
    assert list(cache.rglob("*.nbi"))


@pytest.mark.parametrize("hazard", ["symbolic link", "world-writable"])
def test_unsafe_cache_directory_is_not_used(hazard, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    unsafe = tmp_path / f"evolith-cache-{os.getuid()}"
    if hazard == "symbolic link":
        unsafe.symlink_to(tempfile.mkdtemp())
    else:
        unsafe.mkdir()
        unsafe.chmod(0o777)
    directory = get_private_cache_directory.__wrapped__()
    assert directory.resolve() != unsafe.resolve()
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
