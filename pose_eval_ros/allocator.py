"""Two requests to glibc's allocator. With another C library they do nothing."""

import ctypes
from contextlib import suppress

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From malloc.h.


def release_freed_memory() -> None:
    """glibc keeps what small arrays have freed, and then takes fresh pages for a large one."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def reuse_image_memory() -> None:
    """glibc maps and faults in fresh pages for each large image, which costs more than copying it."""
    with suppress(AttributeError, OSError, TypeError):
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 128 * 2**20)
