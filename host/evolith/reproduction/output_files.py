"""The files that `reproduce` writes for each paper, and how an earlier run's files are recognised."""

import re
from functools import partial
from pathlib import Path

from evolith.outputs import OutputKind, Recognizer

_PLOT_NAMES = {
    "counter": ("figure7", "figure8"),
    "modular-rbf": ("figure2", "figure5", "figure7", "race", "table2"),
}
_CSV_HEADERS = {
    "counter": {
        "figures7_8": "settings,seed,generation,average_objective,minimum_objective,average_fitness,"
        "maximum_fitness",
        "runs": "settings,generations,seed,exact,objective,best_generation,hidden_units",
        "success_rates": "settings,generations,runs,exact,median_objective",
    },
    "modular-rbf": {
        "figure2": "network,training,run,epoch,modularity,nrmse",
        "figure5": "task,signal,row,target,output",
        "figure7": "task,run,modules,outcome,commonest_outcome,nrmse",
        "figure7_outcomes": "task,outcome,runs",
        "race": "change,structure,run,epoch,nrmse",
        "table2": "trainer,task,paper,ours,fully connected,pure,impure,imbalanced,pre-trained,F,p,"
        "p against fully connected,p against impure,p against imbalanced",
        "table2_runs": "trainer,task,structure,run,nrmse",
    },
}
_CLAIMS_PATTERN = (
    r"\| where \| the paper \| here \| agrees \|\n(\| --- ){4}\|\n(\| .* \| (yes|\*\*no\*\*) \|\n)*"
)
_MAX_CHARACTERS = 2**20


def get_paper_recognizers(paper: str, directory: Path) -> dict[Path, Recognizer]:
    """Map each file that `paper` writes in `directory` to a test that recognizes an earlier run's file."""
    recognizers: dict[Path, Recognizer] = {directory / "claims.md": _is_claims_table}
    for name in _PLOT_NAMES[paper]:
        recognizers[directory / f"{name}.png"] = OutputKind.PLOT
    for name, header in _CSV_HEADERS[paper].items():
        recognizers[directory / f"{name}.csv"] = partial(_has_header, header)
    return recognizers


def _read_prefix(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(_MAX_CHARACTERS)


def _is_claims_table(path: Path) -> bool:
    return re.fullmatch(_CLAIMS_PATTERN, _read_prefix(path)) is not None


def _has_header(header: str, path: Path) -> bool:
    return _read_prefix(path).startswith(f"{header}\n")
