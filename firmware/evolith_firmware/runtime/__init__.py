"""The C sources and the linker script that all boards share."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

_JINJA = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)


def read_runtime_sources(*paths: str, subdirectory: str = ".") -> dict[str, str]:
    """Return the text of each of `paths`, which are relative to `subdirectory` of this package."""
    return {path: (files(__name__) / subdirectory / path).read_text("utf-8") for path in paths}


def render_runtime_template(name: str, **context: object) -> str:
    """Return the file `name`, rendered from its template in this package with `context`."""
    return _JINJA.from_string((files(__name__) / f"{name}.j2").read_text("utf-8")).render(context)
