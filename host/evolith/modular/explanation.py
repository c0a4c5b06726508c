"""A saved model's float network on rows of data: what it predicts, and what each module contributes."""

from dataclasses import replace

import numpy as np

from evolith.arrays import Floats, Indices, Singles
from evolith.model import Model
from evolith.modular.genome import read_genome
from evolith.modular.modules import find_combiner_edges
from evolith.modular.samples import ForwardPass, Rollout, Samples
from evolith.network.graph import CONSTANT_SIGNAL, Network
from evolith.network.layout import build_feature_layout


class FloatNetwork:
    """The float network of a model, with the conversions between the user's units and its own."""

    def __init__(self, model: Model) -> None:
        """Read the genome of `model`."""
        genome = read_genome(model, model.design)
        self.network, self.modules = genome.system.network, genome.modules
        self._columns, self._input_count = (*model.inputs, *model.outputs), len(model.inputs)
        self._low, self._high = np.array([c.decode_codes(np.array(c.limits)) for c in self._columns]).T
        self._mean, self._std = np.array(genome.standardization).T
        self._layout = build_feature_layout(len(model.inputs), len(model.outputs), model.dynamics.lags)

    def build_features(self, columns: Floats, rows: Indices) -> Singles:
        """Return [feature, sample] for `rows` of `columns`: [row, column] of the inputs, then the targets."""
        column, lag = self._layout
        clamped = np.clip(columns[rows[:, None] - lag, column], self._low[column], self._high[column])
        for index in np.flatnonzero([c.is_logarithmic for c in self._columns]):
            clamped[:, column == index] = np.log2(clamped[:, column == index])
        features: Singles = ((clamped - self._mean[column]) / self._std[column]).T.astype(
            np.float32, order="C"
        )
        features[CONSTANT_SIGNAL] = 1
        return features

    def convert_to_user_units(self, predictions: Singles) -> Floats:
        """Convert standardized `predictions`, [target, sample], to [sample, target], within the limits."""
        targets = slice(self._input_count, None)
        values = predictions.T * self._std[targets] + self._mean[targets]
        return np.asarray(np.clip(values, self._low[targets], self._high[targets]))

    def run_windows(self, columns: Floats, first_rows: Indices, step_count: int) -> Floats:
        """Return [step, window, target] for `step_count` steps from each of `first_rows` of `columns`.

        Within a window, the network reads its own outputs in place of the measured targets.
        """
        features = self.build_features(columns, (np.arange(step_count)[:, None] + first_rows).ravel())
        column, lag = self._layout
        fed_back = np.flatnonzero((column >= self._input_count) & (lag > 0))
        limits = ((np.array([self._low, self._high]) - self._mean) / self._std).T[self._input_count :]
        rollout = Rollout(
            window_count=len(first_rows),
            feedback=np.c_[fed_back, column[fed_back] - self._input_count, lag[fed_back]],
            limits=limits.astype(np.float32, order="C"),
            first_scored=0,
        )
        targets = np.zeros((len(limits), features.shape[1]), np.float32)
        samples = Samples(features, targets, rollout if step_count > 1 else None)
        values = self.convert_to_user_units(ForwardPass(self.network, samples).predictions)
        return values.reshape(step_count, len(first_rows), -1)


class Explanation:
    """The float network of a model, evaluated one step ahead on some rows."""

    def __init__(self, model: Model, columns: Floats, rows: Indices) -> None:
        """Evaluate `model` on `rows` of `columns`, which is [row, column] of the inputs, then the targets.

        Each of `rows` must have its full history of lags in `columns`.
        """
        self._float_network = FloatNetwork(model)
        self._network, self._modules = self._float_network.network, self._float_network.modules
        features = self._float_network.build_features(columns, rows)
        self._forward_pass = ForwardPass.from_features(self._network, features)

    def compute_predictions(self) -> Floats:
        """Return [row, target], one step ahead."""
        return self._predict(self._network)

    def compute_module_outputs(self) -> list[Floats]:
        """Return, for each module, [row, target] with the other modules' outputs fixed at their means."""
        network = self._network
        means = self._forward_pass.get_signals(np.arange(len(network.layer))).mean(axis=1)[network.source]
        outputs = []
        for signals in self._modules:
            is_held = find_combiner_edges(network) & ~np.isin(network.source, signals)
            isolated = replace(
                network,
                source=np.where(is_held, CONSTANT_SIGNAL, network.source),
                weight=np.where(is_held, means, 1) * network.weight,
            )
            outputs.append(self._predict(isolated))
        return outputs

    def _predict(self, network: Network) -> Floats:
        predictions = ForwardPass.from_features(network, self._forward_pass.features).predictions
        return self._float_network.convert_to_user_units(predictions)
