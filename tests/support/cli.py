"""Running the `evolith` command in a subprocess."""

import subprocess
import sys


def build_cli_command(*arguments):
    return [sys.executable, "-m", "evolith", *map(str, arguments)]


def run_cli(*arguments, expected_status=0, **options):
    result = subprocess.run(
        build_cli_command(*arguments), capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == expected_status, result.stderr
    assert "Traceback" not in result.stderr
    return result
