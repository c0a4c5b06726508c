"""The optimize mode in which a model is built when the caller specifies none."""

from evolith.model import Model, OptimizeMode
from evolith_hdl.fpga.boards import FPGAS


def resolve_c_optimize(model: Model, optimize: OptimizeMode | None) -> OptimizeMode | None:
    """Return `optimize`, or else `size` if `model` was evolved for C in that mode, so that its budget holds.

    None leaves the choice to the build.
    """
    return optimize or ("size" if _get_evolved_optimize(model, for_fpga=False) == "size" else None)


def resolve_hdl_optimize(model: Model, optimize: OptimizeMode | None) -> OptimizeMode:
    """Return `optimize`, or else the mode in which `model` was evolved for an FPGA, or else `size`."""
    return optimize or _get_evolved_optimize(model, for_fpga=True) or "size"


def _get_evolved_optimize(model: Model, *, for_fpga: bool) -> OptimizeMode | None:
    evaluation = model.evaluation
    return evaluation.optimize if evaluation and (evaluation.board in FPGAS) == for_fpga else None
