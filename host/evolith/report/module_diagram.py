"""The layout of the report's diagram of inputs, modules, combiner and targets."""

from collections.abc import Sequence
from typing import NamedTuple

from evolith.report.formatting import format_unit_counts
from evolith.report.images import MODULE_COLOURS
from evolith.summaries import ModelSummary

_DEFAULT_COLOUR = "#5c677d"
_LINE_HEIGHT = 16


class Box(NamedTuple):
    """A labelled rectangle, in pixels."""

    x: float
    y: float
    """The vertical centre."""
    width: float
    lines: Sequence[str]
    colour: str

    @property
    def height(self) -> float:
        """The height that `lines` need, with padding."""
        return _LINE_HEIGHT * len(self.lines) + 8


class ModuleDiagram:
    """The boxes and edges for the model in `summary`, in four columns."""

    width = 900

    def __init__(self, summary: ModelSummary) -> None:
        modules = summary["modules"]
        used_inputs = list(dict.fromkeys(name for module in modules for name in module["inputs"]))
        texts = [
            [[name] for name in used_inputs],
            [[f"module {n}", *format_unit_counts(m["units"]).split(", ")] for n, m in enumerate(modules, 1)],
            [["combiner", *format_unit_counts(summary["combiner"]).split(", ")]],
            [[column["name"]] for column in summary["outputs"]],
        ]
        self.height = max(sum(map(_compute_row_height, column)) for column in texts)
        inputs, boxes, (combiner,), targets = (
            self._stack_boxes(column, x, width)
            for column, x, width in zip(texts, (1, 340, 530, 699), (200, 120, 120, 200), strict=True)
        )
        boxes = [box._replace(colour=MODULE_COLOURS[n % len(MODULE_COLOURS)]) for n, box in enumerate(boxes)]
        self.boxes = [*inputs, *boxes, combiner, *targets]
        self.edges = [(combiner, target, _DEFAULT_COLOUR) for target in targets]
        for module, box in zip(modules, boxes, strict=True):
            self.edges += [(inputs[used_inputs.index(name)], box, box.colour) for name in module["inputs"]]
            self.edges.append((box, combiner, box.colour))
        self.unused_inputs = [
            column["name"] for column in summary["inputs"] if column["name"] not in used_inputs
        ]

    def _stack_boxes(self, column: list[list[str]], x: float, width: float) -> list[Box]:
        boxes, top = [], (self.height - sum(map(_compute_row_height, column))) / 2
        for lines in column:
            boxes.append(Box(x, top + _compute_row_height(lines) / 2, width, lines, _DEFAULT_COLOUR))
            top += _compute_row_height(lines)
        return boxes


def _compute_row_height(lines: list[str]) -> int:
    return _LINE_HEIGHT * len(lines) + 18
