"""Python values as C source text."""

import re
import textwrap
from collections.abc import Iterable
from typing import Literal

import numpy as np

from evolith.errors import InputError
from evolith.model import INT32
from evolith.model.identifiers import to_ascii

type RealType = Literal["float", "double"]

# NAME.h would hide the system header from every file that has the export on its include path. These are
# ISO C's headers, those that glibc's, newlib's and picolibc's include, and the rest of avr-libc's.
_SYSTEM_HEADERS = re.compile(
    "assert|complex|ctype|errno|fenv|float|inttypes|iso646|limits|locale|math|setjmp|signal|string|tgmath"
    "|std(align|arg|atomic|bit|bool|ckdint|countof|def|fix|int|io|lib|noreturn)|threads|time|uchar|wchar|wctype"
    "|alloca|endian|fcntl|features|newlib|picolibc|pthread|reent|sched|strings|syscall|syslimits|unistd",
    re.IGNORECASE,
)


def validate_name(name: str) -> None:
    """Raise `InputError` unless `name` is a C identifier whose header hides no system header."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,47}", name):
        raise InputError(
            f"`name` must be a C name: a letter, then up to 47 letters, digits or underscores; got {name!r}"
        )
    if _SYSTEM_HEADERS.fullmatch(name):
        raise InputError(f"{name}.h would hide the system header of that name; choose another name")


def format_integer(value: int) -> str:
    """Return `value` as a C expression that fits `int32_t`."""
    # C has no negative literals, and 2147483648 does not fit int32_t.
    return f"({value + 1} - 1)" if value == INT32.low else str(value)


def format_real(value: float, real_type: RealType) -> str:
    """Return the shortest literal of `real_type` that equals `value` rounded to that type."""
    return f"{np.float32(value)!s}f" if real_type == "float" else repr(float(value))


def format_integer_initializer(values: Iterable[int]) -> str:
    """Return the integers `values` as an array initializer."""
    return format_initializer(map(format_integer, values))


def format_initializer(literals: Iterable[str]) -> str:
    """Return `literals` as an array initializer, wrapped into lines."""
    items = ", ".join(literals)
    lines = textwrap.wrap(items, 100, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
    return "\n".join(["{", *lines, "}"])


def split_words(value: int, word_count: int) -> list[int]:
    """Return `value` in two's complement as `word_count` 16-bit words, least significant first."""
    return [(value >> 16 * index) & 0xFFFF for index in range(word_count)]


def sanitize_comment(text: str) -> str:
    """Return `text` without anything that could end a comment, continue a line or form a trigraph."""
    return re.sub(r"[^A-Za-z0-9 _.,:;()\[\]%+=<>#'-]", "_", to_ascii(text))[:80]
