"""The HDL back end: Amaranth cores, the UART link and Verilog export."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evolith_hdl.core import Core

__all__ = ["Core"]


def __getattr__(name: str) -> object:
    # Import Amaranth only when `Core` is accessed.
    if name == "Core":
        from evolith_hdl.core import Core

        return Core
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
