import json

import pytest

from pins.commands import EXPECTED_PATH, TARGETS, record_model, run_command
from pins.stored_names import record_stored_names

EXPECTED = json.loads(EXPECTED_PATH.read_text())


def assert_contains(actual, expected, path=""):
    """New keys are allowed, since they break no caller."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path}/{key}"
            assert_contains(actual[key], value, f"{path}/{key}")
    elif isinstance(expected, list) and expected and isinstance(expected[0], dict):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_contains(*pair, f"{path}/{index}")
    else:
        assert actual == (pytest.approx(expected) if isinstance(expected, float) else expected), path


@pytest.mark.parametrize("name", TARGETS)
def test_command_output_and_exported_interfaces_are_unchanged(name, tmp_path):
    assert_contains(record_model(name, tmp_path), EXPECTED[name])


def test_board_list_is_unchanged():
    assert_contains(run_command("boards --json"), EXPECTED["boards"])


def test_stored_names_are_unchanged(tmp_path):
    assert record_stored_names(tmp_path) == EXPECTED["stored names"]
