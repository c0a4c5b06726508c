"""How the lines of a text file divide into cells: time stamp prefix, quoting, and delimiter or labels."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from evolith.data.tables.delimiters import BLANKS, NO_DELIMITER, infer_delimiter, split_lines
from evolith.data.tables.labels import convert_line, find_labels, has_labelled_value, parse_pairs
from evolith.data.tables.records import MAX_LINE_LENGTH
from evolith.data.tables.shapes import COMMENT, FIELD_SEPARATOR, is_value, sample_evenly
from evolith.errors import InputError
from evolith.model.sources import ReadOptions

_STAMP = (
    r"(?:[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}[ T_]+)?"
    r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.:][0-9]+)?)?(?: ?[AP]M|Z|[-+][0-9]{2}:[0-9]{2})?"
)
_MONITOR_PREFIX = (
    rf"^\s*(?:(?:({_STAMP}) *(?:->|>|→)|\[ *({_STAMP}|[0-9]+(?:\.[0-9]+)?)(?:,[0-9]{{3}})? *\]:?) ?"
    r"(?:[IWEDV] \([0-9]+\) [^:]*: ?|<[a-z]{3}> [^:]*: ?)?"
    rf"|[IWEDV] \(([0-9]+|{_STAMP})\) [^:]*: ?)"
)
"""The Arduino IDE and PlatformIO, terminals that bracket their stamp, Zephyr, and ESP-IDF."""
_BARE_PREFIX = rf"^\s*({_STAMP}(?:,[0-9]{{3}})?)(?::| -)?\s+(?:\[?(?:INFO|DEBUG)\]?(?::| -)?\s+)?"
_QUOTED_LINE = r'^"((?:[^"]|"")*)"$'


@dataclass(frozen=True)
class Dialect:
    """The rules that split a line of one file into cells."""

    delimiter: str
    prefix: str | None = None
    """A pattern for the start of a line, one of whose groups captures a time stamp."""
    prefix_column_count: int = 0
    """How many positions the prefix takes in the numbering of unnamed columns."""
    is_line_quoted: bool = False
    labels: tuple[str, ...] = ()
    """The column names, if the lines are labelled."""

    def split_block(self, block: pl.DataFrame) -> pl.DataFrame:
        """Return the records of `block`, a frame of `line` and `record` whose records are still raw lines."""
        if self.is_line_quoted:
            block = block.with_columns(record=_unquote_lines(block["record"]))
        lines = block["record"]
        if self.prefix:
            stamps = lines.str.extract_groups(self.prefix).struct.unnest().select(pl.coalesce(pl.all()))
            is_milliseconds = lines.str.contains(r"^\s*[IWEDV] \([0-9]+\)")
            stamp = pl.when(is_milliseconds).then(stamps.to_series() + " ms").otherwise(stamps.to_series())
            block = block.with_columns(stamp=stamp.fill_null(""))
            lines = lines.str.replace(self.prefix, "")
        if self.labels:
            records = pl.Series([convert_line(line, self.labels) for line in lines])
        elif lines.str.contains('"', literal=True).any():
            indices, texts = zip(*self._parse_quoted(lines.to_list(), block["line"][0]), strict=True)
            block, records = block[list(indices)], pl.Series(texts)
        elif self.delimiter == BLANKS:
            records = lines.str.strip_chars().str.replace_all(r"[ \t]+", FIELD_SEPARATOR)
        else:
            records = lines.str.replace_all(self.delimiter, FIELD_SEPARATOR, literal=True)
        return pl.DataFrame(block.to_dict() | {"record": records})

    def has_unknown_label(self, line: str) -> bool:
        """Return whether the dialect is labelled and the raw `line` may have a label that it lacks."""
        if not self.labels:
            return False
        pairs = parse_pairs(re.sub(self.prefix, "", line, count=1) if self.prefix else line)
        return self.is_line_quoted or not pairs.keys() <= set(self.labels)

    def _parse_quoted(self, lines: list[str], first_line: int) -> Iterator[tuple[int, str]]:
        index = 0
        try:
            for end, cells in split_lines(lines, self.delimiter):
                if end > index + 1:  # a line break in a cell, or an unclosed quote that consumes rows
                    list(split_lines(lines[index:end], self.delimiter, strict=True))
                yield index, FIELD_SEPARATOR.join(cells)
                index = end
        except csv.Error:
            raise InputError(
                f"line {first_line + index} opens a quote that is not closed; close or remove it"
            ) from None


def find_dialect(lines: pl.Series, options: ReadOptions) -> Dialect:
    """Return the dialect of most `lines`, with the delimiter of `options` if it has one."""
    declared = re.fullmatch(r'(?i)"?sep=([^\w"])"?[,;\t]*', lines[0])
    delimiter = options.delimiter or (declared[1] if declared else None)
    sample = [line[:20_000] for line in sample_evenly(lines)]
    head = lines.head(300).str.head(2_000)
    quoted = [match[1] for line in sample if (match := re.match(_QUOTED_LINE, line))]
    is_line_quoted = 2 * len(quoted) > len(sample) and not all(
        is_value(line.strip('"')) for line in head if line.startswith('"')
    )
    if is_line_quoted:
        sample, head = _unquote_lines(pl.Series(sample)).to_list(), _unquote_lines(head)

    def choose_cells(texts: list[str], prefix: str | None = None) -> Dialect:
        labels, labelled_count = ((), 0) if options.header_line else find_labels(texts)
        unlabelled = [text[:2_000] for text in texts if not (labels and has_labelled_value(text))]
        if labelled_count > infer_delimiter(unlabelled)[1]:
            return Dialect(",", prefix, 0, is_line_quoted, labels)
        best = delimiter or infer_delimiter([text[:2_000] for text in texts])[0]
        if best == "," and not delimiter and _is_decimal_comma(head.str.replace(prefix or "^", ""), texts):
            best = NO_DELIMITER
        return Dialect(best, prefix, 0, is_line_quoted)

    for prefix in (_MONITOR_PREFIX, _BARE_PREFIX):
        matches = [match for line in sample if (match := re.match(prefix, line))]
        if 2 * len(matches) <= len(sample):
            continue
        remainders = [match.string[match.end() :] for match in matches]
        dialect = choose_cells(remainders, prefix)
        # A bare stamp is an ordinary cell, unless the rest of the line is divided differently.
        if dialect.labels or (prefix == _MONITOR_PREFIX and not remainders[-1].startswith(dialect.delimiter)):
            return dialect
        if dialect.delimiter not in (BLANKS, NO_DELIMITER) and not (
            2 * sum(all(is_value(word, True) for word in text.split()) for text in remainders)
            > len(remainders)
            or is_value(matches[-1].string.split(dialect.delimiter)[0].strip())
            or prefix == _MONITOR_PREFIX
        ):
            return replace(dialect, prefix_column_count=len(matches[-1][1].split()))
    return choose_cells(sample)


def estimate_width(text: str) -> int:
    """Return a lower bound on the column count of the table that `text` starts."""
    lines = [line[:MAX_LINE_LENGTH] for line in text.split("\n", 300)[:300][-5:] if line]
    delimiter = infer_delimiter([line[:2_000] for line in lines])[0]
    return min((sum(map(is_value, cells)) for _, cells in split_lines(lines, delimiter)), default=0)


def _unquote_lines(lines: pl.Series) -> pl.Series:
    return lines.str.extract(_QUOTED_LINE).str.replace_all('""', '"', literal=True).fill_null(lines)


def _is_decimal_comma(head: pl.Series, sample: Sequence[str]) -> bool:
    """Return whether the lines are one name above cells such as 20,7: one column with decimal commas."""
    lines = (line.strip() for line in head if re.search(r"\w", line) and not re.match(COMMENT, line))
    words = [line for line in lines if not is_value(line, True)]
    is_single = 2 * sum(is_value(line.strip(), True) for line in sample) > len(sample)
    return is_single and bool(words) and not any("," in line for line in words)
