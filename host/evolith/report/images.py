"""Figures as image files, and the colours that they share."""

import io
import warnings

from matplotlib.figure import Figure

MEASURED_COLOUR, PREDICTED_COLOUR = "#f2a65a", "#1b4f8a"
MODULE_COLOURS = ("#1b4f8a", "#c8553d", "#2a9d8f", "#8e5ea2", "#b08900", "#5c677d")


def render_png(figure: Figure) -> bytes:
    """Return `figure` as the bytes of a PNG file."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100, metadata={"Software": "Evolith"})
    return image.getvalue()


def render_svg(figure: Figure) -> str:
    """Return `figure` as an SVG element for an HTML page."""
    image = io.StringIO()
    with warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return image.getvalue()[image.getvalue().index("<svg") :]
