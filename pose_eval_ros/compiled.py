"""The one way in which inner loops are compiled. Importing this module loads numba, so defer it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, *, reorder: bool = False, inline: bool = False) -> Any:
    """Compiles on first call, and keeps the result on disk where that is possible. Threads run kernels in parallel.

    Division by zero follows NumPy. `reorder` lets sums be regrouped and fused so that they vectorise; NaN and
    infinity keep their meaning. `inline` is for small helpers that are called inside a loop.
    """
    if function is None:
        return partial(kernel, reorder=reorder, inline=inline)
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract", "nsz"} if reorder else False,
        "forceinline": inline,
    }
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return numba.njit(**options)(function)
