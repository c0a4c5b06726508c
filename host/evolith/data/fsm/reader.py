"""Detecting the format of a state machine's file, and reading it."""

import io
import itertools
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from evolith.data.fsm.dot import parse_dot
from evolith.data.fsm.kiss2 import parse_kiss2
from evolith.data.fsm.transition_table import parse_transition_table
from evolith.data.tables.records import DEFAULT_READ_OPTIONS, read_lines, translate_read_errors
from evolith.errors import InputError
from evolith.model.fsm.machine import Machine
from evolith.model.sources import ReadOptions
from evolith.progress import SILENT, Progress

MAX_BYTES = 4 << 20


def read_machine(
    path: Path, options: ReadOptions = DEFAULT_READ_OPTIONS, progress: Progress = SILENT
) -> Machine | None:
    """Return the machine at `path`, or None if it is not KISS2, DOT or a transition table.

    `options` overrides inference, and `progress` receives notes on how the file was interpreted.
    """
    with translate_read_errors(path):
        lines = read_lines(path, options)
        head = "\n".join(first := list(itertools.islice(lines, 50)))
        if path.suffix.lower() in (".dot", ".gv") or re.search(r"(?im)^[ \t]*(strict )?digraph\b", head):
            parse: Callable[[str], Machine] = partial(parse_dot, progress=progress)
        elif path.suffix.lower() in (".kiss", ".kiss2") or re.search(r"(?im)^[ \t]*\.i[ \t]+\d", head):
            parse = parse_kiss2
        else:
            return parse_transition_table(itertools.chain(first, lines), options, progress)
        # The limit applies to the decompressed text.
        text = io.StringIO()
        for line in itertools.chain(first, lines):
            text.write(f"{line}\n")
            if text.tell() > MAX_BYTES + 1:
                raise InputError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        return parse(text.getvalue())
