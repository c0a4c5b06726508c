"""`Model.kind` is only a label: code outside `model/` asks the program, the columns or the dynamics."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
KIND = r"""(?:\b(?:model|previous|loaded|summary|dynamics)(?:\.kind\b|\[["']kind["']\]))"""
LABEL = r"""["'](?:table|series|machine)["']"""
COMPARISON = r"(?:==|!=|(?:not )?in\b)"
KIND_BRANCH = re.compile(
    rf"{KIND} *{COMPARISON}|(?:==|!=|\bmatch|\bif) +{KIND}|\[{KIND}\]"
    rf"|kind\W{{0,2}} *{COMPARISON} *[(\[{{]?{LABEL}|\bcase {LABEL}|\bif summary\.series\b"
)


def test_no_source_outside_model_branches_on_kind():
    paths = [
        path
        for package in ("host", "firmware", "hdl", "sim")
        for path in (ROOT / package).rglob("*")
        if path.suffix in (".py", ".j2") and not path.is_relative_to(ROOT / "host/evolith/model")
    ]
    assert any(path.suffix == ".j2" for path in paths)
    assert not [
        f"{path.relative_to(ROOT)}: {line.strip()}"
        for path in paths
        for line in path.read_text("utf-8").splitlines()
        if KIND_BRANCH.search(line)
    ]


@pytest.mark.parametrize(
    "line",
    [
        'if model.kind == "series":',
        "match model.kind:",
        "PAGES[model.kind]",
        'other.kind in ("table", "series")',
        """is_table = result["kind"] != 'table'""",
        "{% if summary.series %}",
    ],
)
def test_pattern_detects_branch_on_kind(line):
    assert KIND_BRANCH.search(line)
