import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def released(tmp_path):
    """Outputs of Evolith 0.1.0 for the released models, exported with the name `net`.

    `arduino-series` is from `v1-series.json`, and the other model outputs are from `v1-machine.json`. The ELF
    files have no debug sections, and the plots, tables and waveform dump are truncated after their headers.
    """
    with tarfile.open(Path(__file__).parent / "released/v0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released"
