import pytest

from evolith import Machine
from evolith.data.fsm.kiss2 import parse_kiss2
from evolith.data.fsm.symbols import parse_symbol_rows
from evolith.data.fsm.transition_table import parse_transition_table
from evolith.errors import InputError
from evolith.model import CategoricalColumn
from evolith.model.sources import ReadOptions
from evolith.progress import Progress

LAMP = Machine.from_transitions([("dark", "press", "lit", "on"), ("lit", "press", "dark", "off")])


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("Comment", ",ok", ",tbd"),
        ("design notes", ",first press, or after a reset", ""),
        ("Description", ",", ","),
        ("output description", ",lamp on", ",lamp off"),
        ("background", ",the user wants light", ",the room is empty again"),
    ],
)
def test_remarks_column_is_excluded_and_reported(name, first, second, capsys):
    lines = [f"state,input,next,output,{name}", f"dark,press,lit,on{first}", f"lit,press,dark,off{second}"]
    assert parse_transition_table(lines, progress=Progress(True)) == LAMP
    assert f"excluded as remarks: {name!r}" in capsys.readouterr().err


def test_remarks_left_of_next_are_no_input():
    lines = ["state,note,input,next,output", "dark,,press,lit,on", "lit,rare,press,dark,off"]
    assert parse_transition_table(lines) == LAMP


@pytest.mark.parametrize(
    ("names", "first", "second"),
    [
        ("note", "c4", "d4"),
        ("motor,info", "run,1", "stop,0"),
        ("motor,display", "run,please wait", "stop,take cup"),
        ("motor,output_text", "run,insert a coin now", "stop,take the cup out"),
    ],
)
def test_real_outputs_are_kept(names, first, second):
    machine = parse_transition_table([f"state,input,next,{names}", f"a,x,b,{first}", f"b,x,a,{second}"])
    assert [port.name for port in machine.outputs] == names.split(",")


def test_remarks_alone_are_no_output():
    with pytest.raises(InputError, match="besides the remarks in 'comment'"):
        parse_transition_table(["state,input,next,comment", "a,x,b,goes on"])


def test_states_that_differ_only_in_case_are_rejected():
    with pytest.raises(InputError, match=r"'run' \(line 2\) and 'Run' \(line 3\) differ only in case"):
        parse_transition_table(["state,input,next,output", "idle,go,run,1", "Run,go,idle,0"])
    with pytest.raises(InputError, match=r"'a' \(line 1\) and 'A' \(line 2\)"):
        parse_kiss2("1 a b 1\n0 b A 0\n")
    with pytest.raises(InputError, match=r"'a' \(row 1\) and 'A' \(row 1\)"):
        Machine.from_transitions([("a", "x", "A", "y")])


def test_default_policy_depends_on_the_format():
    assert (LAMP.unspecified, parse_kiss2("1 a a 1").unspecified) == ("hold", "dont-care")


def test_transition_table_obeys_delimiter_and_header_line():
    lines = [
        "state:next",
        *["title"] * 30,
        "state:input:next:output",
        "dark:press:lit:on",
        "lit:press:dark:off",
    ]
    assert parse_transition_table(lines, ReadOptions(":", 32)) == LAMP


@pytest.mark.parametrize(
    ("lines", "options", "expected"),
    [
        (["t:key", "1:b", "2:key"], ReadOptions(delimiter=":"), [[1], [0]]),
        (["b", "key", "b"], ReadOptions(header_line=2), [[1]]),
        (["key", "b"], ReadOptions(header_line=0), [[0], [1]]),
    ],
)
def test_symbol_rows_obey_read_options(lines, options, expected):
    column = CategoricalColumn("key", ("key", "b"))
    assert list(parse_symbol_rows(lines, [column], [], {}, options)) == expected
