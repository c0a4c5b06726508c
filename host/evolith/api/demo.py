"""`demo`: evolves two models, and reads their outputs back from emulated devices over the serial link."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evolith.api.emulate import emulate
from evolith.api.evolve import evolve
from evolith.api.sources import PathName
from evolith.api.verify import verify_port
from evolith.arrays import Floats
from evolith.data.tasks import build_task_dataset
from evolith.errors import MissingToolError
from evolith.link.verification import VerificationResult
from evolith.model import RESET, Model, Operation, Request
from evolith.outputs import OutputKind, validate_output_paths
from evolith.progress import Progress

# A simulator runs thousands of times slower than the chip.
_REPLY_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class DeviceResult:
    """The outputs of one device."""

    device: str
    counter: VerificationResult
    regression: VerificationResult
    predictions: Floats


@dataclass(frozen=True)
class DemoResult:
    """The result of `demo`."""

    counter: Model
    regression: Model
    measured: Floats
    device_results: tuple[DeviceResult, ...]
    not_run: dict[str, str]
    """Each device that could not be run, with the cause and its remedy."""
    files: tuple[Path, ...]

    @property
    def passed(self) -> bool:
        """Whether every device that ran matched the host."""
        return all(result.counter.passed and result.regression.passed for result in self.device_results)


def _serve_simulated_fpga(model: Model) -> AbstractContextManager[str]:
    from evolith_sim.benches.uart import serve_uart

    return serve_uart(model)


_DEVICE_SERVERS: dict[str, Callable[[Model], AbstractContextManager[str]]] = {
    "emulated micro:bit": lambda model: emulate(model, "microbit"),
    "simulated FPGA": _serve_simulated_fpga,
}


def demo(directory: PathName = "evolith-demo", *, force: bool = False, progress: bool = False) -> DemoResult:
    """Evolve `counter3` and `mglo-product`, run both on each device, and save them and a plot in `directory`.

    `force` also replaces files that Evolith did not write. `progress` enables messages on standard error.
    """
    reporter = Progress(progress)
    files = tuple(Path(directory) / name for name in ("counter3.json", "mglo-product.json", "demo.png"))
    recognizers = dict(zip(files, (OutputKind.MODEL, OutputKind.MODEL, OutputKind.PLOT), strict=True))
    recognizers |= {Path(f"{path}.checkpoint"): OutputKind.CHECKPOINT for path in files[:2]}
    validate_output_paths(recognizers, "demo output", force=force)
    counter = evolve("counter3", output=files[0], force=force, progress=progress)
    regression = evolve("mglo-product", effort=0.4, output=files[1], force=force, progress=progress)
    dataset = build_task_dataset("mglo-product")
    inputs, targets = dataset.inputs[-dataset.test_row_count :], dataset.targets[-dataset.test_row_count :]
    pulses = [RESET, *[Request(Operation.STEP, (1,))] * 8]
    rows = list(regression.predictor.build_batch(inputs, targets).iterate_requests())

    device_results, not_run = [], {}
    for name, serve in _DEVICE_SERVERS.items():
        verifications = []
        try:
            for model, requests in ((counter, pulses), (regression, rows)):
                reporter.log_message(f"{name}: reading back the {model.kind} model")
                with serve(model) as url:
                    verifications.append(
                        verify_port(model, url, requests, reporter, timeout=_REPLY_TIMEOUT_SECONDS)
                    )
        except MissingToolError as error:
            not_run[name] = str(error)
            continue
        codes = np.array([reply.outputs[0] for reply in verifications[1].replies])
        device_results.append(
            DeviceResult(name, verifications[0], verifications[1], regression.outputs[0].decode_codes(codes))
        )

    reporter.log_message("drawing the plot")
    from evolith.report.demo_plot import save_demo_plot

    counts = {
        result.device: np.array([reply.outputs for reply in result.counter.replies])
        for result in device_results
    }
    save_demo_plot(
        files[2], counts, targets[:, 0], {result.device: result.predictions for result in device_results}
    )
    return DemoResult(counter, regression, targets[:, 0], tuple(device_results), not_run, files)
