"""Parsing Graphviz DOT into nodes and edges, with default attributes scoped as Graphviz scopes them.

The tokens are read here because pydot takes 1.5 ms an edge, is exponential in nesting and gives no lines.
"""

import html
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from evolith.errors import InputError
from evolith.model.fsm.naming import validate_transition_count
from evolith.model.fsm.transitions import MAX_STATES

MAX_ATTRIBUTE_LENGTH = 100_000

_TOKEN = re.compile(
    r"""(?P<skip>\s+|//.*|^\#.*|/\*(?s:.*?)\*/)
    | "(?P<quoted>(?:[^"\\]|\\(?s:.))*+)"
    | <(?P<html>(?:[^<>]|<[^<>]*+>)*+)>
    | (?P<punctuation>->|[][{}=;,:])
    | (?P<word>-?[\w.]+)
    | (?P<invalid>.)""",
    re.VERBOSE | re.MULTILINE,
)
# Only these are kept, so that copying the defaults into each scope, node and edge takes constant time.
_USED_ATTRIBUTES = ("label", "shape", "style", "peripheries", "root", "penwidth", "color")

type Attributes = dict[str, str]


class Node(NamedTuple):
    """A node's attributes, and the line of its label or else of its first mention."""

    line: int
    attributes: Attributes


class Edge(NamedTuple):
    """A directed edge, with the default attributes applied."""

    line: int
    source: str
    target: str
    attributes: Attributes
    has_own_label: bool
    """False if the label is blank or comes from an `edge [...]` default."""

    @property
    def label(self) -> str:
        """The stripped label, which is empty if there is none."""
        return self.attributes.get("label", "").strip()

    @property
    def location(self) -> str:
        """A description of the edge and its line, for error messages."""
        return f"the edge {self.source[:60]} -> {self.target[:60]} [{self.label[:60]}] on line {self.line}"


class Graph(NamedTuple):
    """The nodes by name, and the edges in source order."""

    nodes: dict[str, Node]
    edges: list[Edge]


class _Token(NamedTuple):
    line: int
    kind: str
    text: str


class _Scope(NamedTuple):
    """Default attributes by keyword, "node" or "edge"."""

    inherited: dict[str, Attributes]
    declared: dict[str, Attributes]
    subgraphs: dict[str, _Scope]

    def get_defaults(self, keyword: str) -> Attributes:
        return self.inherited.get(keyword, {}) | self.declared.get(keyword, {})

    def enter_subgraph(self, name: str | None) -> _Scope:
        """Return the scope of subgraph `name`. A reopened subgraph keeps the defaults that it declared."""
        scope = _Scope({}, {}, {})
        if name is not None:
            scope = self.subgraphs.setdefault(name, scope)
        scope.inherited.update({keyword: self.get_defaults(keyword) for keyword in ("node", "edge")})
        return scope


def parse_graph(text: str) -> Graph:
    """Return the graph in the DOT source `text`. Raise `InputError` on a syntax error or past a limit."""
    return _Parser(text).parse_statements()


def _read_tokens(text: str) -> Iterator[_Token]:
    line = 1
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        if kind == "invalid":
            hint = "; the graph must be a digraph, with -> edges" if match[0] == "-" else ""
            raise InputError(f"line {line} has an unexpected or unclosed {match[0]!r}{hint}")
        if kind == "html":
            yield _Token(
                line,
                "quoted",
                html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"(?i)<br[^>]*>", "\n", match[kind]))),
            )
        elif kind != "skip":
            yield _Token(line, kind, match[kind].replace("\\\n", "").replace('\\"', '"'))
        line += match[0].count("\n")


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = _read_tokens(text)
        self._current = _Token(0, "end", "")
        self._graph = Graph({}, [])
        self._scopes = [_Scope({}, {}, {})]
        self._advance()

    def parse_statements(self) -> Graph:
        while self._current.kind != "end":
            line = self._current.line
            keyword = self._current.text.lower() if self._current.kind == "word" else ""
            if self._accept("{"):
                self._scopes.append(self._scopes[-1].enter_subgraph(None))
            elif self._accept("}"):
                if len(self._scopes) == 1:
                    raise InputError(f"its braces do not match: line {line} has a '}}' with no '{{'")
                self._scopes.pop()
            elif self._accept(";", ","):
                continue
            elif len(self._scopes) == 1:
                self._parse_name()  # the header: strict, digraph and the graph's name
            elif keyword == "subgraph":
                self._advance()
                name = self._parse_name() if self._current.kind != "punctuation" else None
                if self._accept("{"):
                    self._scopes.append(self._scopes[-1].enter_subgraph(name))
            elif keyword in ("node", "edge", "graph"):
                self._advance()
                self._scopes[-1].declared.setdefault(keyword, {}).update(self._parse_attributes())
            else:
                self._parse_nodes_or_edges()
        if open_count := len(self._scopes) - 1:
            raise InputError(
                f"its braces do not match: {open_count} unclosed '{{'; the file may be truncated"
            )
        return self._graph

    def _parse_nodes_or_edges(self) -> None:
        nodes, edges = self._graph
        line, chain = self._current.line, [self._parse_node_list()]
        if self._accept("="):
            self._parse_name()
            return
        while self._accept("->"):
            chain.append(self._parse_node_list())
            validate_transition_count(len(chain) - 1)
        attributes, scope = self._parse_attributes(), self._scopes[-1]
        for name in itertools.chain.from_iterable(chain):
            # Defaults apply where a node is first mentioned, which may be in an edge.
            if name not in nodes:
                nodes[name] = Node(line, scope.get_defaults("node"))
                # One more node, and one more edge, may mark the reset state.
                if len(nodes) > MAX_STATES + 1:
                    raise InputError(f"it has over the limit of {MAX_STATES:,} states")
            if len(chain) == 1:
                label_line = line if "label" in attributes else nodes[name].line
                nodes[name] = Node(label_line, nodes[name].attributes | attributes)
        has_own_label = bool(attributes.get("label", "").strip())
        attributes = scope.get_defaults("edge") | attributes
        for sources, targets in itertools.pairwise(chain):
            for source, target in itertools.product(sources, targets):
                edges.append(Edge(line, source, target, attributes, has_own_label))
                validate_transition_count(len(edges) - 1)

    def _parse_node_list(self) -> list[str]:
        """Parse node names separated by commas, and discard their ports."""
        names = []
        while True:
            names.append(self._parse_name())
            while self._accept(":"):
                self._parse_name()
            if not self._accept(",") or self._current.kind not in ("word", "quoted"):
                return names

    def _parse_attributes(self) -> Attributes:
        attributes = {}
        while self._accept("["):
            while not self._accept("]"):
                key = self._parse_name().lower()
                value = self._parse_name() if self._accept("=") else ""
                if key in _USED_ATTRIBUTES:
                    if len(value) > MAX_ATTRIBUTE_LENGTH:
                        raise InputError(
                            f"line {self._current.line}: {key} has {len(value):,} characters, "
                            f"over the limit of {MAX_ATTRIBUTE_LENGTH:,}"
                        )
                    attributes[key] = value
                self._accept(",", ";")
        return attributes

    def _parse_name(self) -> str:
        if self._current.kind not in ("word", "quoted"):
            found = repr(self._current.text) if self._current.text else "the end of the file"
            raise InputError(f"line {self._current.line}: expected a name, but found {found}")
        return self._advance().text

    def _accept(self, *texts: str) -> bool:
        return self._current.kind == "punctuation" and self._current.text in texts and bool(self._advance())

    def _advance(self) -> _Token:
        token = self._current
        self._current = next(self._tokens, None) or _Token(token.line, "end", "")
        return token
