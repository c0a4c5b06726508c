"""The demo's plot of the counter values and the predictions that each device returned."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from evolith.arrays import Floats
from evolith.files import write_atomically
from evolith.report.images import MEASURED_COLOUR, PREDICTED_COLOUR, render_png

# The devices' lines coincide, so the first is drawn wide and pale, under the second.
_STYLES: tuple[dict[str, Any], ...] = (
    {"color": MEASURED_COLOUR, "linewidth": 4.0},
    {"color": PREDICTED_COLOUR, "linewidth": 1.2},
)


def save_demo_plot(
    path: Path, counts: Mapping[str, NDArray[np.int64]], measured: Floats, predictions: Mapping[str, Floats]
) -> None:
    """Write a PNG to `path` of each device's `counts`, and of its `predictions` beside the `measured` values.

    `counts` is [pulse, bit] for each device, with the most significant bit first.
    """
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    axes = figure.subplot_mosaic(
        [["counter", "fit"], ["counter", "error"]], width_ratios=[1, 2.2], height_ratios=[2.5, 1]
    )
    counter_axes, prediction_axes, error_axes = axes["counter"], axes["fit"], axes["error"]
    for device, style in zip(counts, _STYLES, strict=False):
        bits = np.vstack([np.zeros_like(counts[device][:1]), counts[device], counts[device][-1:]])
        counter_axes.plot(0.7 * bits + np.arange(bits.shape[1]), drawstyle="steps-post", **style)
        prediction_axes.plot(predictions[device], label=device, **style)
        error_axes.plot(predictions[device] - measured, **style)
    prediction_axes.plot(measured, ".", color="black", markersize=2, label="measured")
    counter_axes.set(
        title="counter3", xlabel="pulses", yticks=[0.35, 1.35, 2.35], yticklabels=["C2", "C1", "C0"]
    )
    prediction_axes.set(title="mglo-product, test rows", ylabel="product")
    error_axes.set(xlabel="row", ylabel="error")
    figure.legend(loc="outside upper center", ncols=3, frameon=False, title="Read back over the serial link")
    write_atomically(path, render_png(figure))
