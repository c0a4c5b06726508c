"""numba's decorators with Evolith's settings, and with the function's types kept.

Compiled code cannot allocate arrays: callers pass them in. That lets numba leave out reference counting,
which would otherwise dominate both the time to compile and the cost of a call.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numba
import numpy as np
from numba.core import event

from evolith.caches import get_private_cache_directory
from evolith.progress import Progress

# Division follows numpy, with no test for zero, so that loops vectorise.
_SETTINGS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def decorate_cached[Result](decorate: Callable[..., Result]) -> Result:
    """Call `decorate(cache=True)`, with a private cache directory if numba finds no writable one."""
    try:
        return decorate(cache=True)
    except RuntimeError:
        numba.config.CACHE_DIR = str(get_private_cache_directory() / "numba")  # type: ignore[attr-defined]
        return decorate(cache=True)


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Mark `function` as callable from Python. It is compiled on first use and cached on disk."""
    return cast(Function, decorate_cached(partial(numba.njit, function, nogil=True, **_SETTINGS)))


def subroutine[Function: Callable[..., object]](function: Function) -> Function:
    """Mark `function` as callable only from compiled code. It is cached as part of its callers."""
    settings: dict[str, Any] = _SETTINGS | {"no_cpython_wrapper": True}
    return cast(Function, numba.njit(**settings)(function))


def inlined[Function: Callable[..., object]](function: Function) -> Function:
    """Mark `function` as a subroutine that is compiled only as part of its caller.

    numba optimises a function's callees again at each level of calls, so inlining saves one pass.
    """
    return cast(Function, numba.njit(inline="always", **_SETTINGS)(function))


@contextmanager
def announce_compilation(progress: Progress) -> Iterator[None]:
    """Log one message to `progress` when a kernel that is not in the cache starts to compile."""

    class CompilationListener(event.Listener):
        has_logged = False

        def on_start(self, _event: object) -> None:
            if not self.has_logged:
                self.has_logged = True
                progress.log_message("compiling the search for this computer, which happens once")

        def on_end(self, _event: object) -> None:
            pass

    with event.install_listener("numba:compile", CompilationListener()):
        yield


if TYPE_CHECKING:
    to_int64 = int
else:
    # numba compiles a subroutine anew for each literal argument and integer width. This cast erases both.
    to_int64 = np.int64
