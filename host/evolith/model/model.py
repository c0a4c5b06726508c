"""`Model`: an integer program with its columns, dynamics and metadata."""

from collections.abc import Iterable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from evolith.converters import convert_count, convert_flag, convert_option
from evolith.errors import InputError, require
from evolith.files import write_atomically
from evolith.model.columns import Column
from evolith.model.dynamics import ONE_STEP, Dynamics, PredictionMode
from evolith.model.frames import format_symbols, gather_columns
from evolith.model.hashing import compute_hash
from evolith.model.interpreter import Request, interpret_requests
from evolith.model.prediction import Predictor
from evolith.model.schema import ModelBase, StoredVector, build_model_file
from evolith.model.synthetic import synthesize_requests
from evolith.outputs import OutputKind, validate_output_path


class Model(ModelBase, frozen=True, dict=True, kw_only=True):
    """An integer program with its columns and its behaviour over time."""

    inputs: tuple[Column, ...]
    outputs: tuple[Column, ...]
    dynamics: Dynamics

    def __post_init__(self) -> None:
        program = self.program
        require(
            len(self.inputs) == program.input_count,
            f"the program has {program.input_count} inputs, got {len(self.inputs)} input columns",
        )
        require(
            len(self.outputs) == len(program.outputs),
            f"the program has {len(program.outputs)} outputs, got {len(self.outputs)} output columns",
        )
        for column in self.outputs:
            require(
                not column.is_logarithmic, f"only an input can be logarithmic, got output {column.name!r}"
            )
        self.dynamics.validate_program(program, (*self.inputs, *self.outputs))
        for point in self.front:
            if not self.evaluation or self.evaluation.held_out != point.evaluation.held_out:
                expected = repr(self.evaluation.held_out) if self.evaluation else "no evaluation"
                raise InputError(
                    f"the Pareto front must have the model's held-out rows ({expected}), "
                    f"got {point.evaluation.held_out!r}"
                )
        for evaluation in filter(None, (self.evaluation, *(point.evaluation for point in self.front))):
            accuracy_count = len(self.outputs) if evaluation.held_out else 0
            require(
                len(evaluation.accuracy) == accuracy_count
                and len(evaluation.residuals) in (0, len(self.outputs)),
                f"an evaluation needs {accuracy_count} accuracies and 0 or {len(self.outputs)} histograms, "
                f"got {len(evaluation.accuracy)} and {len(evaluation.residuals)}",
            )

    @property
    def kind(self) -> str:
        """A label for display: "table", "series" or "machine"."""
        return self.dynamics.kind

    @property
    def is_categorical(self) -> bool:
        """Whether every column holds symbols, so that its data is read and written as text."""
        return all(column.is_categorical for column in (*self.inputs, *self.outputs))

    def __repr__(self) -> str:
        inputs, outputs = ([column.name for column in side] for side in (self.inputs, self.outputs))
        return f"<{self.kind} model {self.hash}: {inputs} -> {outputs}>"

    @cached_property
    def hash(self) -> str:
        """16 hexadecimal digits that identify the program and its columns."""
        return compute_hash(self.program, self.inputs, self.outputs)

    @cached_property
    def predictor(self) -> Predictor:
        """The predictor for data that is already in numeric arrays."""
        return Predictor(self.program, self.inputs, self.outputs, self.dynamics)

    def predict(self, data: Any, *, horizon: int | None = None, free_run: bool | None = None) -> NDArray[Any]:
        """Return the device's result for each row of `data`, in the user's units, or NaN if it has none.

        `data` is a DataFrame or a mapping, whose columns are found by name, or a 2-D array of the inputs in
        order, followed for a series by the targets. The result has a column for each target, or is
        one-dimensional if there is one target. A state machine's symbols are passed and returned as names.
        Without `horizon` or `free_run`, a series runs in the mode that it was evolved for.
        """
        inputs, targets = gather_columns(data, self.inputs, self.outputs if self.program.observed else ())
        if codes := self.origin.missing_codes:
            inputs, targets = (np.where(np.isin(side, codes), np.nan, side) for side in (inputs, targets))
        values = self.predictor.predict(inputs, targets, mode=self.resolve_mode(horizon, free_run)).values
        table = format_symbols(self.outputs, values)
        return table[:, 0] if len(self.outputs) == 1 else table

    def resolve_mode(self, horizon: int | None = None, free_run: bool | None = None) -> PredictionMode:
        """Return the mode that `horizon` and `free_run` select. By default it is the one evolved for."""
        horizon = None if horizon is None else convert_option("horizon", horizon, convert_count)
        free_run = None if free_run is None else convert_option("free_run", free_run, convert_flag)
        require(
            horizon in (None, 1) or not free_run, f"give `horizon={horizon}` or `free_run=True`, not both"
        )
        requested = PredictionMode(horizon or 1, bool(free_run))
        if not self.program.observed:
            require(
                requested == ONE_STEP,
                f"only a series has `horizon` or `free_run`; this is a {self.kind} model",
            )
        elif horizon is None and not free_run:
            default = self.dynamics.default_mode
            return default if free_run is None else PredictionMode(default.horizon)
        return requested

    def with_vectors(self, requests: Iterable[Request]) -> Model:
        """Return a copy whose test vectors are `requests` with the interpreter's replies."""
        requests = list(requests)
        vectors = tuple(map(StoredVector, requests, interpret_requests(self.program, requests), strict=True))
        return msgspec.structs.replace(self, vectors=vectors)

    def with_synthetic_vectors(self) -> Model:
        """Return a copy whose test vectors are generated from the column limits."""
        return self.with_vectors(synthesize_requests(self.program, self.inputs, self.outputs))

    def pick(self, point: int) -> Model:
        """Return the model at `point` of the Pareto front, counting from 1."""
        require(bool(self.front), f"this model has no Pareto front to pick point {point} from")
        require(
            1 <= point <= len(self.front), f"the Pareto front has points 1 to {len(self.front)}, got {point}"
        )
        chosen = self.front[point - 1]
        model = msgspec.structs.replace(
            self, program=chosen.program, design=chosen.design, evaluation=chosen.evaluation
        )
        require(
            model.hash == chosen.hash,
            f"point {point} of the Pareto front is damaged: "
            f"expected hash {chosen.hash!r:.40}, got {model.hash}",
        )
        return model.with_synthetic_vectors()

    def save(self, path: str | PathLike[str], *, force: bool = False) -> None:
        """Write the model to `path`. Unless `force`, an existing file must be an Evolith model."""
        validate_output_path(Path(path), OutputKind.MODEL, force=force)
        write_atomically(Path(path), encode_model_file(self))


def encode_model_file(model: Model) -> bytes:
    """Return the content of the file of `model`."""
    content = build_model_file(model, model.inputs, model.outputs, model.dynamics, model.hash)
    return msgspec.json.encode(content) + b"\n"
