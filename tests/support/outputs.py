"""Helpers for the tests of output paths."""

from pathlib import Path

import pytest

from evolith.errors import InputError

MACHINE, SERIES, TABLE = (
    Path(__file__).parents[1] / f"model/released/v1-{kind}.json" for kind in ("machine", "series", "table")
)
# The start of what icepack writes.
ICE40_HEADER = bytes.fromhex("ff0000ff7eaa997e")


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_refused(command, directory, *paths):
    """Assert that `command()` names `paths` and `force` in its error, and changes nothing in `directory`."""
    before = read_tree(directory)
    with pytest.raises(InputError, match="`force=True`") as raised:
        command()
    assert [path for path in paths if str(path) not in str(raised.value)] == []
    assert read_tree(directory) == before
