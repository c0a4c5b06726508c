"""Corrupts exported Verilog in a way that only a comparison of results detects."""

import re

from evolith_hdl.arithmetic import compute_word_layout
from evolith_hdl.small.microcode import Microcode
from evolith_hdl.small.tasks import TermMode


def corrupt_last_weight(model, files):
    """Return the small core's `files` with the last weight's bits inverted and the hash unchanged.

    The last weight is the nearest to the outputs. Weights of 1 and -1 count only if there is no other.
    """
    terms = Microcode(model.program).terms
    # A word starts with its coefficient, and its mode follows.
    mode_bit = 1 << compute_word_layout(terms)["mode"].offset
    step_length = next(address for address, term in enumerate(terms) if address and not term["has_next"]) + 1
    multiply_addresses = [index for index in range(step_length) if terms[index]["mode"] == TermMode.MULTIPLY]
    add_addresses = [
        index for index in range(step_length) if terms[index]["mode"] in (TermMode.ADD, TermMode.SUBTRACT)
    ]
    address, mask = (
        (multiply_addresses[-1], mode_bit - 1) if multiply_addresses else (add_addresses[-1], mode_bit)
    )

    def flip_bits(match):
        return f"{match[1]}{int(match[2], 16) ^ mask:x}"

    pattern = re.compile(rf"(\bterms\[{address}\] = \d+'h)([0-9a-f]+)")
    changed = {path: pattern.sub(flip_bits, text) for path, text in files.items()}
    assert sum(changed[path] != files[path] for path in files) == 1
    return changed
