"""The options of `evolve`: declared, converted and validated once, before any work."""

import threading
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from os import PathLike
from typing import Any, Literal

from evolith.converters import (
    MAX_LAGS,
    convert_count,
    convert_directions,
    convert_flag,
    convert_missing_codes,
    convert_names,
    convert_path,
    convert_positive_number,
    convert_ranges,
    convert_sources,
    convert_text,
    make_choice_converter,
    make_integer_converter,
)
from evolith.errors import InputError
from evolith.reader_options import ReaderArguments, declare_option

convert_worker_count = make_integer_converter(1, 4_096)
COLUMN_OPTIONS = {
    "target",
    "inputs",
    "ignore",
    "missing",
    "lags",
    "horizon",
    "free_run",
    "time_column",
    "test",
    "group",
}
"""The options that select the rows and columns of a table, which a built-in task fixes."""
_TABLE_OPTIONS = COLUMN_OPTIONS | {"adapt", "metric", "monotonic", "output_range", "integer"}


@dataclass(frozen=True)
class EvolveOptions(ReaderArguments):
    """The arguments of `evolith.evolve`. After construction each holds a plain, valid value."""

    source: Any
    _: KW_ONLY
    target: str | Sequence[str] = declare_option((), convert_names)
    inputs: Sequence[str] | None = declare_option(None, convert_names)
    ignore: Sequence[str] = declare_option((), convert_names)
    missing: Any = declare_option((), convert_missing_codes)
    test: Any = declare_option((), convert_sources)
    group: str | None = declare_option(None, convert_text)
    metric: Literal["rmse", "max-error"] = declare_option("rmse", make_choice_converter("rmse", "max-error"))
    monotonic: Any = declare_option((), convert_directions)
    output_range: Any = declare_option((), convert_ranges)
    integer: str | Sequence[str] = declare_option((), convert_names)
    unspecified: Literal["hold", "dont-care"] | None = declare_option(
        None, make_choice_converter("hold", "dont-care")
    )
    lags: int | None = declare_option(None, make_integer_converter(1, MAX_LAGS))
    horizon: int | None = declare_option(None, convert_count)
    free_run: bool = declare_option(False, convert_flag)
    board: str | None = declare_option(None, convert_text)
    optimize: Literal["speed", "size"] | None = declare_option(None, make_choice_converter("speed", "size"))
    max_instructions: int | None = declare_option(None, convert_count)
    max_flash: int | None = declare_option(None, convert_count)
    on: str | None = declare_option(None, convert_text)
    port: str | None = declare_option(None, convert_text)
    method: Literal["default", "paper"] = declare_option("default", make_choice_converter("default", "paper"))
    seed: int = declare_option(0, make_integer_converter(0, 2**63 - 1))
    time: float | None = declare_option(None, convert_positive_number)
    effort: float = declare_option(1.0, convert_positive_number)
    workers: int | None = declare_option(None, convert_worker_count)
    scheduler: str | None = declare_option(None, convert_text)
    adapt: Any = None
    rehearse: bool = declare_option(True, convert_flag)
    output: str | PathLike[str] | None = declare_option(None, convert_path)
    force: bool = declare_option(False, convert_flag)
    resume: bool = declare_option(False, convert_flag)
    stop: threading.Event | None = None
    progress: bool = declare_option(False, convert_flag)

    def __post_init__(self) -> None:
        super().__post_init__()
        conflicts = {
            "`source` is an empty list; give at least one table": not self.sources,
            f"`stop` must be a threading.Event, got {self.stop!r:.80}": (
                self.stop is not None and not hasattr(self.stop, "is_set")
            ),
            f"give `horizon={self.horizon}` or `free_run=True`, not both": self.horizon and self.free_run,
            "`method='paper'` cannot be combined with `adapt` or `resume`": (
                self.method == "paper" and (self.adapt is not None or self.resume)
            ),
            f"`method='paper'` cannot be combined with `monotonic` or `metric={self.metric!r}`": (
                self.method == "paper" and (self.monotonic or self.metric != "rmse")
            ),
            "`rehearse=False` needs `adapt`, the model whose outputs would be rehearsed": (
                not self.rehearse and self.adapt is None
            ),
            "`resume` needs `output`, beside which the checkpoint is stored": self.resume and not self.output,
            f"`port={self.port!r}` needs `on`, to name the board at that port": self.port and not self.on,
            f"`on={self.on!r}` and `board={self.board!r}` name different boards": (
                self.on and self.board and self.on.lower() != self.board.lower()
            ),
        }
        for message, is_violated in conflicts.items():
            if is_violated:
                raise InputError(message)

    @property
    def sources(self) -> list[Any]:
        """`source` as a list."""
        return list(self.source) if isinstance(self.source, list | tuple) else [self.source]

    @property
    def table_option_names(self) -> list[str]:
        """The options that are set and that apply only to a table or a series."""
        return [
            option.name
            for option in fields(self)
            if option.name in _TABLE_OPTIONS and getattr(self, option.name) != option.default
        ]

    def format_table_options(self) -> str:
        """Return `table_option_names` as text for an error message."""
        return ", ".join(f"`{name}`" for name in self.table_option_names)
