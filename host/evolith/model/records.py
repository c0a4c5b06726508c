"""The base class of everything that a model file stores."""

from msgspec import Struct


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    """An immutable part of the model file. Its field names are the stored keys."""
