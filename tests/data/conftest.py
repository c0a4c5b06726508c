import itertools

import pytest

from evolith.data.tables.reader import read_table
from evolith.model.sources import ReadOptions


@pytest.fixture
def read_content(tmp_path):
    """Return a function that saves text or bytes as a file and reads it with the given `ReadOptions`."""
    numbers = itertools.count()

    def write_and_read(content, **options):
        path = tmp_path / f"log{next(numbers)}.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options))

    return write_and_read
