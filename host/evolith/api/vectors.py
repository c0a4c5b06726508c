"""The requests that `verify` and `sim` send."""

from typing import Any

from evolith.api.sources import bind_data
from evolith.errors import require
from evolith.model import RESET, Model, Operation, Request
from evolith.model.fsm.tour import generate_transition_tour
from evolith.model.sources import ReadOptions
from evolith.model.stimulus import generate_stress_requests

_MAX_VECTOR_COUNT = 5_000_000
# At least this many extreme and random vectors follow the data.
_MIN_STRESS_VECTOR_COUNT = 100


def build_verification_requests(
    model: Model, data: Any, min_count: int, read_options: ReadOptions
) -> list[Request]:
    """Return at least `min_count` steps for `model`, after a reset.

    They are the rows of `data`, read with `read_options`, or else the stored vectors; then a state machine's
    transition tour; then extreme and random inputs.
    """
    require(
        0 < min_count <= _MAX_VECTOR_COUNT, f"`vectors` must be 1 to {_MAX_VECTOR_COUNT:,}, got {min_count:,}"
    )
    requests = [vector.request for vector in model.vectors]
    if data is not None:
        binding = bind_data(model, data, read_options=read_options)
        requests = list(
            model.predictor.build_batch(
                *binding.get_ordered_rows(), free_run=not all(binding.is_target_present)
            ).iterate_requests()
        )
    requests += generate_transition_tour(model)
    step_count = sum(request.operation == Operation.STEP for request in requests)
    return [
        RESET,
        *requests,
        *generate_stress_requests(model, max(min_count - step_count, _MIN_STRESS_VECTOR_COUNT)),
    ]
