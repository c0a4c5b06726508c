"""The integer model: the interface between the searches and the back ends."""

from evolith.model.builder import ProgramBuilder
from evolith.model.columns import CategoricalColumn, Column, NumericColumn
from evolith.model.cost_model import CostModel
from evolith.model.costs import Cost, CostCoefficients, CostTable
from evolith.model.dynamics import Autoregressive, Dynamics, Stateless, StateMachine
from evolith.model.fsm.machine import Machine
from evolith.model.interpreter import RESET, Interpreter, Operation, Reply, Request, interpret_requests
from evolith.model.intervals import BIT, INT16, INT32, Interval
from evolith.model.metadata import (
    Accuracy,
    Design,
    Evaluation,
    Histogram,
    Module,
    OptimizeMode,
    ParetoPoint,
    Provenance,
    SearchHistory,
    SearchMethod,
    Timing,
)
from evolith.model.model import Model
from evolith.model.program import Program, Register
from evolith.model.schema import StoredVector
from evolith.model.stages import (
    Clamp,
    Distance,
    DistanceRow,
    LookupTable,
    Relu,
    Stage,
    Sum,
    SumRow,
    Threshold,
)
from evolith.model.status import Status
from evolith.model.storage import load

__all__ = [
    "BIT",
    "INT16",
    "INT32",
    "RESET",
    "Accuracy",
    "Autoregressive",
    "CategoricalColumn",
    "Clamp",
    "Column",
    "Cost",
    "CostCoefficients",
    "CostModel",
    "CostTable",
    "Design",
    "Distance",
    "DistanceRow",
    "Dynamics",
    "Evaluation",
    "Histogram",
    "Interpreter",
    "Interval",
    "LookupTable",
    "Machine",
    "Model",
    "Module",
    "NumericColumn",
    "Operation",
    "OptimizeMode",
    "ParetoPoint",
    "Program",
    "ProgramBuilder",
    "Provenance",
    "Register",
    "Relu",
    "Reply",
    "Request",
    "SearchHistory",
    "SearchMethod",
    "Stage",
    "StateMachine",
    "Stateless",
    "Status",
    "StoredVector",
    "Sum",
    "SumRow",
    "Threshold",
    "Timing",
    "interpret_requests",
    "load",
]
