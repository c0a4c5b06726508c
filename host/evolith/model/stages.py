"""The stage types. Each class defines its results, their ranges and its number of multiplies.

Every value of a program has a slot: first the inputs, then the registers, then each stage's results in
order. A stage reads any earlier slots. `>>` rounds towards minus infinity.
"""

from collections.abc import Sequence

from evolith.errors import InputError
from evolith.model.intervals import BIT, INT16, INT32, Interval
from evolith.model.records import Record
from evolith.model.status import Status


def _validate_shift(shift: int, max_shift: int) -> None:
    if not 0 <= shift <= max_shift:
        raise InputError(f"shift must be in [0, {max_shift}], got {shift}")


class SumRow(Record, frozen=True):
    """`(bias + sum(weight * value)) >> shift`."""

    inputs: tuple[int, ...]
    weights: tuple[int, ...]
    bias: int = 0
    shift: int = 0

    def evaluate(self, values: Sequence[int]) -> int:
        """Return the result, given the `values` of all earlier slots."""
        total = self.bias
        for slot, weight in zip(self.inputs, self.weights, strict=True):
            total += weight * values[slot]
        return total >> self.shift

    def compute_range(self, ranges: Sequence[Interval]) -> Interval:
        """Return the result's range, given the `ranges` of earlier slots. Raise `InputError` on overflow."""
        if len(self.inputs) != len(self.weights):
            raise InputError(
                f"a sum needs one weight per input, got {len(self.weights)} for {len(self.inputs)} inputs"
            )
        _validate_shift(self.shift, 31)
        terms = [Interval(self.bias, self.bias)]
        for slot, weight in zip(self.inputs, self.weights, strict=True):
            if not 0 < abs(weight) <= INT16.high:
                raise InputError(f"weight must be non-zero with magnitude at most {INT16.high}, got {weight}")
            # Multipliers are 16 by 16 bits; a wider value can only be added or subtracted.
            if abs(weight) != 1 and not INT16.contains(ranges[slot]):
                raise InputError(f"multiplied slot {slot} must fit int16, got range {list(ranges[slot])}")
            terms.append(Interval(*sorted(weight * end for end in ranges[slot])))
        # Back ends add the terms in any order, and may subtract a term's negation.
        min_partial_sum, max_partial_sum = (
            sum(min(t.low, 0) for t in terms),
            sum(max(t.high, 0) for t in terms),
        )
        if max(-min_partial_sum, max_partial_sum) > INT32.high:
            raise InputError(f"partial sums in [{min_partial_sum}, {max_partial_sum}] can overflow int32")
        return Interval(sum(t.low for t in terms) >> self.shift, sum(t.high for t in terms) >> self.shift)


class DistanceRow(Record, frozen=True):
    """`sum((value - centre) ** 2) >> shift`."""

    inputs: tuple[int, ...]
    centres: tuple[int, ...]
    shift: int = 0

    def evaluate(self, values: Sequence[int]) -> int:
        """Return the result, given the `values` of all earlier slots."""
        total = 0
        for slot, centre in zip(self.inputs, self.centres, strict=True):
            total += (values[slot] - centre) ** 2
        return total >> self.shift

    def compute_range(self, ranges: Sequence[Interval]) -> Interval:
        """Return the result's range, given the `ranges` of earlier slots. Raise `InputError` on overflow."""
        if not len(self.inputs) == len(self.centres) > 0:
            raise InputError(
                "a distance needs at least one input and one centre per input, "
                f"got {len(self.centres)} centres for {len(self.inputs)} inputs"
            )
        _validate_shift(self.shift, 31)
        min_distance = max_distance = 0
        for slot, centre in zip(self.inputs, self.centres, strict=True):
            offset = Interval(ranges[slot].low - centre, ranges[slot].high - centre)
            if not all(INT16.contains(part) for part in (ranges[slot], Interval(centre, centre), offset)):
                raise InputError(
                    f"slot {slot}, its centre and their difference must fit int16, "
                    f"got range {list(ranges[slot])} and centre {centre}"
                )
            min_distance += offset.clamp(0) ** 2
            max_distance += offset.max_magnitude**2
        if max_distance > INT32.high:
            raise InputError(f"a squared distance of up to {max_distance} can overflow int32")
        return Interval(min_distance >> self.shift, max_distance >> self.shift)


class _Stage(Record, frozen=True, tag_field="kind"):
    """Each concrete stage states its `tag`, which model files store and which must never change."""

    name: str


class _RowStage(_Stage, frozen=True):
    """A stage in which each result has inputs of its own."""

    rows: tuple[SumRow | DistanceRow, ...]

    def __len__(self) -> int:
        return len(self.rows)

    def get_input_slots(self, index: int) -> tuple[int, ...]:
        """Return the slots that result `index` reads."""
        return self.rows[index].inputs

    def evaluate(self, values: Sequence[int]) -> list[int]:
        """Return the results, given the `values` of all earlier slots."""
        return [row.evaluate(values) for row in self.rows]

    def compute_ranges(self, ranges: Sequence[Interval]) -> list[Interval]:
        """Return each result's range, given the `ranges` of all earlier slots.

        Raise `InputError` if a field is invalid or the arithmetic can overflow.
        """
        return [row.compute_range(ranges) for row in self.rows]


class Sum(_RowStage, frozen=True, tag="sum"):
    """One weighted sum for each of `rows`."""

    rows: tuple[SumRow, ...]

    def count_multiplies(self) -> int:
        """Return the number of weights other than 1 and -1."""
        return sum(abs(weight) != 1 for row in self.rows for weight in row.weights)


class Distance(_RowStage, frozen=True, tag="distance"):
    """One squared distance for each of `rows`."""

    rows: tuple[DistanceRow, ...]

    def count_multiplies(self) -> int:
        """Return the number of squared terms."""
        return sum(len(row.inputs) for row in self.rows)


class _ElementwiseStage(_Stage, frozen=True):
    """A stage in which result i depends on input i alone."""

    inputs: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.inputs)

    def get_input_slots(self, index: int) -> tuple[int, ...]:
        """Return the slot that result `index` reads."""
        return (self.inputs[index],)


class LookupTable(_ElementwiseStage, frozen=True, tag="table"):
    """The entry at `value >> shift`. A value outside `domain` saturates, and sets no status bit."""

    entries: tuple[int, ...]
    shift: int
    interpolate: bool

    @property
    def domain(self) -> Interval:
        """The input values that do not saturate."""
        return Interval(0, ((len(self.entries) - self.interpolate) << self.shift) - 1)

    def evaluate(self, values: Sequence[int]) -> list[int]:
        """Return the results, given the `values` of all earlier slots."""
        results, domain = [], self.domain
        for slot in self.inputs:
            index, fraction = divmod(domain.clamp(values[slot]), 1 << self.shift)
            entry = self.entries[index]
            if self.interpolate:
                entry += ((self.entries[index + 1] - entry) * fraction) >> self.shift
            results.append(entry)
        return results

    def compute_ranges(self, ranges: Sequence[Interval]) -> list[Interval]:
        """Return each result's range, given the `ranges` of all earlier slots.

        Raise `InputError` if a field is invalid or the arithmetic can overflow.
        """
        if len(self.entries) < 2:
            raise InputError(f"a lookup table needs at least 2 entries, got {len(self.entries)}")
        _validate_shift(self.shift, 15 if self.interpolate else 30)
        if not INT32.contains(self.domain):
            raise InputError(f"a lookup table's domain must fit int32, got {list(self.domain)}")
        entry_range = Interval(min(self.entries), max(self.entries))
        if not INT16.contains(entry_range):
            raise InputError(f"a lookup table's entries must fit int16, got range {list(entry_range)}")
        if self.interpolate:
            max_slope = max(abs(b - a) for a, b in zip(self.entries, self.entries[1:], strict=False))
            if max_slope > INT16.high:
                raise InputError(
                    f"the difference between interpolated entries must fit int16, got {max_slope}"
                )
        return [entry_range] * len(self)

    def count_multiplies(self) -> int:
        """Return the number of interpolations."""
        return len(self) * self.interpolate


class Relu(_ElementwiseStage, frozen=True, tag="relu"):
    """`max(value, 0)`."""

    def evaluate(self, values: Sequence[int]) -> list[int]:
        """Return the results, given the `values` of all earlier slots."""
        return [max(values[slot], 0) for slot in self.inputs]

    def compute_ranges(self, ranges: Sequence[Interval]) -> list[Interval]:
        """Return each result's range, given the `ranges` of all earlier slots."""
        return [Interval(max(ranges[slot].low, 0), max(ranges[slot].high, 0)) for slot in self.inputs]

    def count_multiplies(self) -> int:
        """Return 0."""
        return 0


class Threshold(_ElementwiseStage, frozen=True, tag="step"):
    """1 where the value is at least 0, else 0."""

    def evaluate(self, values: Sequence[int]) -> list[int]:
        """Return the results, given the `values` of all earlier slots."""
        return [int(values[slot] >= 0) for slot in self.inputs]

    def compute_ranges(self, ranges: Sequence[Interval]) -> list[Interval]:
        """Return each result's range, given the `ranges` of all earlier slots."""
        return [BIT] * len(self)

    def count_multiplies(self) -> int:
        """Return 0."""
        return 0


class Clamp(_ElementwiseStage, frozen=True, tag="clamp"):
    """Saturates each value to its limits. If any changes, the step's status gains `flag`, which may be 0."""

    limits: tuple[Interval, ...]
    flag: int

    def evaluate(self, values: Sequence[int]) -> list[int]:
        """Return the results, given the `values` of all earlier slots."""
        return [limit.clamp(values[slot]) for slot, limit in zip(self.inputs, self.limits, strict=True)]

    def compute_ranges(self, ranges: Sequence[Interval]) -> list[Interval]:
        """Return each result's range, given the `ranges` of all earlier slots.

        Raise `InputError` if a field is invalid or the arithmetic can overflow.
        """
        if len(self.inputs) != len(self.limits):
            raise InputError(
                f"a clamp needs limits for each input, got {len(self.limits)} for {len(self.inputs)} inputs"
            )
        for limit in self.limits:
            if not INT32.contains(limit):
                raise InputError(f"a clamp's limits must be in order and fit int32, got {list(limit)}")
        if self.flag not in (0, *Status):
            raise InputError(f"a clamp's flag must be 0 or one status bit, got {self.flag}")
        return [
            Interval(limit.clamp(ranges[slot].low), limit.clamp(ranges[slot].high))
            for slot, limit in zip(self.inputs, self.limits, strict=True)
        ]

    def count_multiplies(self) -> int:
        """Return 0."""
        return 0


Stage = Sum | Distance | LookupTable | Relu | Threshold | Clamp
