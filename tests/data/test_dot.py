import time

import pytest

from evolith.data.fsm.dot import parse_dot
from evolith.errors import InputError
from evolith.progress import Progress
from support.machines import list_named_rows


def read_rows(body):
    return list_named_rows(parse_dot(f"digraph {{\n{body}\n}}"))


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("RD/WR / ack", ("RD/WR", "ack")),
        ("rd / ACK/NAK", ("rd", "ACK/NAK")),
        ("I/O / R/W", ("I/O", "R/W")),
        ("rd/ ACK/NAK", ("rd", "ACK/NAK")),
        ("RD/WR /", ("RD/WR", "none")),
        ("get(a/b)/ok", ("get(a/b)", "ok")),
        (r"RD\/WR/ack", ("RD/WR", "ack")),
        ("f(a,b),c/x|y", ("f(a,b),c", "x|y")),
    ],
)
def test_mealy_label_is_split_at_the_separating_slash(label, expected):
    assert read_rows(f'a -> b [label="{label}"]') == [("a", expected[0], "b", expected[1])]


def test_split_inferred_from_another_edge_is_reported(capsys):
    machine = parse_dot('digraph { a -> b [label="syn/SYN/ACK"]; b -> a [label="syn/RST"] }', Progress(True))
    assert list_named_rows(machine) == [("a", "syn", "b", "SYN/ACK"), ("b", "syn", "a", "RST")]
    assert "has the input 'syn'" in capsys.readouterr().err


def test_slash_in_a_mealy_state_label_is_no_output():
    rows = read_rows('a [label="TX/RX"]; a -> b [label="go/on"]; b -> a [label="go/off"]')
    assert rows == [("a", "go", "b", "on"), ("b", "go", "a", "off")]


def test_spaced_edge_slashes_outrank_slashes_in_all_state_labels():
    rows = read_rows(
        'a [label="TX/RX"]; b [label="I/O"]; a -> b [label="go / on"]; b -> a [label="go / off"]'
    )
    assert rows == [("a", "go", "b", "on"), ("b", "go", "a", "off")]


def test_moore_machine_keeps_slashes_in_inputs_and_states():
    rows = read_rows('a [label="TX/RX | lo"]; b [label="b | hi/z"]; a -> b [label="R/W"]; b -> a [label=go]')
    assert rows == [("a", "R/W", "b", "hi/z"), ("b", "go", "a", "lo")]


@pytest.mark.parametrize(
    "accepting",
    [
        "q [shape=doublecircle]",
        "q [peripheries=2]",
        "node [shape=doublecircle]; q; node [shape=circle]",
        "{ node [shape=doublecircle] q }",
        "q, unreachable [shape=doublecircle]",
        "node [shape=doublecircle]; q; node [shape=circle]; q [label=Q]",
    ],
)
def test_dfa_outputs_1_on_entering_an_accepting_state(accepting):
    rows = read_rows(f'{accepting}; p -> q [label="a, f(x,y)"]; q -> p [label="a,\\nR/W"]')
    assert rows == [
        ("p", "a", "q", "1"),
        ("p", "f(x,y)", "q", "1"),
        ("q", "a", "p", "0"),
        ("q", "R/W", "p", "0"),
    ]


@pytest.mark.parametrize(
    "start",
    [
        "s [style=invisible]; s -> b",
        's [style="filled,invis"]; s -> b [label=start]',
        "s [shape=plain]; s -> b",
        's [label="", width=0]; s -> b',
        "s [color=white]; s -> b",
        "node [shape=point]; B -> b",
        'edge [label="go/on"]; s [shape=point]; s -> b',
        "b [root=true]",
    ],
)
def test_start_marker_selects_the_reset_state(start):
    machine = parse_dot(f'digraph {{ a -> b [label="go/on"]; b -> a [label="go/off"]; {start} }}')
    assert (machine.states, len(machine.transitions)) == (("b", "a"), 2)


def test_edge_defaults_are_scoped():
    rows = read_rows(
        'edge [label="t/outer"]; a -> b; subgraph s { b -> c; edge [label="t/inner"]; c -> d }\n'
        'd -> e; subgraph s { e -> f } f -> a [label="t/own"]; a -> f [style=invis]'
    )
    assert [row[3] for row in rows] == ["outer", "outer", "inner", "outer", "inner", "own"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('a -> b [label="RD/WR/ack"]', "line 2 can be split at 2 slashes; put blanks"),
        ('a -> b [label="x / y / z"]', "line 2 can be split at 2 slashes"),
        ('a -> b [label="RD/ack"]\nb -> a [label="RD/WR/ack"]', "line 3 can be split"),
        ('a -> b [label="RD/WR / ack"]\nb -> a [label="RD/WR"]', "line 3 has no output"),
        ('a [label="A|0"]\na -> a [label="RD/WR"]', "Mealy or a Moore.*line 3.*line 2"),
        ('a [label="A|0"]; b [label="TX/RX"]\na -> b -> a [label=x]', "line 2 may be a name with a slash"),
        ('a [label="TX/RX/0"]\na -> a [label=x]', "line 2 can be split"),
        ('a [label="A|0"]\na -> b -> a [label=x]', "'b' on line 3 has none"),
        ('a [shape=doublecircle]\na -> b [label="x/1"]\nb -> a [label=x]', "line 4 has no output"),
        ('a [shape=doublecircle]\na -> b [label="x,ε"]', "line 3 takes no input"),
        ("a -> b [label=x]", "a DFA needs a state with shape=doublecircle"),
        ('a -> b\nedge [label="x/1"]', "line 2 needs a label"),
        ("Done [shape=doublecircle]\na -> done [label=x]", r"'Done' \(line 2\) and 'done' \(line 3\) differ"),
    ],
)
def test_ambiguous_graph_is_rejected_with_its_line(body, message):
    with pytest.raises(InputError, match=message):
        read_rows(body)


@pytest.mark.parametrize(
    "body",
    [
        "{0} -> {0}".format(",".join(f"s{n}" for n in range(5_000))),
        'edge [label="' + "x/y\\n" * 19_000 + '"]' + " a -> b" * 20_000,
        'a [peripheries=2]; edge [label="' + "x," * 40_000 + '"]' + " a -> b" * 20_000,
        'a -> b [label="' + "x" * 200_000 + '"]',
    ],
    ids=["node lists", "label lines", "label commas", "label length"],
)
def test_oversized_graph_is_rejected_quickly(body):
    started = time.process_time()
    with pytest.raises(InputError, match="over the limit"):
        read_rows(body)
    assert time.process_time() - started < 5
