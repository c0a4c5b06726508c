"""`evolve`: dispatches the source to the matching search, and saves the result."""

import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial, wraps
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from evolith.api.column_options import resolve_column_options
from evolith.api.cost_models import create_cost_model
from evolith.api.datasets import load_dataset
from evolith.api.machines import enforce_budget, evolve_if_machine
from evolith.api.sources import resolve_model, select_read_options
from evolith.api.targets import DEFAULT_BOARD
from evolith.api.training_files import identify_files
from evolith.arrays import Floats
from evolith.data.dataset import Dataset
from evolith.data.tasks import TASK_NAMES
from evolith.errors import InputError, WorkerError
from evolith.execution import RunOptions
from evolith.model import Model, Provenance, Stateless
from evolith.options import EvolveOptions
from evolith.outputs import OutputKind, validate_output_path
from evolith.progress import Progress


class EvolveResult(NamedTuple):
    """The result of a search."""

    model: Model
    path: Path | None
    """Where the model was saved: `output`, or a new file beside it."""
    is_interrupted: bool
    is_resumable: bool


def _accept_option_keywords[**Parameters](
    declaration: Callable[Parameters, EvolveOptions],
) -> Callable[[Callable[[EvolveOptions], Model]], Callable[Parameters, Model]]:
    """Give a function of `EvolveOptions` the signature of `declaration`, that class's constructor."""

    def decorate(function: Callable[[EvolveOptions], Model]) -> Callable[Parameters, Model]:
        @wraps(declaration, assigned=(), updated=())
        @wraps(function)
        def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Model:
            return function(declaration(*arguments, **keywords))

        return call

    return decorate


@_accept_option_keywords(EvolveOptions)
def evolve(options: EvolveOptions) -> Model:
    """Evolve a model. The keyword `options` are those of `evolith evolve`, with `adapt` for `--from`.

    `source` is a built-in task's name, a `Machine`, a path, a DataFrame or mapping of columns, or a list
    of tables. With `output`, the model is saved there, and a checkpoint is kept beside it while the search
    runs. Setting `stop` ends the search early with the best model so far, which is saved as
    `NAME.interrupted.json` if `output` exists.
    """
    return run_evolve(options).model


def run_evolve(options: EvolveOptions) -> EvolveResult:
    """Run the search that `options` describe. A `WorkerError` is raised once the best model is saved."""
    output = None if options.output is None else Path(options.output)
    checkpoint_path = output and output.with_name(output.name + ".checkpoint")
    if output and checkpoint_path:
        validate_output_path(
            output, OutputKind.MODEL, force=options.force, input_paths=[*options.sources, *options.test]
        )
        if output.exists() and not output.is_file():
            checkpoint_path = None
        else:
            validate_output_path(
                checkpoint_path,
                OutputKind.CHECKPOINT,
                force=options.force,
                input_paths=[*options.sources, *options.test],
            )
    stop, progress = options.stop or threading.Event(), Progress(options.progress)
    run_options = RunOptions(
        time_limit=options.time,
        workers=options.workers,
        checkpoint_path=checkpoint_path,
        resume=options.resume,
        stop=stop,
        progress=progress,
        scheduler=options.scheduler,
    )
    model = _run_search(options, run_options)

    is_interrupted = run_options.is_stopped
    path = output and _save_model(model, output, options.force, is_interrupted, progress)
    if checkpoint_path and not is_interrupted:
        checkpoint_path.unlink(missing_ok=True)
    if run_options.failures:
        saved_advice = f"; the best model so far is saved as {path}, and `resume=True` continues the search"
        error = WorkerError(f"{run_options.failures[0]}{saved_advice if path else _UNSAVED_ADVICE}")
        error.model = model
        raise error from run_options.failures[0]
    if options.on and options.port and model.evaluation and not is_interrupted:
        from evolith.api.timing import flash_candidate

        # The board still holds the last candidate.
        flash_candidate(model, options.on, options.port, model.evaluation.optimize, options.progress)
    return EvolveResult(model, path, is_interrupted, checkpoint_path is not None and checkpoint_path.exists())


_UNSAVED_ADVICE = "; this error's `model` is the best so far, and with `output` a search can `resume`"


def _create_provenance(options: EvolveOptions) -> Provenance:
    """Copy each field of `options` that the model file records under the same name."""
    names = {option.name for option in fields(options)}.intersection(Provenance.__struct_fields__)
    return Provenance(**{name: getattr(options, name) for name in names})


def _run_search(options: EvolveOptions, run_options: RunOptions) -> Model:
    board, optimize = options.on or options.board, options.optimize
    max_instructions, max_flash = options.max_instructions, options.max_flash
    previous = None if options.adapt is None else resolve_model(options.adapt)
    if previous and previous.evaluation and (board or "").lower() in ("", previous.evaluation.board):
        board, optimize = previous.evaluation.board, optimize or previous.evaluation.optimize
        max_instructions = max_instructions or previous.origin.max_instructions
        max_flash = max_flash or previous.origin.max_flash
    provenance = msgspec.structs.replace(
        _create_provenance(options),
        max_instructions=max_instructions,
        max_flash=max_flash,
        adapted_from=previous.hash if previous else None,
    )
    resolve_cost_model = partial(
        create_cost_model,
        board or DEFAULT_BOARD,
        optimize,
        provenance,
        timed=options.on is not None,
        port=options.port,
        progress=options.progress,
    )
    cost_model = resolve_cost_model()

    sources, read_options = options.sources, select_read_options(options)
    is_task_name = len(sources) == 1 and isinstance(sources[0], str) and not Path(sources[0]).is_file()
    name = sources[0] if is_task_name else ""
    model = evolve_if_machine(options, name, provenance, run_options)
    if model is not None:
        has_budget = board or optimize or max_instructions or max_flash
        return enforce_budget(model, resolve_cost_model(reserve_gcc_margin=False)) if has_budget else model

    task_name = name if name in TASK_NAMES else None
    dataset, dynamics = load_dataset(options, task_name, previous)
    training_files = identify_files(sources)
    from evolith.modular.evolution import evolve_model

    provenance = msgspec.structs.replace(provenance, missing=dataset.missing, units=dataset.units)
    provenance = resolve_column_options(provenance, dataset, previous)
    model = evolve_model(dataset, dynamics, cost_model, provenance, run_options, previous)
    # These are added last, so that a checkpoint stays valid when its data file is renamed.
    provenance = msgspec.structs.replace(
        provenance,
        read_options=read_options,
        training_files=training_files,
        test_files=identify_files(options.test),
        task=task_name,
    )
    return msgspec.structs.replace(model, origin=provenance)


def _save_model(model: Model, output: Path, force: bool, is_interrupted: bool, progress: Progress) -> Path:
    """Save `model` at `output`, or beside it if that would replace a finished model or a new file."""
    if not (is_interrupted and output.is_file() and output.stat().st_size):
        try:
            model.save(output, force=force)
        except InputError as error:
            progress.log_message(str(error))
        else:
            return output
    label = "interrupted" if is_interrupted else "new"
    labels = itertools.chain([label], (f"{label}-{number}" for number in itertools.count(2)))
    paths = (output.with_stem(f"{output.stem}.{label}") for label in labels)
    path = next(path for path in paths if not path.exists(follow_symlinks=False))
    model.save(path)
    progress.log_message(f"{output} is unchanged; this model is saved as {path}")
    return path


def evolve_arrays(inputs: Floats, targets: Floats, names: Sequence[str], options: EvolveOptions) -> Model:
    """Evolve with `options` on every row and column of `inputs` and `targets`, holding no rows out.

    `names` are the names of the inputs.
    """
    from evolith.modular.evolution import evolve_model

    target_count = targets.shape[1]
    target_names = tuple(f"y{index}" for index in range(target_count)) if target_count > 1 else ("y",)
    dataset = Dataset(tuple(map(str, names)), target_names, inputs, targets, np.arange(len(inputs)) == 0)
    provenance, run_options = _create_provenance(options), RunOptions(workers=options.workers)
    cost_model = create_cost_model(options.board or DEFAULT_BOARD, None, provenance)
    model = evolve_model(dataset, Stateless(), cost_model, provenance, run_options, hold_out=False)
    if run_options.failures:
        run_options.failures[0].model = model
        raise run_options.failures[0]
    return model
