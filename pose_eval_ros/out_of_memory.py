"""Tells running out of memory from other errors, since libraries report it in many ways."""

import errno

MESSAGE = (
    "The command ran out of memory. Close other programs or raise its memory limit, or give it less at once: "
    "a shorter bag, a coarser mesh or fewer --jobs."
)
_SPARE_BYTES = 128 << 20


def is_out_of_memory(error: BaseException) -> bool:
    """Whether the error says that memory ran out, or was raised when next to none is left.

    The second covers a shared library that cannot be loaded, a thread that cannot start and a decompressor that fails.
    """
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    return "Insufficient memory" in str(error) or not has_spare_memory()  # The words are OpenCV's.


def has_spare_memory() -> bool:
    try:
        bytes(_SPARE_BYTES)  # Its pages are never touched, so this takes no time and no physical memory.
    except MemoryError:
        return False
    return True


def raise_if_out_of_memory(error: BaseException) -> None:
    """For a handler that would otherwise blame the error on a damaged file."""
    if is_out_of_memory(error):
        raise MemoryError from error
