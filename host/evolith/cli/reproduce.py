"""The command that repeats the papers' experiments."""

from typing import Any

import click

import evolith
from evolith.cli import options


@click.command()
@click.argument("paper", type=click.Choice(["modular-rbf", "counter"]))
@click.option("-o", "--output", metavar="DIR", help="The output directory.  [default: reproduce-PAPER]")
@click.option("--runs", type=int, metavar="N", help="Runs of each experiment.  [default: 30; counter: 100]")
@click.option("--workers", type=int, metavar="N", help="Processes to use.  [default: one per core, up to 8]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@options.force_option
@options.json_option
def reproduce(paper: str, output: str | None, as_json: bool, **settings: Any) -> None:
    """Repeat a paper's experiments, and compare its claims with the results.

    It writes plots, CSV and claims.md. A disagreement is a result, so it does not change the exit status.
    """
    result = evolith.reproduce(paper, output, progress=True, **settings)
    claims, lines = result.claims, []
    for location, statement, observed, agrees in claims:
        lines += [f"{location}: {statement}", f"  {'agrees ' if agrees else 'differs'}  {observed}"]
    agreement_count = sum(claim.agrees for claim in claims)
    directory = result.files[0].parent
    lines += ["", f"{agreement_count} of {len(claims)} agree; wrote {len(result.files)} files in {directory}"]
    summary = {
        "paper": paper,
        "runs": result.runs,
        "claims": [claim._asdict() for claim in claims],
        "files": [str(path) for path in result.files],
    }
    options.print_result(summary, lines, as_json)
