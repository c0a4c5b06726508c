"""`boards`: the supported boards."""

from evolith.api.targets import TARGETS
from evolith.api.targets.results import BoardDescription


def boards() -> list[BoardDescription]:
    """Return the boards that Evolith builds for, as `evolith boards --json` lists them."""
    return [target.describe_board() for target in TARGETS.values()]
