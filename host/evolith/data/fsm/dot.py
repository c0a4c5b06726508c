"""Reading a Graphviz graph as a Mealy machine, a Moore machine or a DFA. One kind applies to a file."""

import functools
import re
from collections.abc import Callable, Iterable

from evolith.data.fsm.dot_labels import (
    SLASH_HINT,
    count_adjacent_blanks,
    find_separators,
    find_slash_candidates,
    infer_split,
    split_at,
    split_commas,
    split_mealy_labels,
    unescape_name,
)
from evolith.data.fsm.dot_syntax import Attributes, Edge, Graph, Node, parse_graph
from evolith.errors import InputError, require
from evolith.model.fsm.machine import Machine, assemble_machine
from evolith.model.fsm.naming import NamedRow, validate_state_names, validate_transition_count
from evolith.progress import SILENT, Progress

_BORDERLESS_SHAPES = ("none", "plain", "plaintext")
_EMPTY_WORDS = ("ε", "ϵ", "&epsilon;")
_LABEL_FORMS = "needs a label input/output, or its end a label state|output"

type _LabelReader = Callable[[str, str], Iterable[tuple[str, str]]]
"""Maps one line of an edge's label, and the edge's target, to the (input, output) of each transition."""


def parse_dot(text: str, progress: Progress = SILENT) -> Machine:
    """Return the machine in the DOT source `text`, and log its kind to `progress`."""
    graph = parse_graph(text)
    start_edges, edges = _classify_edges(graph)
    marker_names = {edge.source for edge in start_edges}
    states = {name: node for name, node in graph.nodes.items() if name not in marker_names}
    validate_state_names((name, f"line {node.line}") for name, node in states.items())
    resets = {edge.target: edge.location for edge in start_edges} or {
        name: f"root=true on line {node.line}"
        for name, node in states.items()
        if node.attributes.get("root", "").lower() == "true"
    }
    require(len(resets) <= 1, f"{' and '.join(list(resets.values())[:2])} both mark a reset state")
    require(bool(edges), "it has no transitions")

    # One edge may carry several transitions, a line each.
    labelled_edges = []
    split_lines = functools.cache(_split_lines)
    for edge in edges:
        if not split_lines(edge.label):
            raise InputError(f"{edge.location} {_LABEL_FORMS}")
        labelled_edges += [(label, edge) for label in split_lines(edge.label)]
        validate_transition_count(len(labelled_edges))
    first_edges = dict(reversed(labelled_edges))
    locations = {label: first_edges[label].location for label, _ in labelled_edges}
    targets = {edge.target: graph.nodes[edge.target] for edge in edges}
    read_label = _choose_reader(locations, targets, states, progress)
    rows = []
    for label, edge in labelled_edges:
        for symbol, output in read_label(label, edge.target):
            if not symbol:
                raise InputError(f"{edge.location} {_LABEL_FORMS}")
            rows.append(NamedRow(edge.location, edge.source, [symbol], edge.target, [output or "none"]))
            validate_transition_count(len(rows))
    reset, reset_location = next(iter(resets.items()), (None, ""))
    return assemble_machine(["input"], ["output"], rows, reset, reset_location)


def _split_lines(label: str) -> list[str]:
    return [line.strip() for line in re.split(r"\\[nlr]|\n", label) if line.strip()]


def _is_invisible(attributes: Attributes) -> bool:
    return "invis" in attributes.get("style", "").lower()


def _classify_edges(graph: Graph) -> tuple[list[Edge], list[Edge]]:
    """Return the edges that mark the reset state, and the transitions. Invisible edges may be neither."""
    targets = {edge.target for edge in graph.edges}
    start_edges, transitions = [], []
    for edge in graph.edges:
        if edge.source.startswith("__start") or (
            edge.source not in targets and _is_start_edge(edge, graph.nodes[edge.source].attributes)
        ):
            start_edges.append(edge)
        elif edge.has_own_label or not _is_invisible(edge.attributes):
            transitions.append(edge)
    return start_edges, transitions


def _is_start_edge(edge: Edge, source: Attributes) -> bool:
    """Return whether `edge` marks the reset state. `source` describes a node with no incoming edge."""
    shape, is_blank = source.get("shape", "").lower(), not source.get("label", edge.source).strip()
    is_borderless = (
        shape in _BORDERLESS_SHAPES
        or source.get("color", "").lower() in ("white", "transparent", "none", "invis")
        or any(re.fullmatch(r"0*\.?0+", source.get(key, "")) for key in ("peripheries", "penwidth"))
    )
    if _is_invisible(source) or shape == "point" or (is_borderless and is_blank):
        # A caption such as "start" is no input.
        return not edge.has_own_label or "/" not in edge.label
    return not edge.label and (is_borderless or is_blank)


def _is_accepting(node: Node) -> bool:
    peripheries = node.attributes.get("peripheries")
    if peripheries is not None:
        return peripheries.strip() == "2"
    return node.attributes.get("shape", "").lower() in ("doublecircle", "doubleoctagon")


def _get_label(node: Node) -> str:
    return node.attributes.get("label", "").strip("{} ")


def _choose_reader(
    locations: dict[str, str], targets: dict[str, Node], states: dict[str, Node], progress: Progress
) -> _LabelReader:
    """Return the label reader for the machine's kind, and log the kind to `progress`.

    `locations` has each line of the edges' labels, and `targets` each of `states` that an edge enters.
    """
    plain_labels = [label for label in locations if not find_separators(label, "/")]
    has_output = functools.cache(lambda label: bool(find_separators(label, "|/")))
    plain_targets = [name for name, node in targets.items() if not has_output(_get_label(node))]
    if not plain_labels:
        name, node = next(iter(targets.items()))
        require(
            bool(plain_targets) or _are_plain_names(targets, locations),
            "it may be a Mealy or a Moore machine: each edge seems to have an output, "
            f"as {next(iter(locations.values()))} does, and so does each state, "
            f"as {name[:60]!r} on line {node.line}; {SLASH_HINT}, and a bar as \\|",
        )
        progress.log_message("read as a Mealy machine: each edge is labelled input/output")
        pairs = split_mealy_labels(locations, progress)
        return lambda label, _: [pairs[label]]
    if not plain_targets:
        progress.log_message("read as a Moore machine: each state is labelled with its output")
        outputs = _read_state_outputs(targets)
        inputs = {label: unescape_name(label) for label in locations}
        return lambda label, target: [(inputs[label], outputs[target])]
    if 2 * len(plain_targets) < len(targets) or any("|" in _get_label(node) for node in targets.values()):
        name = plain_targets[0]
        raise InputError(
            f"{locations[plain_labels[0]]} has no output, so each state needs a label state|output, "
            f"but {name[:60]!r} on line {targets[name].line} has none"
        )
    require(
        any(map(_is_accepting, states.values())),
        f"{locations[plain_labels[0]]} {_LABEL_FORMS}; a DFA needs a state with shape=doublecircle",
    )
    _validate_dfa_labels(locations, plain_labels)
    progress.log_message("read as a DFA: the output is 1 on entering an accepting state")
    symbols = {label: split_commas(label) for label in locations}
    return lambda label, target: [(s, str(int(_is_accepting(targets[target])))) for s in symbols[label]]


def _are_plain_names(targets: dict[str, Node], edge_labels: Iterable[str]) -> bool:
    """Return whether the separators in the labels of `targets` are part of the states' names.

    They are if each label is its node's name, or if only the slashes in `edge_labels` have adjacent blanks.
    """

    def has_spaced_slash(label: str) -> bool:
        return any(count_adjacent_blanks(label, index) for index in find_separators(label, "/"))

    if all(_get_label(node) == name for name, node in targets.items()):
        return True
    labels = {_get_label(node) for node in targets.values()}
    return all(map(has_spaced_slash, edge_labels)) and not any(
        has_spaced_slash(label) or find_separators(label, "|") for label in labels
    )


def _read_state_outputs(targets: dict[str, Node]) -> dict[str, str]:
    labels = {name: _get_label(node) for name, node in targets.items()}
    find_bars = functools.cache(lambda label: find_separators(label, "|"))
    # A `node [label=...]` default can give thousands of states one long label.
    find_slashes, split_label = functools.cache(find_slash_candidates), functools.cache(split_at)
    all_have_bars, all_have_slashes = (all(map(find, labels.values())) for find in (find_bars, find_slashes))
    outputs = {}
    for name, label in labels.items():
        location = f"the label {label[:60]!r} on line {targets[name].line}"
        if find_bars(label) and (all_have_bars or not all_have_slashes):
            _, outputs[name] = split_label(label, find_bars(label)[0])
        elif len(indices := find_slashes(label)) > 1:
            _, outputs[name] = infer_split(label, indices, [name], [], location)
        else:
            prefix, outputs[name] = split_label(label, indices[0])
            if not (all_have_slashes or prefix == name):
                raise InputError(
                    f"{location} may be a name with a slash; write state|output, as the other states do"
                )
    return outputs


def _validate_dfa_labels(locations: dict[str, str], plain_labels: list[str]) -> None:
    """Raise `InputError` for an NFA, and for what may be a Mealy machine with an output left out."""
    plain_symbols = set(plain_labels)
    is_mostly_mealy = 3 * len(plain_labels) < len(locations)
    for label, location in locations.items():
        if any(symbol in _EMPTY_WORDS for symbol in split_commas(label)):
            raise InputError(f"{location} takes no input, so the machine is not deterministic")
        for index in find_slash_candidates(label)[:1]:
            if is_mostly_mealy or count_adjacent_blanks(label, index) or label[:index] in plain_symbols:
                raise InputError(
                    f"{locations[plain_labels[0]]} has no output, but {location} seems to have one; "
                    f"give each edge a label input/output or, in a DFA, {SLASH_HINT}"
                )
