"""The status bits of a step."""

from enum import IntFlag


class Status(IntFlag):
    """The flags that a step reports beside its outputs."""

    INPUT_CLAMPED = 1
    OUTPUT_CLAMPED = 2
    WARMING_UP = 4
    # 8 is NOT_A_NUMBER, which only the exported C `encode` sets.
    UNSPECIFIED_TRANSITION = 16
    OUTSIDE_TRAINING_RANGE = 32
