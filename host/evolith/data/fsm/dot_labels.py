r"""Splitting DOT labels into names. A backslash makes a separator part of a name: `\/`, `\|`, `\,`."""

import itertools
import re
from collections.abc import Collection, Mapping

from evolith.errors import InputError
from evolith.progress import Progress

SLASH_HINT = r"write a slash that is part of a name as \/"

_BRACKETED = re.compile(r"\([^()]*\)|\[[^][]*\]")
# More separators than this are reported as ambiguous, without comparing each split with the other labels.
_MAX_COMPARED_SPLITS = 16


def unescape_name(text: str) -> str:
    """Return `text` stripped, and without the backslashes that escape separators."""
    return re.sub(r"\\([/|,])", r"\1", text.strip())


def find_separators(label: str, separator: str) -> list[int]:
    """Return the unescaped indices in `label` of any character of `separator`."""
    return [match.start() for match in re.finditer(rf"(?<!\\)[{separator}]", label)]


def split_at(label: str, index: int) -> tuple[str, str]:
    """Return the unescaped names before and after the separator at `index` of `label`."""
    return unescape_name(label[:index]), unescape_name(label[index + 1 :])


def split_commas(label: str) -> list[str]:
    """Return the symbols in `label`. `a, b` is two symbols; `f(a,b)` and a lone comma are one."""
    indices = [-1, *find_separators(_mask_brackets(label), ","), len(label)]
    symbols = [unescape_name(label[start + 1 : end]) for start, end in itertools.pairwise(indices)]
    return [symbol for symbol in symbols if symbol] or [label]


def find_slash_candidates(label: str) -> list[int]:
    """Return the indices of the slashes in `label` that may separate two names.

    They are outside brackets, and have the most adjacent blanks.
    """
    indices = find_separators(_mask_brackets(label), "/") or find_separators(label, "/")
    blank_counts = [count_adjacent_blanks(label, index) for index in indices]
    max_count = max(blank_counts, default=0)
    return [index for index, count in zip(indices, blank_counts, strict=True) if count == max_count]


def count_adjacent_blanks(label: str, index: int) -> int:
    """Return how many blanks are adjacent to `index` in `label`.

    The end of the label counts as a blank after a blank, as in `a/b /` with no output.
    """
    before, after = label[max(index - 1, 0) : index].isspace(), label[index + 1 : index + 2]
    return before + (after.isspace() or (before and not after))


def split_mealy_labels(locations: Mapping[str, str], progress: Progress) -> dict[str, tuple[str, str]]:
    """Map each label, a key of `locations`, to its input and output, and log inferences to `progress`.

    Raise `InputError` if a label is ambiguous.
    """
    candidates = {label: find_slash_candidates(label) for label in locations}
    pairs = {label: split_at(label, indices[0]) for label, indices in candidates.items() if len(indices) == 1}
    inputs, outputs = {pair[0] for pair in pairs.values()}, {pair[1] for pair in pairs.values()}
    inferred_labels = []
    for label, indices in candidates.items():
        if unescape_name(label) in inputs and len(indices) == 1:
            raise InputError(
                f"{locations[label]} has no output: {label[:60]!r} is an input on another edge; "
                "write input / output, with blanks around the separating slash"
            )
        if len(indices) > 1:
            pairs[label] = infer_split(label, indices, inputs, outputs, locations[label])
            inferred_labels.append(label)
    if inferred_labels:
        label = inferred_labels[0]
        progress.log_message(
            f"labels with several slashes ({len(inferred_labels):,}) are split after an input that another "
            f"edge has: {locations[label]} has the input {pairs[label][0]!r}"
        )
    return pairs


def infer_split(
    label: str, indices: list[int], prefixes: Collection[str], suffixes: Collection[str], location: str
) -> tuple[str, str]:
    """Return the only split of `label` at `indices` with a part among `prefixes` or `suffixes`.

    Raise `InputError` for `location` if there is not exactly one, or if its first part is not in `prefixes`.
    """
    splits = [split_at(label, index) for index in indices] if len(indices) <= _MAX_COMPARED_SPLITS else []
    supported = [pair for pair in splits if pair[0] in prefixes or pair[1] in suffixes]
    if len(supported) != 1 or supported[0][0] not in prefixes:
        raise InputError(
            f"{location} can be split at {len(indices)} slashes; put blanks around only the separating one, "
            f"as in 'a/b / c', or {SLASH_HINT}"
        )
    return supported[0]


def _mask_brackets(label: str) -> str:
    return _BRACKETED.sub(lambda match: "_" * len(match[0]), label)
