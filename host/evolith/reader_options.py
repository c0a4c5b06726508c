"""The options of every call that reads data: declared, converted and validated once.

They are apart from `options.py`, so that `predict` and `inspect` do not spend time building `EvolveOptions`.
"""

from dataclasses import dataclass, field, fields
from typing import TypedDict

from evolith.converters import (
    Converter,
    convert_delimiter,
    convert_encoding,
    convert_option,
    convert_text,
    make_integer_converter,
)


def declare_option[Value](default: Value, converter: Converter) -> Value:
    """Return a dataclass field with `default`, whose other values pass through `converter`."""
    return field(default=default, metadata={"converter": converter})


class ReadKeywords(TypedDict, total=False):
    """The fields of `ReaderArguments`, as the keyword arguments of a call that reads data."""

    delimiter: str | None
    header_line: int | None
    time_column: str | None
    sheet: str | None
    encoding: str | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReaderArguments:
    """A caller's overrides for the readers. None selects the default of any option."""

    delimiter: str | None = declare_option(None, convert_delimiter)
    header_line: int | None = declare_option(None, make_integer_converter(0, 10**7))
    time_column: str | None = declare_option(None, convert_text)
    sheet: str | None = declare_option(None, convert_text)
    encoding: str | None = declare_option(None, convert_encoding)

    def __post_init__(self) -> None:
        for option in fields(self):
            if converter := option.metadata.get("converter"):
                value = getattr(self, option.name)
                if value is not None and value is not option.default:
                    value = convert_option(option.name, value, converter)
                object.__setattr__(self, option.name, option.default if value is None else value)
