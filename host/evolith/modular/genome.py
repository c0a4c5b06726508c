"""Systems as JSON data for model files and checkpoints, and their summary as a `Design`."""

import itertools
from collections import Counter
from typing import Any

import msgspec
import numpy as np

from evolith.arrays import Indices
from evolith.errors import InputError
from evolith.model import Design, Model, Module
from evolith.modular.modules import compute_feature_dependencies, find_combiner_inputs, partition_modules
from evolith.modular.problem import Problem
from evolith.modular.space import SearchSpace
from evolith.modular.systems import System
from evolith.modular.training import DECAY_GROUP_COUNT
from evolith.network.graph import COMBINER_UNIT, CURVE, FEATURE, KIND_NAMES, OUTPUT, UNIT
from evolith.network.layout import build_feature_layout


class Genome(msgspec.Struct):
    """The float system that a model file stores. The explicit field names are its keys."""

    system: System
    standardization: list[tuple[float, float]] = msgspec.field(name="standards")
    """The mean and standard deviation of each column: the inputs, then the targets."""
    modules: list[list[int]]
    """For each module of the design, the signals that it passes to the combiner."""


def to_json_data(value: object) -> Any:
    """Return `value` as JSON data, with each array as `[dtype, items]`."""

    def encode_array(array: Any) -> object:
        return [array.dtype.name, array.tolist()] if isinstance(array, np.ndarray) else array.item()

    # The round trip makes a model equal to itself after it is saved and loaded.
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=encode_array))


def from_json_data(data: object, value_type: type[Any]) -> Any:
    """Convert the JSON `data` to `value_type`. This is the inverse of `to_json_data`."""
    return msgspec.convert(data, value_type, dec_hook=lambda _, pair: np.array(pair[1], _DTYPES[pair[0]]))


_DTYPES = {"int64": np.int64, "float64": np.float64, "bool": np.bool_}


def build_design(system: System, problem: Problem, space: SearchSpace, merged: bool) -> Design:
    """Return the modules, combiner and genome of `system`, which was evolved for `problem` in `space`.

    Unless `merged`, each signal that the combiner reads is a module, as in the published method.
    """
    network = system.network
    names = [column_format.column.name for column_format in problem.features.formats]
    dependencies = compute_feature_dependencies(network)

    def count_units(nodes: Indices) -> dict[str, int]:
        return dict(Counter(KIND_NAMES[kind] for kind in network.kind[nodes]))

    groups = (
        partition_modules(network, dependencies, space.is_related)
        if merged
        else list(find_combiner_inputs(network)[:, None])
    )
    modules, is_counted = [], np.zeros(len(network.layer), bool)
    for signals in groups:
        features = np.flatnonzero(dependencies[signals].any(axis=0))
        columns, lags = space.feature_column[features], space.feature_lag[features]
        in_module = network.find_ancestors(signals) & ~is_counted
        is_counted |= in_module
        inputs = {names[column]: tuple(lags[columns == column].tolist()) for column in np.unique(columns)}
        unit_counts = count_units(np.flatnonzero(in_module & (network.layer == UNIT)))
        if curve_count := int(np.count_nonzero(in_module & (network.layer == CURVE))):
            unit_counts["curve"] = curve_count
        modules.append(Module(tuple(inputs), unit_counts, inputs if problem.dynamics.lags else None))
    standardization = [(column_format.mean, column_format.std) for column_format in problem.features.formats]
    genome = Genome(system, standardization, [signals.tolist() for signals in groups])
    return Design(tuple(modules), count_units(network.select_signals(COMBINER_UNIT)), to_json_data(genome))


def read_genome(model: Model, design: Design) -> Genome:
    """Return the genome of `design`. Raise `InputError` if it is missing or does not match `model`."""
    try:
        genome: Genome = from_json_data(design.genome, Genome)
        network, lags = genome.system.network, model.dynamics.lags
        is_valid = (
            len(genome.standardization) == len(model.inputs) + len(model.outputs)
            and all(std > 0 for _, std in genome.standardization)
            and network.first_node
            == len(build_feature_layout(len(model.inputs), len(model.outputs), lags).column)
            and len(genome.modules) == len(design.modules)
            and sorted(itertools.chain(*genome.modules)) == find_combiner_inputs(network).tolist()
            and len(network.outputs) == len(model.outputs)
            and network.layer.shape == network.kind.shape == genome.system.is_interpolated.shape
            and network.source.shape == network.target.shape == network.weight.shape
            and genome.system.hyperparameters.decays.shape == (DECAY_GROUP_COUNT,)
            and FEATURE <= network.layer.min() <= network.layer.max() <= OUTPUT
            and network.kind.max() < len(KIND_NAMES)
            and min(
                network.source.min(), network.kind.min(), *np.diff(network.layer), *np.diff(network.target)
            )
            >= 0
            and (network.layer[network.source] < network.layer[network.target]).all()
        )
    except msgspec.ValidationError, LookupError, TypeError, ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(f"the float genome of model {model.hash} is missing or damaged")
    return genome
