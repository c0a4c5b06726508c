"""Progress messages and progress bars, on standard error."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Never

if TYPE_CHECKING:
    from tqdm import tqdm


def escape_unprintable(text: str) -> str:
    """Return `text` with unprintable characters escaped, so that a user's file cannot control a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


# Not a ContextVar, because messages also come from other threads.
_message_formatters: list[Callable[[str], str]] = []


@contextmanager
def use_message_formatter(formatter: Callable[[str], str]) -> Iterator[None]:
    """Pass every progress message and note through `formatter` until the context exits."""
    _message_formatters.append(formatter)
    try:
        yield
    finally:
        _message_formatters.pop()


def format_message(message: str) -> str:
    """Return `message` after the current formatter, if any, with control characters escaped."""
    return escape_unprintable(_message_formatters[-1](message) if _message_formatters else message)


@dataclass(frozen=True)
class Progress:
    """Writes progress messages and bars, if enabled."""

    is_enabled: bool = False

    def log_message(self, message: str) -> None:
        """Write `message` as one line, without disturbing a progress bar."""
        if self.is_enabled:
            from tqdm import tqdm

            tqdm.write(format_message(message), file=sys.stderr)

    def create_bar(self, label: str, total: float) -> tqdm[Never]:
        """Return a progress bar named `label` that is complete at `total`."""
        from tqdm import tqdm

        is_terminal = self.is_enabled and sys.stderr.isatty()
        return tqdm(
            desc=label,
            total=total,
            disable=not self.is_enabled,
            file=sys.stderr if is_terminal else _LineWriter(),
            leave=False,
            miniters=0,
            mininterval=0.1 if is_terminal else 2,
            bar_format="{desc}: {percentage:3.0f}%" + "|{bar:24}|" * is_terminal + " {elapsed}{postfix}",
        )


class _LineWriter(io.StringIO):
    """Writes each update of a progress bar as a line, for a standard error that is a file or a pipe."""

    def write(self, text: str) -> int:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)
        return len(text)


SILENT = Progress()
