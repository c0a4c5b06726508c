"""A paper's claims compared with the reproduced results, and the types that all experiments share."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    # Worker processes import this module, and do not need polars.
    import polars as pl

Rows = list[dict[str, Any]]
Job = tuple[str, Callable[[], Rows]]
"""The name of a result table, and a picklable function that returns rows to append to it."""
type Tables = Mapping[str, pl.DataFrame]


class Claim(NamedTuple):
    """One statement of a paper and the reproduced result. The field names are `--json` keys."""

    where: str
    paper: str
    ours: str
    agrees: bool


class Findings(NamedTuple):
    """The evaluated claims of one paper, and the files that support them."""

    claims: list[Claim]
    files: dict[str, bytes | str]
    """Plots and summary tables, by file name."""


def format_claims_table(claims: Sequence[Claim]) -> str:
    """Return `claims` as a Markdown table."""
    rows = [("where", "the paper", "here", "agrees"), ("---",) * 4]
    rows += [(*claim[:3], "yes" if claim.agrees else "**no**") for claim in claims]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
