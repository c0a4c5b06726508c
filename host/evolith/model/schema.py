"""The layout of a model file's JSON, at the current format version."""

from collections.abc import Sequence
from typing import Any, Literal, cast

from evolith.errors import require
from evolith.model.columns import CategoricalColumn, Column, NumericColumn
from evolith.model.dynamics import Autoregressive, Dynamics, Stateless, StateMachine
from evolith.model.fsm.machine import EncodedMachine
from evolith.model.interpreter import Reply, Request
from evolith.model.intervals import Interval
from evolith.model.metadata import Design, Evaluation, ParetoPoint, Provenance, SearchHistory
from evolith.model.migrations import VERSION
from evolith.model.program import Program
from evolith.model.records import Record

FORMAT = "evolith-model"


class StoredVector(Record, frozen=True, array_like=True):
    """A test vector: a request and the interpreter's reply."""

    request: Request
    reply: Reply


class ModelBase(Record, frozen=True, kw_only=True):
    """The fields that a `Model` and its file have in common."""

    program: Program
    vectors: tuple[StoredVector, ...] = ()
    """A synthetic run from reset, with the interpreter's replies."""
    origin: Provenance = Provenance()
    design: Design = Design()
    evaluation: Evaluation | None = None
    front: tuple[ParetoPoint, ...] = ()
    """The Pareto front: the best model at each cost, cheapest first."""
    history: SearchHistory = ()


class _StoredColumn(Record, frozen=True):
    name: str
    scale: float
    offset: float
    limits: Interval
    symbols: tuple[str, ...] = ()
    training_range: Interval | None = None
    is_logarithmic: bool = False

    def to_column(self, kind: str) -> Column:
        """Return the column, in a model of `kind`."""
        categorical = CategoricalColumn(self.name, self.symbols)
        if kind == StateMachine.kind and _store_column(categorical) == self:
            return categorical
        require(not self.symbols, f"column {self.name!r} has symbols, but its format is numeric: {self}")
        return NumericColumn(
            self.name, self.scale, self.offset, self.limits, self.training_range, self.is_logarithmic
        )


class _StoredModel(ModelBase, frozen=True, kw_only=True):
    """A model as its file lays it out."""

    kind: Literal["table", "series", "machine"]
    inputs: tuple[_StoredColumn, ...]
    outputs: tuple[_StoredColumn, ...]
    series: Autoregressive | None = None
    machine: EncodedMachine | None = None

    def to_fields(self) -> dict[str, Any]:
        """Return the keyword arguments that construct the `Model`."""
        is_machine = self.kind == StateMachine.kind
        dynamics = StateMachine(self.machine) if is_machine else self.series or Stateless()
        require(
            (self.kind, self.machine, bool(self.series))
            == (dynamics.kind, dynamics.machine, dynamics.lags > 0),
            f"its `series` and `machine` do not match its kind, {self.kind!r}",
        )
        inputs, outputs = (
            tuple(c.to_column(self.kind) for c in side) for side in (self.inputs, self.outputs)
        )
        return {"inputs": inputs, "outputs": outputs, "dynamics": dynamics, **_get_base_fields(self)}


class ModelFile(Record, frozen=True):
    """The top-level JSON object."""

    format: str
    version: int
    hash: str
    model: _StoredModel


def _store_column(column: Column) -> _StoredColumn:
    return _StoredColumn(*(getattr(column, name) for name in _StoredColumn.__struct_fields__))


def _get_base_fields(model: ModelBase) -> dict[str, Any]:
    return {name: getattr(model, name) for name in ModelBase.__struct_fields__}


def build_model_file(
    base: ModelBase, inputs: Sequence[Column], outputs: Sequence[Column], dynamics: Dynamics, model_hash: str
) -> ModelFile:
    """Return the file of the model that has `base`, `inputs`, `outputs`, `dynamics` and `model_hash`."""
    stored = _StoredModel(
        kind=cast(Any, dynamics.kind),
        inputs=tuple(map(_store_column, inputs)),
        outputs=tuple(map(_store_column, outputs)),
        series=dynamics if isinstance(dynamics, Autoregressive) else None,
        machine=dynamics.machine,
        **_get_base_fields(base),
    )
    return ModelFile(FORMAT, VERSION, model_hash, stored)
