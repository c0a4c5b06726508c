"""The papers that `reproduce` supports."""

from collections.abc import Callable
from typing import NamedTuple

from evolith.reproduction.claims import Findings, Job, Tables
from evolith.reproduction.counter import claims as counter_claims
from evolith.reproduction.counter import experiments as counter_experiments
from evolith.reproduction.modular_rbf import claims as modular_claims
from evolith.reproduction.modular_rbf import experiments as modular_experiments


class Paper(NamedTuple):
    """How to run the experiments of one paper and evaluate its claims."""

    default_run_count: int
    build_jobs: Callable[[int], list[Job]]
    """Takes the number of runs of each experiment."""
    evaluate_claims: Callable[[Tables], Findings]


PAPERS = {
    "modular-rbf": Paper(30, modular_experiments.build_jobs, modular_claims.evaluate_claims),
    "counter": Paper(100, counter_experiments.build_jobs, counter_claims.evaluate_claims),
}
