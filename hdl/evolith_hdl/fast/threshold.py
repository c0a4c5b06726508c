"""Threshold units on bits as gates, which synthesise to much less logic than adders."""

from collections.abc import Sequence
from functools import cache

from amaranth import Cat, Const, Module, Value

from evolith_hdl.arithmetic import add_wire

_MAX_DECISION_NODES = 4096
_MAX_DIAGRAM_DEPTH = 64


def has_small_gate_form(weights: Sequence[int], bias: int) -> bool:
    """Return whether the unit of `weights` and `bias` is an AND, an OR or a small decision diagram."""
    magnitudes = [abs(weight) for weight in weights]
    threshold = _compute_threshold(weights, bias)
    if min(magnitudes, default=0) >= min(threshold, sum(magnitudes) - threshold + 1):
        return True
    return (
        len(magnitudes) <= _MAX_DIAGRAM_DEPTH
        and min(2 ** len(magnitudes), len(magnitudes) * sum(magnitudes)) <= _MAX_DECISION_NODES
    )


def add_threshold_gates(m: Module, bits: Sequence[Value], weights: Sequence[int], bias: int) -> Value:
    """Add to `m` the gates for `bias + dot(weights, bits) >= 0`."""
    sorted_terms = sorted(zip(weights, bits, strict=True), key=lambda pair: -abs(pair[0]))
    magnitudes = [abs(weight) for weight, _ in sorted_terms]
    literals = [bit if weight > 0 else ~bit for weight, bit in sorted_terms]

    @cache
    def build_gate(first: int, threshold: int) -> Value:
        """Return whether the weights of the true literals from `first` on sum to `threshold` or more."""
        slack = sum(magnitudes[first:]) - threshold
        if threshold <= 0 or slack < 0:
            return Const(threshold <= 0, 1)
        if sufficient := sum(size >= threshold for size in magnitudes[first:]):
            rest = first + sufficient
            gate = Cat(*literals[first:rest], build_gate(rest, threshold)).any()
        elif necessary := sum(size > slack for size in magnitudes[first:]):
            rest = first + necessary
            gate = Cat(*literals[first:rest], build_gate(rest, threshold - sum(magnitudes[first:rest]))).all()
        else:
            gate = literals[first] & build_gate(first + 1, threshold - magnitudes[first]) | build_gate(
                first + 1, threshold
            )
        return add_wire(m, "gate", gate)

    return build_gate(0, _compute_threshold(weights, bias))


def _compute_threshold(weights: Sequence[int], bias: int) -> int:
    """Return the threshold after each negative weight becomes a positive one on the inverted bit."""
    return -bias - sum(weight for weight in weights if weight < 0)
