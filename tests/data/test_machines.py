import gzip
import itertools

import pytest

from evolith import Machine
from evolith.data.fsm.reader import read_machine
from evolith.errors import InputError
from evolith.model.fsm import coverage
from evolith.model.fsm.coverage import count_unspecified
from evolith.model.fsm.transitions import ANY
from support.machines import generate_kiss2

TURNSTILE = [
    ("locked", "coin", "open", "click"),
    ("locked", "push", "locked", "buzz"),
    ("open", "coin", "open", "buzz"),
    ("open", "push", "locked", "click"),
]
EDGES = "".join(f'{s} -> {n} [label="{i} / {o}"];\n' for s, i, n, o in TURNSTILE)


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(text, name="machine.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_machine(tmp_path / name)

    return write_and_read


def format_table(separator=",", header=("state", "input", "next", "output")):
    return "".join(separator.join(row) + "\n" for row in [header, *TURNSTILE])


@pytest.mark.parametrize(
    "text",
    [
        format_table(),
        "A turnstile\r\n\r\n" + format_table(";").replace("\n", ";\r\n") + ";;;;\r\n",
        format_table("\t", ("Current State", "input", "Next State", "output")),
        format_table("  "),
        "digraph {\n" + EDGES + "}",
        '/* a */ strict digraph "g" { rankdir=LR // b\n node [shape=point] s; node [shape=circle]\n'
        "s -> locked subgraph cluster_a {" + EDGES + "} }",
        'digraph { locked -> open [label=<coin/click>] locked:n -> locked [label="push/buzz"]\n'
        'open -> open [color=red, label="coin/buzz"] open -> locked [label="push/click"] }',
    ],
)
def test_each_format_gives_same_machine(read_content, text):
    assert read_content(text, "m.dot" if "digraph" in text else "m.csv") == Machine.from_transitions(
        TURNSTILE
    )


def test_utf_16_is_read(read_content):
    assert read_content(format_table(), encoding="utf-16") == Machine.from_transitions(TURNSTILE)


def test_moore_machine_gives_the_output_of_the_state_that_it_enters(read_content):
    machine = read_content(
        'digraph { __start0 -> B; A [label="{ A | x }"]; B [label="B/y"];'
        " A -> B [label=go]; B -> A [label=go] }"
    )
    assert machine.states[0] == "B"
    assert [machine.outputs[0].symbols[t.outputs[0]] for t in machine.transitions] == ["y", "x"]


def test_kiss2_wildcards_names_and_reset(read_content):
    machine = read_content(
        "\n.start_kiss\n.i 2\n.o 1\n.r 001\n1- * 000 -\n00 000 001 1 # why\n01 001 * 0\n.end_kiss\n"
    )
    assert machine.states == ("001", "000")
    assert machine.outgoing_transitions[0] == ((0, (1, ANY), 1, (ANY,)), (0, (0, 1), ANY, (0,)))
    assert count_unspecified(machine) == 2


def test_unspecified_inputs_are_counted_as_enumeration_would(read_content):
    lines = generate_kiss2(6, 6, 1, rows_per_state=9).splitlines()
    machine = read_content("\n".join(lines[:2] + lines[2::3] + ["1----- s0 * -"]))
    specified = sum(
        any(all(expected in (ANY, bit) for expected, bit in zip(t.inputs, bits, strict=True)) for t in group)
        for group in machine.outgoing_transitions
        for bits in itertools.product((0, 1), repeat=6)
    )
    assert count_unspecified(machine) == 64 * len(machine.states) - specified > 0


def test_overlapping_rows_are_counted_without_enumeration_or_not_at_all(read_content, monkeypatch):
    pairs = "".join(f"{'--' * n}11{'--' * (39 - n)} a a 1\n" for n in range(40))
    machine = read_content(f".i 80\n{pairs}")
    assert count_unspecified(machine) == 3**40
    monkeypatch.setattr(coverage, "_MAX_WORK", 1_000)
    assert count_unspecified(machine) is None


def test_table_of_numbers_is_not_a_machine(read_content):
    assert read_content("state,volts\n1,2.5\n") is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".i 2\n.o 1\n1- a a 1\n-1 a b 1\n", "line 3 and line 4 conflict"),
        (".i 2\n.o 1\n1- a a 1\n11 * a 0\n", "line 3 and line 4 conflict"),
        (".i 2\n.o 1\n1 a a 1\n", "line 3: '1' has 1 bits"),
        (".i 1\n.o 1\n1 a a\n", "line 3 has 3 fields"),
        (".i 1\n.o 1\n2 a a 1\n", "line 3.*only 0, 1 and -"),
        (".i 1\n.o 1\n.r z\n1 a a 1\n", "line 3 names 'z'"),
        (".i 1\n.o 1\n.p 2\n1 a a 1\n", "declares 2 rows"),
        (
            'digraph {\na -> b [label="x/1"]\na -> a [label="x/1"]\n}',
            "a -> b.*line 2 and the edge a -> a.*line 3",
        ),
        ("digraph {\na -> b\n}", "line 2 needs a label"),
        ('digraph {\na -> b [label="x/1"]', "may be truncated"),
        ('digraph {\n__start0 -> z\na -> a [label="x/1"] }', "line 2 names 'z'"),
        (format_table() + "open,coin,open\n", "line 6 has 3 cells"),
        (format_table() + "open,,open,buzz\n", "line 6 leaves 'input' empty"),
        (".i 1\n.o 1\n" + "".join(f"- * s{n} 1\n" for n in range(200)), "limit of 30,000"),
        (".i 2\n.o 1\n11 a a 1\n.i 1\n0 a a 1\n", "line 4: .i was 2"),
        (f"{'1' * 129} a a 1\n.i 129\n", "limit of 128 bits"),
    ],
    ids=range(16),
)
def test_invalid_machine_is_rejected_with_location(read_content, text, message):
    with pytest.raises(InputError, match=message):
        read_content(text)


def test_size_limit_applies_to_the_decompressed_text(tmp_path):
    (tmp_path / "m.dot").write_bytes(gzip.compress(b"digraph {\n" + (b" " * 999 + b"\n") * 5_000))
    with pytest.raises(InputError, match="limit of 4 MiB"):
        read_machine(tmp_path / "m.dot")
