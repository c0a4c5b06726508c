"""The manual's commands and Python give the documented results, and its links, options and names exist."""

import inspect
import pkgutil
import re

import pytest

import evolith
from evolith.cli import commands
from evolith.errors import WorkerError
from evolith.link.verification import VerificationResult
from support.fpga import warm_up_fpga_tools
from support.logs import generate_sensor_table, write_csv
from support.machines import generate_kiss2
from support.manual import LOGGER_ROW_COUNT, ROOT, extract_code_blocks, run_page_commands

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
USER_PAGES = [*PAGES, *ROOT.glob("examples/*/README.md")]


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@parametrize_pages([page for page in PAGES if extract_code_blocks(page, "sh")])
def test_shell_commands_give_valid_results(page, table_model, series_model, tmp_path):
    write_csv(tmp_path / "log.csv", generate_sensor_table(200, seed=1))
    write_csv(tmp_path / "new.csv", generate_sensor_table(200, seed=2))
    (tmp_path / "controller.kiss2").write_text(generate_kiss2(5, 3, 2))
    table_model.save(tmp_path / "flow.json")
    series_model.save(tmp_path / "tank.json")
    (tmp_path / "logger").write_text(f"#!/bin/sh\nhead -n {1 + LOGGER_ROW_COUNT} log.csv\n")
    (tmp_path / "logger").chmod(0o755)
    if "--board icebreaker" in "".join(extract_code_blocks(page, "sh")):
        warm_up_fpga_tools()
    assert run_page_commands(page, tmp_path)


@parametrize_pages([page for page in PAGES if extract_code_blocks(page, "python")])
def test_python_examples_give_expected_values(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("".join(extract_code_blocks(page, "python")), namespace := {})

    printed_values = [float(text) for text in capsys.readouterr().out.strip("[]\n").split()]
    assert printed_values == pytest.approx([40, 40 * 2**1.4], abs=2)
    model, regressor, volts = (namespace[name] for name in ("model", "regressor", "volts"))
    assert model.hash in (tmp_path / "generated/lux.h").read_text("utf-8")
    assert evolith.load("lux.json").hash == regressor.model_.hash
    assert regressor.score(volts[:, None], 40 * volts**1.4) > 0.999
    assert max(model.evaluation.cost.instructions, regressor.model_.evaluation.cost.instructions) <= 100


@parametrize_pages(USER_PAGES)
def test_links_and_options_exist(page):
    text = page.read_text("utf-8")
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", text)):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    for name, arguments in re.findall(r"(?:^|`)evolith ([a-z]+)([^`\n#]*)", text, re.MULTILINE):
        option_names = {option for parameter in commands.commands[name].params for option in parameter.opts}
        assert set(re.findall(r"(?<!\S)--?[a-z][\w-]*", arguments)) <= option_names
    assert not [block for block in extract_code_blocks(page, "") if block.startswith("evolith ")], (
        "mark the block as sh"
    )


@parametrize_pages(USER_PAGES)
def test_qualified_python_names_exist(page):
    text = page.read_text("utf-8")
    names = re.findall(r"(?<![\w/.-])evolith(?:\.[A-Za-z_]\w*)+", text)
    names += [f"evolith.{name}" for name in re.findall(r"`((?:Model|Machine)\.\w+)", text)]
    names += map(".".join, re.findall(r"from (evolith\S*) import (\w+)", text))
    for name in names:
        pkgutil.resolve_name(name)


def test_documented_calls_keywords_and_attributes_exist():
    text = (ROOT / "docs/python.md").read_text("utf-8")
    first_column = " ".join(re.findall(r"^\| (`.*?) \|", text, re.MULTILINE))
    calls = re.findall(r"`([\w.]+)(?:\((.*?)\))?`", first_column)
    assert {name for name in evolith.__all__ if name.islower()} <= {name for name, _ in calls}
    for name, arguments in calls:
        parameters = inspect.signature(pkgutil.resolve_name(f"evolith.{name}")).parameters
        assert set(re.findall(r"(\w+)=", arguments)) <= set(parameters), name

    attributes = re.findall(r"`(\w+)`", re.search(r"^\| `verify\(.*? \|(.*)", text, re.MULTILINE)[1])
    assert attributes
    assert set(attributes) <= {*dir(VerificationResult), *VerificationResult.__annotations__}
    assert hasattr(WorkerError, "model")
