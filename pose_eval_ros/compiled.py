"""The one way in which inner loops are compiled. Importing this module loads numba, so defer it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numba.extending

# The releases whose cache the two adjustments below are known to fit. Any other is used as it comes.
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
        cache._cache_file._source_stamp = (cache._cache_file._source_stamp, _borrowed_stamps(function))
    return compiled


def _borrowed_stamps(function: Callable[..., Any]) -> list[Any]:
    """numba notices a change only in a kernel's own file, not in the kernels that it takes from other files."""
    return [
        vars(value)["_cache"]._cache_file._source_stamp
        for value in list(function.__globals__.values())
        if numba.extending.is_jitted(value) and value.__module__ != function.__module__ and value.stats.cache_path
    ]


def _load_directly(cache: Any, signature: Any, context: Any) -> Any:
    """Before it reads its cache, numba sets up its whole compiler and imports SciPy, which takes a third of a second.

    Machine code needs only numba's memory manager. If the cache has none, the compiler sets itself up.
    """
    from numba.core.runtime import rtsys

    rtsys.initialize(context)
    with cache._guard_against_spurious_io_errors():
        loaded = cache._load_overload(signature, context)
        # Two processes that compile at once can leave the index pointing at the code for other argument types.
        return loaded if loaded and tuple(loaded.signature.args) == tuple(signature) else None
    return None
