"""The one way in which inner loops are compiled. Importing this module loads numba, so defer it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

# The releases whose cache `_load_directly` is known to fit. Any other takes numba's usual, slower way.
_KNOWN_CACHE = (0, 57) <= numba.version_info.short <= (0, 68)


def kernel(function: Callable[..., Any] | None = None, *, reorder: bool = False, inline: bool = False) -> Any:
    """Compiles on first call, and keeps the result on disk where that is possible. Threads run kernels in parallel.

    Division by zero follows NumPy. `reorder` lets sums be regrouped and fused so that they vectorise; NaN and
    infinity keep their meaning. `inline` is for small helpers that are called inside a loop. Kernels work on numbers
    and arrays only.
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
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return numba.njit(**options)(function)
    if _KNOWN_CACHE and (cache := getattr(compiled, "_cache", None)):
        cache.load_overload = partial(_load_directly, cache)
    return compiled


def _load_directly(cache: Any, signature: Any, context: Any) -> Any:
    """Before it reads its cache, numba sets up its whole compiler and imports SciPy, which takes a third of a second.

    Machine code needs only numba's memory manager. If the cache has none, the compiler sets itself up.
    """
    from numba.core.runtime import rtsys

    rtsys.initialize(context)
    with cache._guard_against_spurious_io_errors():
        return cache._load_overload(signature, context)
