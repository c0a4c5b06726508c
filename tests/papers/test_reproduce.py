import json

import numpy as np
import polars as pl
import pytest

import evolith
from evolith.modular.paper.coevolution import Settings
from evolith.modular.paper.structures import Module, Structure
from evolith.reproduction.modular_rbf import experiments
from evolith.reproduction.modular_rbf.claims import compute_anova
from evolith.reproduction.output_files import get_paper_recognizers
from support.cli import run_cli


def test_counter_files_are_independent_of_worker_count(tmp_path):
    process = run_cli("reproduce", "counter", "--runs", 3, "--workers", 2, "-o", tmp_path / "two", "--json")
    summary = json.loads(process.stdout)
    single_worker = evolith.reproduce("counter", tmp_path / "one", runs=3, workers=1)
    assert summary["claims"] == [claim._asdict() for claim in single_worker.claims]
    assert {"figure7.png", "figure8.png", "runs.csv", "claims.md"} <= {
        path.name for path in single_worker.files
    }
    for path in single_worker.files:
        assert path.read_bytes() == (tmp_path / "two" / path.name).read_bytes()
    recognizers = get_paper_recognizers("counter", tmp_path / "one")
    assert all(recognizers[path](path) for path in single_worker.files)
    runs = pl.read_csv(tmp_path / "one/runs.csv")
    assert runs["exact"].any() and runs.filter("exact")["objective"].max() < 1


def test_shortened_modular_reproduction_writes_every_figure_and_table(tmp_path, monkeypatch):
    monkeypatch.setattr(experiments, "EPOCHS", 3)
    monkeypatch.setattr(
        experiments, "Settings", lambda combiner: Settings(combiner=combiner, generations=2, epochs=2)
    )
    result = evolith.reproduce("modular-rbf", tmp_path, runs=2, workers=1)
    for name in ("figure2", "figure5", "figure7", "table2", "race"):
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert len(pl.read_csv(tmp_path / f"{name}.csv"))
    assert pl.read_csv(tmp_path / "table2.csv")["paper"].to_list().count("Pu") == 7
    assert len((tmp_path / "claims.md").read_text().splitlines()) == 2 + len(result.claims)
    recognizers = get_paper_recognizers("modular-rbf", tmp_path)
    assert all(recognizers[path](path) for path in result.files)
    adaptation = pl.read_csv(tmp_path / "race.csv").group_by("epoch").agg(pl.col("nrmse").mean())
    before, changed, last = (adaptation.filter(epoch=epoch)["nrmse"].item() for epoch in (-1, 0, 50))
    assert changed > 2 * max(before, last)


@pytest.mark.parametrize(
    ("means", "expected"), [((1, 2, 2, 2), "Pu"), ((1, 1.01, 2, 2), "Fu"), ((3, 2, 2, 2), "Fu")]
)
def test_anova_selects_pure_only_if_better_than_every_baseline(means, expected, rng):
    names = ["pure", "fully connected", "impure", "imbalanced"]
    errors = np.repeat(means, 30) + np.tile(rng.normal(0, 0.2, 30), 4)
    cell = pl.DataFrame(
        {"trainer": "BFGS", "task": "product", "structure": np.repeat(names, 30), "nrmse": errors}
    )
    assert compute_anova(cell)["ours"] == expected


@pytest.mark.parametrize(
    ("module_features", "outcome"),
    [
        ([(4, 5, 6), (1, 2, 3)], "pure"),
        ([(1, 3), (4, 5, 6)], "pure, fewer lags"),
        ([(1, 4), (1, 2, 4)], "ensemble"),
        ([(1, 2), (1, 3)], "other"),
        ([(1, 2, 3), (3, 4, 5, 6)], "other"),
    ],
)
def test_classify_structure_uses_module_features(module_features, outcome):
    assert (
        experiments.classify_structure(
            Structure(7, tuple(Module(features, 6) for features in module_features), 6)
        )
        == outcome
    )


@pytest.mark.parametrize(
    ("paper", "options"), [("other", {}), ("counter", {"runs": 1}), ("counter", {"workers": 0})]
)
def test_invalid_options_raise_before_any_output(tmp_path, paper, options):
    with pytest.raises(evolith.InputError):
        evolith.reproduce(paper, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
