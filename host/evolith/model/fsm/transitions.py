"""The ports and transitions of a state machine, and the limits on their sizes."""

from typing import Literal, NamedTuple

from evolith.model.records import Record

MAX_STATES = 8_192
MAX_TRANSITIONS = 30_000
MAX_PORT_BITS = 128
MAX_SYMBOLS = 1_024

ANY = -1
"""As an input, every value. As an output or a next state, a don't-care."""

NONE_SYMBOL = "none"

type UnspecifiedPolicy = Literal["hold", "dont-care"]


class MachinePort(Record, frozen=True):
    """An input or an output of a state machine."""

    name: str
    symbols: tuple[str, ...] = ()
    """The names of its values. A port with none is a bit."""

    @property
    def value_count(self) -> int:
        """The number of values."""
        return len(self.symbols) or 2

    @property
    def bit_count(self) -> int:
        """The number of bits in a binary code of the values."""
        return max((self.value_count - 1).bit_length(), 1)

    @property
    def none_code(self) -> int:
        """An output's value in a step that gives no output: 0 for a bit, else the symbol "none".

        A machine with no unspecified pair needs no such symbol. It is then one past the last symbol, so that
        an invalid input or state code cannot be taken for a real output.
        """
        if NONE_SYMBOL in self.symbols:
            return self.symbols.index(NONE_SYMBOL)
        folded = [symbol.casefold() for symbol in self.symbols]
        return folded.index(NONE_SYMBOL) if NONE_SYMBOL in folded else len(folded)


class Transition(NamedTuple):
    """A state and input codes, with the next state and output codes. All but `state` may be `ANY`."""

    state: int
    inputs: tuple[int, ...]
    next: int
    outputs: tuple[int, ...]
