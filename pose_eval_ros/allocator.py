"""Tunes glibc's memory allocator. With another C library, these functions do nothing."""

import ctypes
from contextlib import suppress

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From malloc.h.


def release_freed_memory() -> None:
    """Returns freed heap memory to the system. glibc would keep it, and still map new pages for a large array."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def reuse_image_memory() -> None:
    """Makes glibc reuse heap memory for large images. Mapping new pages for each costs more than copying it."""
    with suppress(AttributeError, OSError, TypeError):
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 128 * 2**20)
