"""Keeping freed memory for the next batch.

The client frees a buffer of many MB after each fetch. By default glibc gives it back to the system, and the
next fetch pays a page fault for every 4 kB.
"""

import ctypes
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # as in malloc.h
_MIB = 2**20


def keep_freed_memory() -> None:
    """For the whole process, so only a program's own start may call it."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 32 * _MIB)  # the most that it allows
        mallopt(_TRIM_THRESHOLD, 128 * _MIB)
        mallopt(_TOP_PAD, 64 * _MIB)  # with less, a thread's empty heap is unmapped whatever the threshold
