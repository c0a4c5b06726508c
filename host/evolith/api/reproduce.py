"""`reproduce`: run a paper's experiments, and compare its claims with the results."""

import operator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from evolith.api.sources import PathName
from evolith.errors import EvolithError, require
from evolith.execution import RunOptions, open_worker_pool, run_jobs
from evolith.files import write_tree
from evolith.outputs import validate_output_paths
from evolith.progress import Progress
from evolith.reproduction.claims import Claim, Rows, format_claims_table
from evolith.reproduction.output_files import get_paper_recognizers
from evolith.reproduction.papers import PAPERS

_MAX_RUNS = 1_000


@dataclass(frozen=True)
class Reproduction:
    """The result of `reproduce`: the runs of each experiment, the evaluated claims and the written files."""

    runs: int
    claims: tuple[Claim, ...]
    files: tuple[Path, ...]


def reproduce(
    paper: str,
    directory: PathName | None = None,
    *,
    runs: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: bool = False,
) -> Reproduction:
    """Run the experiments of `paper` ("modular-rbf" or "counter"), and write plots, CSV and `claims.md`.

    `directory` defaults to `reproduce-PAPER`, and `force` allows overwriting files that an earlier run did
    not write. The results depend only on `runs`, the number of runs of each experiment, and not on the number
    of `workers` or on the Dask `scheduler` address. `progress` shows a progress bar.
    """
    require(paper in PAPERS, f"there is no paper {paper!r}; the papers are {' and '.join(PAPERS)}")
    default_run_count, build_jobs, evaluate_claims = PAPERS[paper]
    runs = default_run_count if runs is None else runs
    require(2 <= runs <= _MAX_RUNS, f"`runs` must be in [2, {_MAX_RUNS}], got {runs}")
    require(workers is None or workers > 0, f"`workers` must be above 0, got {workers}")
    output_directory = Path(f"reproduce-{paper}" if directory is None else directory)
    validate_output_paths(get_paper_recognizers(paper, output_directory), "reproduction output", force=force)

    run_options = RunOptions(workers=workers, progress=Progress(progress), scheduler=scheduler)
    names, jobs = zip(*build_jobs(runs), strict=True)
    with (
        open_worker_pool(run_options, len(jobs)) as pool,
        run_options.progress.create_bar("experiments", len(jobs)) as bar,
    ):
        results = run_jobs(pool, operator.call, jobs, run_options.stop, bar.update)
    if results is None:
        raise EvolithError("the experiments were stopped before they finished")
    rows: dict[str, Rows] = {name: [] for name in names}
    for name, result in zip(names, results, strict=True):
        rows[name] += result
    tables = {name: pl.DataFrame(content) for name, content in rows.items()}

    claims, files = evaluate_claims(tables)
    files |= {f"{name}.csv": table.write_csv() for name, table in tables.items()}
    files["claims.md"] = format_claims_table(claims)
    return Reproduction(runs, tuple(claims), tuple(write_tree(output_directory, dict(sorted(files.items())))))
