"""The kinds of output that are recognised by their header or structure."""

import json
import re
import struct
from enum import Enum
from pathlib import Path

_HEADER_BYTES = 4096
_MAX_MODEL_BYTES = 64 * 2**20


class OutputKind(Enum):
    """A kind of output file. Each value is the kind's name in error messages."""

    MODEL = "model"
    CHECKPOINT = "checkpoint"
    REPORT = "report"
    JUNIT = "JUnit report"
    WAVEFORM = "waveform dump"
    PLOT = "plot"

    def __call__(self, path: Path) -> bool:
        """Return whether Evolith wrote the regular file `path` as this kind."""
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
        if re.match(_HEADERS[self], header):
            return True
        if self is OutputKind.PLOT:
            return _is_released_plot(header)
        return self is OutputKind.MODEL and _is_model(path)


_HEADERS = {
    OutputKind.MODEL: rb'(\xef\xbb\xbf)?\s*\{\s*"format"\s*:\s*"evolith-model"',
    OutputKind.CHECKPOINT: rb"([0-9a-f]{64}\n){2}(?![0-9a-f]{64})",
    OutputKind.REPORT: rb"(?s)\s*<!DOCTYPE html>.*<title>Evolith \w+ model [0-9a-f]+</title>",
    OutputKind.JUNIT: rb'<\?xml[^>]*>\s*<testsuites><testsuite [^>]*name="evolith verify"',
    OutputKind.WAVEFORM: rb"(?s)\$date\s.*\$scope module evolith\$harness \$end",
    OutputKind.PLOT: rb"(?s)\x89PNG.{33}tEXtSoftware\0Evolith",
}
_RELEASED_PLOT_SIZES = {
    (1000, 380),
    (1000, 400),
    (1000, 700),
    (1100, 420),
    (1100, 650),
    (1200, 700),
    (1400, 700),
}


def _is_released_plot(header: bytes) -> bool:
    """Evolith 0.1.0 wrote RGBA images of a few sizes, at 100 dpi and with no text chunk."""
    match = re.match(rb"(?s)\x89PNG.{8}IHDR(.{8})\x08\x06.{11}pHYs(\0\0\x0f\x61){2}\x01.{8}IDAT", header)
    return match is not None and struct.unpack(">II", match[1]) in _RELEASED_PLOT_SIZES


def _is_model(path: Path) -> bool:
    """Recognise a model whose keys were reordered, so that `format` is not the first."""
    with path.open("rb") as file:
        content = file.read(_MAX_MODEL_BYTES)
    try:
        return b'"evolith-model"' in content and json.loads(content)["format"] == "evolith-model"
    except ValueError, LookupError, TypeError, RecursionError:
        return False
