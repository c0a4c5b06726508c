"""The command line's options correspond to the library's parameters."""

from dataclasses import fields

import pytest

from evolith.cli import commands, format_parameters_as_options
from evolith.options import EvolveOptions
from evolith.progress import Progress
from evolith.reader_options import ReaderArguments, ReadKeywords

PYTHON_ONLY_OPTIONS = {"stop", "progress"}


def test_evolve_command_has_one_parameter_for_each_option():
    parameter_names = {parameter.name for parameter in commands.commands["evolve"].params}
    option_names = {option.name for option in fields(EvolveOptions)}
    assert parameter_names - {"as_json"} == option_names - PYTHON_ONLY_OPTIONS


def test_evolve_command_has_the_library_defaults():
    context = commands.commands["evolve"].make_context("evolve", ["counter3", "-o", "m.json"])
    parameters = {name: value for name, value in context.params.items() if name != "as_json"}
    parameters["inputs"] = parameters["inputs"] or None
    assert EvolveOptions(**parameters) == EvolveOptions(("counter3",), output="m.json")


def test_read_keywords_match_reader_arguments():
    assert set(ReadKeywords.__annotations__) == {option.name for option in fields(ReaderArguments)}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("give `lags` too", "give --lags too"),
        ("`free_run=True` or `optimize='size'`", "--free-run or --optimize size"),
        ("`missing=-127`, `adapt`, `mapping`", "--missing -127, --from, --map"),
        ("`no_such_parameter`", "`no_such_parameter`"),
    ],
)
def test_parameters_are_formatted_as_options(message, expected):
    assert format_parameters_as_options(message) == expected


def test_progress_names_options_in_a_command_and_parameters_in_python(monkeypatch, capsys):
    def log_advice():
        Progress(True).log_message("give `missing=-127`")

    monkeypatch.setattr(commands.commands["boards"], "callback", lambda **_: log_advice())
    commands(["boards"], standalone_mode=False)
    log_advice()
    assert capsys.readouterr().err.splitlines() == ["give --missing -127", "give `missing=-127`"]
